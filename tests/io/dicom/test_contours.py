import numpy as np
import pytest
from dicoms import build_square, save_contours, save_segments, save_series
from hypothesis import given
from scans import seeds
from scipy.spatial.transform import Rotation
from skimage.measure import points_in_poly

import radloom
from radloom import Image, RadloomError, RadloomWarning
from radloom.imaging.grid_mapping import map_mask_to_image

EMPTY_IMAGE = Image.from_array(np.zeros((3, 20, 20)), spacing=(1, 1, 1), axes="zyx")


def rasterise_contours(directory, *contours, like=EMPTY_IMAGE):
    return radloom.read_mask(save_contours(directory / "rs", {"GTV": contours}), like=like)


@pytest.mark.parametrize("order", [1, -1])
def test_holes_stay_empty(tmp_path, order):
    contours = [build_square(0.5, 10.5), build_square(3.5, 7.5), build_square(14.5, 16.5)]
    assert rasterise_contours(tmp_path, *contours[::order]).array.sum() == 88


@pytest.mark.parametrize(("low", "high", "count"), [(1.5, 5.5, 16), (1.1, 5.9, 16), (2, 5, 16)])
def test_a_voxel_is_inside_when_its_centre_is_inside_or_on_the_line(tmp_path, low, high, count):
    inside = rasterise_contours(tmp_path, build_square(low, high)).array
    assert inside.sum() == inside[0, 2:6, 2:6].sum() == count


@given(seeds)
def test_any_polygon_is_filled_as_scikit_image_fills_it(tmp_path_factory, seed):
    corners = np.random.default_rng(seed).uniform(0, 19, (9, 2)).round(5)
    actual = rasterise_contours(tmp_path_factory.mktemp("rs"), np.c_[corners, np.ones(9)]).array[1]
    np.testing.assert_array_equal(
        actual.ravel(), points_in_poly(np.argwhere(EMPTY_IMAGE.array[0] == 0)[:, ::-1], corners)
    )


@pytest.mark.parametrize("angles", [(0, 0, 0), (0, 0, 20), (20, 35, 0), (0, 90, 0), (180, 0, 0)])
def test_rotating_image_and_contour_together_keeps_the_voxels(tmp_path, angles):
    turn = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    save_series(
        tmp_path, np.zeros((3, 12, 20)), np.outer(range(3), 3 * turn[2]), turn[:2], PixelSpacing=[1, 2]
    )
    corner = [(2.5, 0.5), (9.5, 0.5), (9.5, 2.5), (4.5, 2.5), (4.5, 7.5), (2.5, 7.5)]
    expected = np.zeros((3, 12, 20), bool)
    expected[1, 1:3, 3:10] = expected[1, 1:8, 3:5] = True
    mask = rasterise_contours(tmp_path, (np.c_[corner, np.ones(6)] * (2, 1, 3)) @ turn, like=tmp_path)
    np.testing.assert_array_equal(mask.array, expected)


def test_contours_across_the_slices_keep_their_volume_and_position(tmp_path):
    image = Image.from_array(np.zeros((40, 40, 40)), spacing=(1, 1, 1), axes="zyx")
    turn = Rotation.from_euler("xy", (25, 15), degrees=True).as_matrix()
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    circle = np.c_[np.cos(angles), np.sin(angles), np.zeros(60)]
    ball = [(circle * np.sqrt(144 - z * z) + (0, 0, z)) @ turn + (18, 20, 22) for z in range(-11, 12, 2)]
    inside, box = map_mask_to_image(rasterise_contours(tmp_path, *ball, like=image), image)
    assert inside.sum() == pytest.approx(4 / 3 * np.pi * 12**3, rel=0.02)
    centre = np.argwhere(inside).mean(axis=0) + np.array([side.start for side in box])
    np.testing.assert_allclose(centre, (22, 20, 18), atol=0.1)


def test_contours_from_thicker_slices_leave_no_stripes(tmp_path):
    image = Image.from_array(np.zeros((12, 8, 8)), spacing=(1, 1, 1), axes="zyx")
    with pytest.warns(RadloomWarning, match="3 mm apart"):
        mask = rasterise_contours(tmp_path, *(build_square(1.5, 5.5, z) for z in (3, 6)), like=image)
    assert mask.array.sum(axis=(1, 2)).tolist() == [0, 0, *[16] * 6, 0, 0, 0, 0]


