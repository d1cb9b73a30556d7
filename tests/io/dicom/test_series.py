import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicoms import build_dataset, save, save_frames, save_series
from hypothesis import given, settings
from pydicom import uid
from pydicom.encaps import encapsulate
from scans import seeds
from scipy.spatial.transform import Rotation

import radloom
from radloom import RadloomError, RadloomWarning


@settings(max_examples=10)
@given(seeds)
def test_voxels_lie_where_simpleitk_puts_them(tmp_path_factory, seed):
    rng, directory = np.random.default_rng(seed), tmp_path_factory.mktemp("series")
    turn = Rotation.random(random_state=rng).as_matrix()
    positions = rng.normal(0, 50, 3) + np.outer(rng.permutation(4), turn[2] * rng.uniform(1, 5))
    spacing = rng.uniform(0.5, 2, 2).round(3).tolist()
    array = rng.integers(-99, 99, (4, 5, 6))
    save_series(
        directory, array, positions, turn[:2], PixelSpacing=spacing, RescaleSlope=1, RescaleIntercept=-24
    )
    expected = radloom.read_image(
        sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(directory)))
    )
    for source in (directory, directory / "97"):
        actual = radloom.read_image(source)
        assert actual.grid.matches(expected.grid)
        np.testing.assert_array_equal(actual.array, expected.array)


def test_a_missing_slice_is_named_or_filled_on_request(tmp_path):
    heights = np.array([0, 2, 6, 8])
    save_series(tmp_path, np.ones((4, 4, 4)) * heights[:, None, None], heights)
    with pytest.raises(RadloomError, match="2 mm apart, but none at z = 4 mm"):
        radloom.read_image(tmp_path)
    with pytest.warns(RadloomWarning, match="1 of the 5 slices"):
        image = radloom.read_image(tmp_path, fill_gaps=True)
    assert image.array[:, 0, 0].tolist() == [0, 2, 4, 6, 8]
    for highest, told in ((2, "touches none"), (4, "touches 1")):
        with pytest.warns(RadloomWarning, match=told):
            radloom.extract(image, radloom.Mask(image.array <= highest, image.grid), {"families": ["stat"]})


@pytest.mark.parametrize("heights", [(0, 1, 2, 3, 6, 9), (0, 2, 4, 7, 10)])
def test_uneven_slices_are_rejected_or_taken_at_their_true_positions(tmp_path, heights):
    save_series(tmp_path, np.ones((len(heights), 4, 4)) * np.array(heights)[:, None, None], heights)
    with pytest.raises(RadloomError, match="--fill-gaps"):
        radloom.read_image(tmp_path)
    with pytest.warns(RadloomWarning, match="filled in"):
        image = radloom.read_image(tmp_path, fill_gaps=True)
    np.testing.assert_allclose(image.array[:, 0, 0], np.arange(len(image.array)) * image.grid.spacing[0])
    assert image.array.max() == heights[-1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("heights", "step"),
    [(np.arange(6) * 0.3 + 1e-6 * (np.arange(6) % 2), 0.3), ((np.arange(21) * 1.25).round(1), 1.25)],
)
def test_rounding_in_positions_gives_no_warning(tmp_path, heights, step):
    assert radloom.read_image(save_series(tmp_path, None, heights)).grid.spacing[0] == pytest.approx(
        step, 1e-5
    )


def test_spacing_comes_from_positions_and_runs_the_right_way(tmp_path):
    turn = Rotation.from_euler("x", 30, degrees=True).as_matrix()
    positions = np.outer(range(3), 4 * turn[2])
    save_series(tmp_path, np.ones((3, 8, 12)), positions, turn[:2], SliceThickness=3, PixelSpacing=[1, 2])
    grid = radloom.read_image(tmp_path).grid
    np.testing.assert_allclose(grid.spacing * grid.shape, (12, 8, 24))


def test_gantry_tilt_is_kept_as_shear(tmp_path):
    grid = radloom.read_image(save_series(tmp_path, None, [(0, 0.5 * k, 2 * k) for k in range(4)])).grid
    assert (grid.affine[:3, 0].tolist(), grid.voxel_volume) == ([0, 0.5, 2], pytest.approx(2))


