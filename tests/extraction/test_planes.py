import runpy
from pathlib import Path

import numpy as np
import pytest
from scans import assert_same, build_image_and_mask, extract_without_warnings, generate_random_scan

import radloom
from radloom.extraction.plan import list_feature_names


def test_the_plane_of_2d_features_comes_from_geometry():
    values, inside, _ = generate_random_scan(0)
    axial = extract_without_warnings(*build_image_and_mask(values, inside, (5, 1, 1)), "2d")
    coronal = extract_without_warnings(
        *build_image_and_mask(values.swapaxes(0, 1), inside.swapaxes(0, 1), (1, 5, 1)), "2d"
    )
    assert (axial.plane, coronal.plane) == ("axial", "coronal")
    assert_same(coronal, axial)


def test_a_png_is_one_slice(tmp_path):
    from matplotlib.image import imsave

    grey = np.random.default_rng(0).integers(0, 256, (1, 20, 30), np.uint8)
    inside = np.pad(np.ones((1, 10, 20), np.uint8), ((0, 0), (5, 5), (5, 5)))
    for name, array in (("image", grey), ("mask", inside * 255)):
        imsave(tmp_path / f"{name}.png", np.dstack([array[0]] * 3))
    features = radloom.extract(tmp_path / "image.png", tmp_path / "mask.png", "2d")
    assert_same(features, radloom.extract(*build_image_and_mask(grey, inside), "2d"))
    assert features["shape2d_area_approx"] == 200


@pytest.mark.parametrize(("preset", "count"), [("slices", 1595), ("slices-2d", 1032)])
def test_the_presets_of_the_slices_paper(preset, count):
    values, inside, spacing = generate_random_scan(0)
    features = extract_without_warnings(*build_image_and_mask(values, inside, spacing), preset)
    assert list(features) == list_feature_names(radloom.load_settings(preset))
    assert len(features) == count
    assert not features.undefined


def test_the_catalogue_command(command):
    assert command("features", "glcm_JointEnergy").out.split()[:2] == ["cm_energy", "8ZQL"]
    assert len(command("features", "--settings", "slices").out.splitlines()) == 1595
    assert command("features", "nonsense").status == 2


def test_the_feature_reference_is_up_to_date():
    docs = Path(__file__).parents[2] / "docs"
    written = runpy.run_path(docs / "generate.py")["render_feature_reference"]()
    assert written == (docs / "features.md").read_text(encoding="utf-8")


def test_a_filter_in_the_plane_does_not_depend_on_the_number_of_slices():
    first_slice = np.random.default_rng(0).random((1, 9, 9))
    options = {"filters": [{"kind": "log", "sigma": 1, "in_plane": True}], "families": ["stat"]}
    results = []
    for slices in (1, 3, 12):
        values = np.concatenate([first_slice, np.full((slices - 1, 9, 9), 50)])
        results.append(
            dict(extract_without_warnings(*build_image_and_mask(values, values < 50, (2, 1, 1)), options))
        )
    assert len(results[0]) == 2 * 18
    assert results[1:] == [pytest.approx(results[0])] * 2
