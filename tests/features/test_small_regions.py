import math

import numpy as np
import pytest
from scans import build_image_and_mask, build_ramp, extract_without_warnings

import radloom
from radloom import RadloomError, RadloomWarning


def test_values_worked_out_by_hand():
    features = radloom.extract(*build_ramp())
    assert features["stat_mean"] == 388.5
    assert features["morph_volume"] == pytest.approx(58.667, abs=1e-3)
    assert features["stat_kurt"] == pytest.approx(-1.333, abs=1e-3)
    assert not features.undefined


def test_one_voxel_has_values_and_a_reason_for_each_nan():
    image, _ = build_ramp()
    features = extract_without_warnings(*build_image_and_mask(image.array, image.array == 333))
    assert (features["stat_mean"], features["morph_vol_approx"]) == (333, 1)
    assert features.undefined.keys() == {name for name, value in features.items() if math.isnan(value)}
    assert "neighbours" in features.undefined["cm_contrast_3D_avg"]
    assert features.keys() == radloom.extract(*build_ramp()).keys()


@pytest.mark.parametrize("part", [np.s_[3, 3, 2:9], np.s_[3, 2:7, 2:9]])
def test_a_line_or_a_plane_has_no_least_axis(part):
    image, _ = build_ramp()
    inside = np.zeros(image.grid.shape, bool)
    inside[part] = True
    features = extract_without_warnings(*build_image_and_mask(image.array, inside))
    assert features["morph_pca_least_axis"] == 0
    assert "morph_vol_dens_aee" in features.undefined
    assert not any(map(math.isinf, features.values()))


def test_a_flat_region_follows_ibsi_and_is_flagged():
    _, mask = build_ramp()
    with pytest.warns(RadloomWarning, match="only 1 grey level"):
        features = radloom.extract(*build_image_and_mask(np.full(mask.grid.shape, -0.1), mask.array))
    assert [features[name] for name in ("stat_skew", "stat_kurt", "ih_entropy", "cm_joint_entr_3D_avg")] == [
        0
    ] * 4
    assert features["ngt_coarseness_3D"] == 1e6
    assert features["stat_energy"] == pytest.approx(0.64)


@pytest.mark.parametrize(("low", "joint_average"), [(10, 1.5), (110, 5.5)])
def test_bins_start_at_the_resegmentation_bound(low, joint_average):
    board = low + 25 * (np.indices((4, 4, 4)).sum(axis=0) % 2)
    features = extract_without_warnings(
        *build_image_and_mask(board, board > 0),
        {"discretise": {"width": 25}, "resegment": {"range": [0, 400]}},
    )
    assert features["cm_joint_avg_3D_comb"] == pytest.approx(joint_average)


def test_too_many_grey_levels_name_the_likely_cause():
    image, mask = build_ramp()
    with pytest.raises(RadloomError, match=r"grey levels.*Bq/mL"):
        radloom.extract(*build_image_and_mask(image.array * 100, mask.array), "pet")


def test_negative_values_are_not_shifted():
    _, mask = build_ramp()
    features = extract_without_warnings(
        *build_image_and_mask(np.full(mask.grid.shape, -100), mask.array), {"discretise": {"width": 25}}
    )
    assert (features["stat_energy"], features["stat_rms"], features["ih_min"]) == (640_000, 100, 1)


@pytest.mark.parametrize("preset", ["generic", "pet"])
def test_uptake_keeps_its_grey_levels_unless_the_bins_are_too_wide(preset):
    values = np.random.default_rng(0).uniform(1, 12, (8, 8, 8))
    scan = build_image_and_mask(values, values > 0, (3, 3, 3))
    assert radloom.extract(*scan, preset)["ih_entropy"] > 4.5
    with pytest.warns(RadloomWarning, match="only 1 grey level"):
        radloom.extract(*scan, {"discretise": {"width": 25}})


def test_the_diameter_of_a_large_sparse_mask():
    inside = np.random.default_rng(0).random((100, 100, 100)) < 0.3
    inside[0, 0, 0] = inside[-1, -1, -1] = True
    features = extract_without_warnings(
        *build_image_and_mask(inside * 1.0, inside), {"families": [], "features": ["morph_diam"]}
    )
    assert dict(features) == {"morph_diam": pytest.approx(math.hypot(99, 99, 100))}


def test_a_hundred_thousand_grey_levels_are_refused():
    values = np.linspace(0, 50_000, 64).reshape(4, 4, 4)
    with pytest.raises(RadloomError, match=r"100,?001 grey levels"):
        radloom.extract(*build_image_and_mask(values, values >= 0), {"discretise": {"width": 0.5}})