@pytest.mark.parametrize(
    ("each", "labels", "attributes"),
    [
        ({"EchoTime": [2.3, 4.6]}, ["te2.3", "te4.6"], {"echo_time": [2.3, 4.6]}),
        ({"DiffusionBValue": [0, 800]}, ["b0", "b800"], {"b_value": [0, 800]}),
        ({"private": [[(0x0019100C, "IS", b)] for b in (50, 400)]}, ["b50", "b400"], {"b_value": [50, 400]}),
        ({"AcquisitionTime": ["101500", "101630"]}, ["phase1", "phase2"], {"seconds": [0, 90]}),
        ({"ImageType": [["ORIGINAL", "PRIMARY", kind] for kind in ("W", "F")]}, ["w", "f"], {}),
        ({}, ["phase1", "phase2"], {"seconds": [None, None]}),
    ],
)
@pytest.mark.parametrize("volume_of", [[0, 0, 0, 1, 1, 1], [0, 1] * 3], ids=["in turn", "interleaved"])
def test_volumes_of_one_series_are_listed_for_a_choice(tmp_path, each, labels, attributes, volume_of):
    heights = [2 * volume_of[:index].count(volume) for index, volume in enumerate(volume_of)]
    each = {keyword: [values[volume] for volume in volume_of] for keyword, values in each.items()}
    array = np.ones((6, 4, 4)) * np.array(volume_of)[:, None, None]
    save_series(tmp_path, array, heights, each=each, Modality="MR", Manufacturer="Siemens")
    with pytest.raises(RadloomError, match=f"holds 2 volumes: '1 {labels[0]}' and '2 {labels[1]}'"):
        radloom.read_image(tmp_path)
    volumes = radloom.list_volumes(tmp_path)
    assert {name: [getattr(volume, name) for volume in volumes] for name in attributes} == attributes
    for image in (
        volumes[1].read(),
        *(radloom.read_image(tmp_path, volume=selector) for selector in (2, labels[1])),
    ):
        assert (image.array.sum(), image.grid.spacing[0], image.frame_of_reference) == (48, 2, "1.2.3.4")


def test_several_series_need_a_choice_and_unrelated_files_are_ignored(tmp_path):
    save_series(tmp_path, np.full((3, 4, 4), 1), name="a", SeriesNumber=2, SeriesDescription="plain")
    save_series(tmp_path, np.full((2, 4, 4), 5), name="b", SeriesNumber=3, SeriesDescription="venous")
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "._a99").write_bytes(b"\0" * 300)
    with pytest.raises(RadloomError, match="2 series: '2 CT plain' and '3 CT venous'"):
        radloom.read_image(tmp_path)
    for source, series in ((tmp_path / "b99", None), (tmp_path, 3), (tmp_path, "Venous")):
        assert radloom.read_image(source, series=series).array.sum() == 160


def test_a_copy_is_left_out_but_a_second_slice_at_one_position_is_named(tmp_path):
    shutil.copy(save_series(tmp_path / "a", None, [0, 2, 4]) / "98", tmp_path / "a/98 (copy)")
    with pytest.warns(RadloomWarning, match="1 of its slices twice"):
        assert len(radloom.read_image(tmp_path / "a").array) == 3
    with pytest.raises(RadloomError, match="several slices at z = 2 mm"):
        radloom.read_image(save_series(tmp_path / "b", None, [0, 2, 2, 4]))


def test_each_slice_has_its_own_rescale_in_either_kind_of_file(tmp_path):
    slopes, order = [1, 0.5, 0.25, 2], [2, 0, 3, 1]
    classic = radloom.read_image(save_series(tmp_path / "a", None, range(4), each={"RescaleSlope": slopes}))
    assert classic.array[:, 0, 0].tolist() == [9, 4.5, 2.25, 18]
    each = [{"PixelValueTransformationSequence": [build_dataset(RescaleSlope=slopes[k])]} for k in order]
    path = save_frames(
        tmp_path / "b/x", np.full((4, 4, 4), 9, np.int16), [(0, 0, k) for k in order], each=each
    )
    enhanced = radloom.read_image(path)
    assert enhanced.grid.matches(classic.grid)
    np.testing.assert_array_equal(enhanced.array, classic.array)


