import numpy as np
import pytest

from radloom import RadloomError
from radloom.models.combat import ComBat


def make_synthetic_sites(sizes=(20, 12, 8)):
    rng = np.random.default_rng(0)
    codes = np.repeat([0, 1, 2], sizes)
    age = rng.normal(60, 10, len(codes)) + 5 * codes
    values = rng.normal(size=(len(codes), 12)) * rng.uniform(0.5, 2, (3, 12))[codes]
    return values + rng.normal(size=(3, 12))[codes] + 0.05 * age[:, None], np.array(list("abc"))[codes], age


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [2.27345, 0.60892, 3.7488]),
        ({"reference": "b"}, [3.11011, 0.71171, 2.97536]),
        ({"shrink": False}, [2.17728, 0.3272, 3.85754]),
    ],
)
def test_equals_neurocombat(options, expected):
    """The reference values come from neuroCombat 0.2.12, with age as a continuous covariate."""
    data = make_synthetic_sites()
    harmonised = ComBat.fit(*data, **options).apply(*data)
    np.testing.assert_allclose(harmonised[[0, 25, 39], [0, 5, 11]], expected, atol=1e-5)


def test_new_rows_with_missing_values_lose_the_site_effect_and_keep_the_covariate():
    values, sites, age = make_synthetic_sites((2000, 2000, 2000))
    values[np.random.default_rng(1).random(values.shape) < 0.1] = np.nan
    combat = ComBat.fit(values[::2], sites[::2], age[::2], reference="a")
    values = values[1::2]
    sites = sites[1::2]
    age = age[1::2]
    harmonised = ComBat.from_state(combat.get_state()).apply(values, sites, age)
    np.testing.assert_array_equal(np.isnan(harmonised), np.isnan(values))
    np.testing.assert_array_equal(harmonised[sites == "a"], values[sites == "a"])
    np.testing.assert_allclose(combat.apply(values[-1:], sites[-1:], age[-1:]), harmonised[-1:])
    rest = [(harmonised - 0.05 * age[:, None])[sites == site] for site in "abc"]
    assert np.ptp(np.nanmean(rest, axis=1), axis=0).max() < 0.3
    assert np.ptp(np.log(np.nanstd(rest, axis=1)), axis=0).max() < 0.15


@pytest.mark.parametrize("options", [{}, {"reference": "a"}, {"shrink": False}])
def test_degenerate_columns_and_tiny_sites_do_not_affect_the_rest(options):
    values, sites, age = make_synthetic_sites((20, 12, 1))
    only_b = np.where(sites == "b", age, np.nan)
    awkward = np.c_[values, np.full(33, 0.1), np.full(33, np.nan), sites == "b"]
    combat = ComBat.fit(awkward, sites, np.c_[age, sites == "b"], **options)
    harmonised = combat.apply(awkward, sites, np.c_[age, sites == "b"])
    reference_combat = ComBat.fit(values[:-1], sites[:-1], age[:-1], **options)
    np.testing.assert_allclose(harmonised[:, :12], reference_combat.apply(values, sites, age))
    np.testing.assert_array_equal(harmonised[:, 12:14], awkward[:, 12:14])
    assert np.ptp(harmonised[:-1, 14]) < 1e-12
    assert combat.has_sites(["a", "c", None]).tolist() == [True, False, False]
    assert np.isfinite(ComBat.fit(only_b[:, None], sites, **options).apply(age[:, None], sites)).all()


def test_an_unseen_site_counts_as_the_average_one():
    values, sites, _ = make_synthetic_sites()
    centre = values.mean(axis=0, keepdims=True)
    np.testing.assert_allclose(ComBat.fit(values, sites, shrink=False).apply(centre, ["new"]), centre)
    to_b = ComBat.fit(values, sites, reference="b", shrink=False)
    np.testing.assert_allclose(to_b.apply(centre, ["new"])[0], values[sites == "b"].mean(axis=0))
    for few in (np.zeros(40), np.arange(40)):
        np.testing.assert_array_equal(ComBat.fit(values, few).apply(values, few), values)


def test_invalid_arguments_and_corrupt_states_are_rejected():
    values, sites, age = make_synthetic_sites()
    combat = ComBat.fit(values, sites, age)
    with pytest.raises(RadloomError, match="reference site 'z'"):
        ComBat.fit(values, sites, reference="z")
    with pytest.raises(RadloomError, match="same columns"):
        combat.apply(values, sites)
    for damage in ({"stretches": 0 * combat.stretches}, {"shifts": combat.shifts[1:]}):
        with pytest.raises(ValueError, match="must be"):
            ComBat.from_state(combat.get_state() | damage)