def test_empty_structures_are_listed_and_names_are_found(tmp_path, command):
    structures = {
        "none": [],
        "GTV": [build_square(1.5, 5.5), build_square(1, 2)[:2]],
        "marker": [build_square(1, 2)[:1]],
        "GTV+5": [build_square(3.5, 9.5)],
    }
    regions = radloom.Segmentation(save_contours(tmp_path / "rs", structures), like=EMPTY_IMAGE)
    assert (regions.names, list(regions.unusable)) == (["GTV", "GTV+5"], ["none", "marker"])
    sizes = {roi: regions.mask(roi).array.sum() for roi in ("gtv", 9, "GTV+5", "GTV+5+GTV", "all")}
    assert sizes == {"gtv": 16, 9: 16, "GTV+5": 36, "GTV+5+GTV": 48, "all": 48}
    with pytest.raises(RadloomError, match=r"'marker' .* has no closed contour"):
        regions.mask("marker")
    done = command("extract", save_series(tmp_path, np.arange(1200).reshape(3, 20, 20)), tmp_path)
    assert (done.status, len(done.out.splitlines())) == (0, 3)
    assert "Region marker has no closed contour" in done.err


def test_a_contour_past_the_image_is_clipped_and_reported(tmp_path):
    mask = rasterise_contours(tmp_path, build_square(1.5, 5.5) - (4, 0, 0))
    with pytest.warns(RadloomWarning, match="^50% of region GTV"):
        assert map_mask_to_image(mask, EMPTY_IMAGE)[0].sum() == 8


def test_a_mask_from_another_frame_of_reference_is_rejected(tmp_path):
    image = save_series(tmp_path / "ct", np.arange(300).reshape(3, 10, 10), SeriesInstanceUID="1.5")
    contours = save_contours(tmp_path / "rs", {"GTV": [build_square(1.5, 5.5)]}, frame="1.7")
    segments = save_segments(tmp_path / "seg", np.ones((1, 10, 10)), [(0, 0, 1)], FrameOfReferenceUID="1.7")
    for mask in (contours, segments, radloom.read_mask(segments)):
        with pytest.raises(RadloomError, match="another frame of reference"):
            radloom.extract(image, mask)
    save_contours(contours, {"GTV": [build_square(1.5, 5.5)]}, frame="1.7", series="1.5")
    with pytest.warns(RadloomWarning, match="drawn on that very series"):
        assert radloom.extract(image, contours)["morph_vol_approx"] == 16


@pytest.mark.parametrize("flipped", [False, True])
def test_segment_frames_are_placed_by_position(tmp_path, flipped):
    z, y, x = np.indices((10, 6, 8))
    image = save_series(tmp_path / "ct", x + 10 * y + 100 * z, 2 * np.arange(10))
    levels, frames = [7, 2, 3], np.zeros((3, 6, 8), bool)
    frames[:, 1:3, 2:5] = True
    path = save_segments(
        tmp_path / "seg",
        frames[:, ::-1] if flipped else frames,
        [(0, 5 * flipped, 2 * level) for level in levels],
        names=("one", "two"),
        orientation=(1, 0, 0, 0, -1 if flipped else 1, 0),
    )
    assert radloom.Segmentation(path).unusable == {"two": "has no frames"}
    for mask in (path, radloom.read_mask(path)):
        actual = radloom.extract(image, mask)
        assert (actual["morph_vol_approx"], actual["stat_mean"]) == (pytest.approx(36), 418)


OUTER = build_square(0.5, 10.5)
HOLE = build_square(3.5, 7.5)


@pytest.mark.parametrize(
    "duplicate",
    [
        OUTER,
        OUTER[::-1],
        np.roll(OUTER, 1, axis=0) + 0.004,
        np.vstack([OUTER, OUTER[:1]]),
        np.insert(OUTER, 1, OUTER[:2].mean(axis=0), axis=0),
    ],
    ids=["same", "reversed", "rounded", "closed", "extra vertex"],
)
def test_duplicate_contour_counts_once(tmp_path, duplicate):
    assert rasterise_contours(tmp_path, OUTER, duplicate).array.sum() == 100
    assert rasterise_contours(tmp_path, OUTER, HOLE, duplicate, HOLE).array.sum() == 84


@pytest.mark.parametrize(
    ("contours", "planar_count", "xor_count"),
    [
        ([OUTER, build_square(6.5, 14.5)], 148, 132),
        ([OUTER, HOLE, build_square(4.5, 6.5)], 88, 88),
        ([build_square(0.9, 18.1), build_square(1.1, 17.9)], 68, 68),
        ([np.vstack([OUTER, OUTER[:1], HOLE[:1], HOLE[::-1]]) + np.array([0.1, 0, 0])], 84, 84),
        ([OUTER[:3], OUTER[[0, 2, 3]]], 100, 100),
    ],
    ids=["partial overlap", "island in a hole", "thin wall", "keyhole", "same bounds"],
)
def test_contours_of_one_plane_are_combined_by_their_type(tmp_path, contours, planar_count, xor_count):
    for closed_type, expected in (("CLOSED_PLANAR", planar_count), ("CLOSEDPLANAR_XOR", xor_count)):
        path = save_contours(tmp_path / closed_type, {"GTV": contours}, closed_type=closed_type)
        assert radloom.read_mask(path, like=EMPTY_IMAGE).array.sum() == expected
