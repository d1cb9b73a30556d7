"""Bias correction and normalisation of synthetic heads, with planted shading and planted scanner scales."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import radloom
from radloom.core.geometry import Orientation
from radloom.imaging.intensity.histogram_landmarks import (
    PERCENTILES,
    find_white_stripe,
    fit_landmarks,
    to_landmarks,
)
from radloom.imaging.preparation import compute_nyul_percentiles, prepare_intensities

Z, Y, X = np.mgrid[-1:1:40j, -1:1:48j, -1:1:48j]
HEAD = X**2 + Y**2 + Z**2 < 0.9
FOLDS = np.sin(9 * X) * np.sin(9 * Y) * np.sin(9 * Z)
WHITE = HEAD & (FOLDS > 0.08)
FLUID = HEAD & (FOLDS < -0.5)
LESION = (X - 0.3) ** 2 + Y**2 + Z**2 < 0.06


def build_volume(array, kind=radloom.Image):
    return kind.from_array(array, spacing=(4, 4, 5), axes="zyx")


def simulate_head(white=900, grey=600, fluid=250, seed=0):
    clean = np.select([WHITE, FLUID, HEAD], [white, fluid, grey], 0)
    return np.abs(clean + np.random.default_rng(seed).normal(0, 20, HEAD.shape))


def normalise_array(array, reference=None, partner=None, **keys):
    settings = radloom.load_settings({"normalise": keys})
    mask = build_volume(LESION, radloom.Mask)
    return prepare_intensities(build_volume(array), mask, settings, tissue=reference, partner=partner).array


N4 = radloom.load_settings({"bias": {}})
SHADING = np.exp(0.25 * X - 0.15 * Z + 0.15 * Y**2)


@pytest.mark.parametrize("part", [np.s_[:], np.s_[22:23]], ids=["volume", "slice"])
def test_n4_finds_a_planted_field(part):
    shaded = (simulate_head() * SHADING)[part]
    shaded[0, 24, 24] = np.nan
    corrected = prepare_intensities(build_volume(shaded), None, N4).array
    residual = np.log(corrected / simulate_head()[part])[HEAD[part]]
    assert np.nanstd(residual) < 0.15 * np.log(SHADING[part][HEAD[part]]).std()
    assert np.isnan(corrected).sum() == 1


def test_n4_repeats_exactly_in_any_storage_order_and_comes_before_normalisation():
    image = build_volume(simulate_head() * SHADING)
    mask = build_volume(LESION, radloom.Mask)
    settings = {"bias": {"iterations": 5}, "normalise": {}, "families": ["stat"]}
    reoriented_image = image.reoriented(Orientation((2, 0, 1), (-1, 1, -1)))
    corrected = prepare_intensities(
        reoriented_image, None, radloom.load_settings(settings | {"normalise": None})
    )
    assert radloom.extract(image, mask, settings) == radloom.extract(
        corrected, mask, settings | {"bias": None}
    )


def test_n4_refuses_an_image_without_positive_values():
    with pytest.raises(radloom.RadloomError, match="bias field"):
        prepare_intensities(build_volume(-simulate_head()), None, N4)


def test_zscore_over_a_tissue():
    array = simulate_head()
    expected = (array - array[WHITE].mean()) / array[WHITE].std(ddof=1)
    assert np.allclose(normalise_array(array, build_volume(WHITE, radloom.Mask), tissue="white"), expected)


def test_zscore_without_the_region():
    array = simulate_head() + 5000 * LESION
    assert normalise_array(array, over="image", exclude_region=True)[~LESION].std(ddof=1) == pytest.approx(1)


def test_square_root_takes_negative_uptake_as_none():
    assert np.allclose(normalise_array(np.where(HEAD, 6.25, -0.1), method="sqrt"), 2.5 * HEAD)


@pytest.mark.parametrize("whole_numbers", [False, True])
@pytest.mark.parametrize(("contrast", "peak"), [("t1", 900), ("t2", 600)])
def test_whitestripe_centres_on_the_brightest_or_the_tallest_peak(contrast, peak, whole_numbers):
    array = simulate_head().round().astype(np.int16) if whole_numbers else simulate_head()
    result = normalise_array(array, method="whitestripe", contrast=contrast)
    assert np.polyfit(result.ravel(), array.ravel(), 1)[1] == pytest.approx(peak, abs=5)
    # A narrow stripe is nearly uniform, so its tenth of the voxels spans ±√3 deviations.
    assert (np.abs(result[HEAD]) < 3**0.5).mean() == pytest.approx(0.1, abs=0.015)
    assert np.allclose(normalise_array(array * 4.0, method="whitestripe", contrast=contrast), result)


def test_hybrid_whitestripe_leaves_out_what_looks_white_on_one_image_only():
    t1 = simulate_head()
    t2 = simulate_head(white=400, grey=700, fluid=1500, seed=1)
    t2[HEAD & ~WHITE] += np.random.default_rng(2).normal(0, 90, (HEAD & ~WHITE).sum())
    mimic = HEAD & ~WHITE & (X > 0.6)
    t1[mimic] = 901.5
    partner = build_volume(t2).reoriented(Orientation((1, 0, 2), (1, -1, 1)))
    result = normalise_array(t1, partner=partner, method="hybrid", contrast="t1", width=0.15)
    single_contrast = normalise_array(t1, method="whitestripe", contrast="t1", width=0.15)
    low, high = find_white_stripe(t1[HEAD], "t1", 0.15)
    truly_white = WHITE & (t1 > low) & (t1 < high)
    assert result[truly_white].std() == pytest.approx(1, abs=0.02)
    assert single_contrast[truly_white].std() > 1.05
    assert result[truly_white].mean() == pytest.approx(0, abs=0.05)
    with pytest.raises(radloom.RadloomError, match="has 0 voxels"):
        normalise_array(
            simulate_head(), partner=build_volume(simulate_head(seed=1)), method="hybrid", contrast="t1"
        )


def test_nyul_undoes_a_planted_warp_that_the_zscore_cannot():
    first = (simulate_head() + 300 * X + 400) * HEAD
    second = 0.002 * first**1.8
    settings = radloom.load_settings({"normalise": {"method": "nyul", "over": "nonzero"}})
    landmarks = fit_landmarks(
        [compute_nyul_percentiles(build_volume(scan), None, settings) for scan in (first, second)]
    )

    def measure_disagreement(**keys):
        first_values, second_values = (
            normalise_array(array, over="nonzero", **keys)[HEAD] for array in (first, second)
        )
        return (first_values - second_values).std() / first_values.std()

    assert measure_disagreement(method="nyul", landmarks=landmarks) < 0.02 < 0.08 < measure_disagreement()
    result = normalise_array(second, method="nyul", over="nonzero", landmarks=landmarks)
    assert np.percentile(result[HEAD], PERCENTILES) == pytest.approx(landmarks, abs=0.01)


def test_landmarks_by_hand():
    even = np.arange(11.0)
    late = [5] * 10 + [7]
    assert fit_landmarks([even, late]) == pytest.approx([*(1 + 4.95 * even[:10]), 100])
    assert to_landmarks(np.array([-1, 0.5, 12]), even, even**2) == pytest.approx([-1, 0.5, 138])


@given(st.lists(st.integers(0, 8), min_size=11, max_size=11).filter(lambda values: len(set(values)) > 1))
def test_nyul_keeps_the_order_of_values_whatever_is_tied(percentiles):
    mapped = to_landmarks(np.linspace(-5, 15, 81), np.sort(percentiles), np.linspace(1, 100, 11))
    assert (np.diff(mapped) > 0).all()


def test_references_become_numbers_that_need_no_file(tmp_path):
    radloom.write_image(build_volume(simulate_head()), tmp_path / "a.nii")
    radloom.write_image(build_volume(LESION, radloom.Mask), tmp_path / "m.nii")
    path = tmp_path / "settings.yaml"
    path.write_text("normalise: {method: nyul, over: region, references: [{image: a.nii, mask: m.nii}]}")
    settings = radloom.load_settings(path)
    percentiles = np.percentile(simulate_head()[LESION], PERCENTILES)
    assert settings.normalise.landmarks == pytest.approx(
        np.interp(percentiles, percentiles[[0, -1]], [1, 100])
    )
    (tmp_path / "a.nii").unlink()
    assert radloom.Settings.parse(settings.model_dump(mode="json"), "saved") == settings
    with pytest.raises(radloom.RadloomError, match=r"references.*a\.nii"):
        radloom.load_settings(path)


def test_sigma_is_collewets_rejection():
    values = simulate_head() + 4000 * (np.random.default_rng(3).random(HEAD.shape) < 0.01)
    inside = values[LESION]
    inliers = inside[np.abs(inside - inside.mean()) <= 3 * inside.std()]
    mask = build_volume(LESION, radloom.Mask)
    image = replace(build_volume(values), source="spiked")
    features = radloom.extract(image, mask, {"resegment": {"sigma": 3}, "families": ["stat"]})
    assert len(inliers) < len(inside)
    assert (features["stat_max"], features["stat_mean"]) == pytest.approx((inliers.max(), inliers.mean()))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"method": "nyul"}, "no standard scale"),
        ({"method": "nyul", "landmarks": [1, 2]}, "11 rising"),
        ({"references": ["a.nii"]}, "go with"),
        ({"method": "whitestripe"}, "contrast"),
        ({"method": "hybrid", "contrast": "t1"}, "second image"),
        ({"method": "sqrt", "clip": 3}, "no use for 'clip'"),
        ({"tissue": "muscle"}, "not available"),
        ({"tissue": "muscle", "over": "image"}, "one of them"),
    ],
)
def test_invalid_normalisation_settings_are_reported(keys, message):
    with pytest.raises(radloom.RadloomError, match=message):
        normalise_array(simulate_head(), **keys)