SIGNED = np.linspace(-1000, 1000, 32 * 40).astype(np.int16).reshape(1, 32, 40)


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless]
)
def test_signed_pixels_survive_each_encoding(tmp_path, syntax):
    path = (
        save_series(tmp_path, SIGNED, syntax=uid.ExplicitVRLittleEndian if syntax.is_compressed else syntax)
        / "99"
    )
    if syntax.is_compressed:
        dataset = pydicom.dcmread(path)
        dataset.compress(syntax)
        dataset.save_as(path)
    np.testing.assert_array_equal(radloom.read_image(path).array, SIGNED)


@pytest.mark.parametrize(
    ("compressor", "syntax"), [("JPEG", uid.JPEGLosslessSV1), ("JPEG2000", uid.JPEG2000Lossless)]
)
def test_signed_pixels_compressed_by_gdcm(tmp_path, compressor, syntax):
    sitk.WriteImage(sitk.GetImageFromArray(SIGNED[0]), tmp_path / "a.dcm", True, compressor=compressor)
    assert pydicom.dcmread(tmp_path / "a.dcm").file_meta.TransferSyntaxUID == syntax
    np.testing.assert_array_equal(radloom.read_image(tmp_path / "a.dcm").array, SIGNED)


def test_lossy_pixels_are_flagged_and_video_is_rejected(tmp_path):
    import imagecodecs

    grey = np.full((16, 16), 77, np.uint8)
    coded = {"PixelData": encapsulate([imagecodecs.jpeg8_encode(grey)]), "PixelSpacing": [1, 1]}
    with pytest.warns(RadloomWarning, match="with loss"):
        assert (
            radloom.read_image(save(tmp_path / "a/x", grey, uid.JPEGBaseline8Bit, **coded)).array.mean() == 77
        )
    with pytest.raises(RadloomError, match="Export it uncompressed"):
        radloom.read_image(save(tmp_path / "b/x", grey, uid.MPEG2MPML, **coded))


def test_a_radiograph_takes_a_mask_pixel_for_pixel(tmp_path):
    grey = np.arange(120, dtype=np.uint16).reshape(10, 12)
    attributes = {
        "Modality": "DX",
        "ImagerPixelSpacing": [0.2, 0.2],
        "SeriesInstanceUID": "1.9",
        "BitsStored": 12,
    }
    front = save(tmp_path / "front.dcm", grey, **attributes)
    negative = save(tmp_path / "side.dcm", 4095 - grey, PhotometricInterpretation="MONOCHROME1", **attributes)
    inside = np.zeros(grey.shape, np.uint8)
    inside[2:6, 3:9] = 255
    for name, mask in (("a.png", inside), ("a.nrrd", inside), ("small.png", inside[:8])):
        sitk.WriteImage(sitk.GetImageFromArray(mask), tmp_path / name)
    for image, mask in ((front, "a.png"), (front, "a.nrrd"), (negative, "a.png")):
        assert radloom.extract(image, tmp_path / mask, "2d")["stat_mean"] == grey[2:6, 3:9].mean()
    assert radloom.read_image(front).grid.spacing[1:].tolist() == [0.2, 0.2]
    with pytest.raises(RadloomError, match="at the size of the image"):
        radloom.extract(front, tmp_path / "small.png", "2d")


def test_a_header_that_claims_too_much_is_rejected_before_allocating(tmp_path):
    save_series(tmp_path, None, [0, 1], Rows=60000, Columns=60000)
    with pytest.raises(RadloomError, match="over the limit"):
        radloom.read_image(tmp_path)


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]
)
def test_sequences_of_undefined_length_do_not_disturb_what_follows(tmp_path, syntax):
    array = np.arange(6 * 4 * 4).reshape(6, 4, 4)
    paths = sorted(save_series(tmp_path, array, each={"RescaleSlope": [1, 2, 3, 4, 5, 6]}).iterdir())
    # Some repeat the one before, and some only begin as it does.
    for path, count in zip(paths, (1, 1, 2, 2, 1, 0), strict=True):
        dataset = pydicom.dcmread(path)
        codes = [build_dataset(EquivalentCodeSequence=[build_dataset(CodeValue="1")]) for _ in range(count)]
        dataset.DeidentificationMethodCodeSequence = codes
        for element in dataset.iterall():
            element.is_undefined_length = element.VR == "SQ"
        dataset.file_meta.TransferSyntaxUID = syntax
        pydicom.dcmwrite(path, dataset, enforce_file_format=True)
    np.testing.assert_array_equal(radloom.read_image(tmp_path).array, array * np.arange(1, 7)[:, None, None])
