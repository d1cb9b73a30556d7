"""Stored values to real values: mappings, lookup tables, padding and colour."""

import numpy as np
import pytest
from dicoms import build_dataset, build_real_world_mapping, save, save_frames, save_series
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

import radloom
from radloom import RadloomError

STORED = np.full((3, 4, 4), 2000)
GREY = np.arange(120, dtype=np.uint8).reshape(10, 12)
both_encodings = pytest.mark.parametrize("syntax", [ExplicitVRLittleEndian, ImplicitVRLittleEndian])


def extract_mean(path, **settings):
    """The mean of the whole image, through the feature extraction."""
    grid = radloom.read_image(path).grid
    mask = radloom.Mask(np.ones(grid.shape, bool), grid)
    return radloom.extract(path, mask, {"families": ["stat"]} | settings)["stat_mean"]


def build_palette(colours):
    """The attributes of a PALETTE COLOR image with 16-bit entries, from 8-bit RGB `colours`."""
    attributes = {"PhotometricInterpretation": "PALETTE COLOR"}
    for name, column in zip(("Red", "Green", "Blue"), np.transpose(colours), strict=True):
        attributes[f"{name}PaletteColorLookupTableDescriptor"] = [len(column), 0, 16]
        attributes[f"{name}PaletteColorLookupTableData"] = (column * 257).astype("<u2").tobytes()
    return attributes


@both_encodings
@pytest.mark.parametrize("modality", ["MR", "NM"])
@pytest.mark.parametrize("rescale", [{}, {"RescaleSlope": 3, "RescaleIntercept": 5}])
def test_real_world_mapping_applies_to_stored_values(tmp_path, syntax, modality, rescale):
    mappings = [build_real_world_mapping("ms", 0.5, limits=(-100, 4095))]
    save_series(
        tmp_path, STORED, syntax=syntax, Modality=modality, RealWorldValueMappingSequence=mappings, **rescale
    )
    assert (extract_mean(tmp_path), radloom.read_image(tmp_path).unit) == (1000, "ms")


def test_piecewise_and_tabulated_mappings_leave_unmapped_values_missing(tmp_path):
    mappings = [
        build_real_world_mapping("ms", 2, 1, limits=(1, 2)),
        build_real_world_mapping("ms", limits=(3, 4), table=[30.5, 10.0]),
    ]
    save_series(
        tmp_path, np.arange(6).reshape(1, 1, 6), Modality="MR", RealWorldValueMappingSequence=mappings
    )
    np.testing.assert_array_equal(radloom.read_image(tmp_path).array[0, 0], [np.nan, 3, 5, 30.5, 10, np.nan])


def test_mappings_to_several_units_are_listed_for_a_choice(tmp_path):
    mappings = [build_real_world_mapping("Bq/ml", 4), build_real_world_mapping("g/ml{SUVbw}", 0.001)]
    save_series(tmp_path, STORED, Modality="NM", RealWorldValueMappingSequence=mappings)
    with pytest.raises(RadloomError, match=r"'1 bq-ml' and '2 g-ml-suvbw'.*--volume"):
        radloom.read_image(tmp_path)
    assert [radloom.read_image(tmp_path, volume=name).array.mean() for name in (1, "g-ml-suvbw")] == [8000, 2]


@pytest.mark.parametrize(("rescale_type", "expected"), [("HU", (976, "HU")), ("US", (20, "mg/ml"))])
def test_ct_stays_in_hounsfield_units_if_its_rescale_gives_them(tmp_path, rescale_type, expected):
    rescale = {"RescaleSlope": 1, "RescaleIntercept": -1024, "RescaleType": rescale_type}
    save_series(
        tmp_path, STORED, RealWorldValueMappingSequence=[build_real_world_mapping("mg/ml", 0.01)], **rescale
    )
    image = radloom.read_image(tmp_path)
    assert (image.array.mean(), image.unit) == expected


@both_encodings
@pytest.mark.parametrize("photometric", ["MONOCHROME2", "MONOCHROME1"])
def test_modality_lut_is_applied(tmp_path, syntax, photometric):
    table = np.arange(100) ** 2
    lut = build_dataset(ModalityLUTType="US")
    lut.add_new("LUTDescriptor", "US", [100, 10, 16])
    lut.add_new("LUTData", "OW", table.astype("<u2").tobytes())
    path = save(
        tmp_path / "x",
        GREY,
        syntax,
        Modality="DX",
        ModalityLUTSequence=[lut],
        PhotometricInterpretation=photometric,
    )
    expected = table[(GREY.astype(int) - 10).clip(0, 99)]
    if photometric == "MONOCHROME1":
        expected = 65535 - expected
    np.testing.assert_array_equal(radloom.read_image(path).array[0], expected)


def test_monochrome1_does_not_invert_counts(tmp_path):
    path = save(tmp_path / "x", GREY, Modality="NM", PhotometricInterpretation="MONOCHROME1")
    np.testing.assert_array_equal(radloom.read_image(path).array[0], GREY)


@both_encodings
@pytest.mark.parametrize(
    "padding",
    [
        [(0x00280120, "SS", -2000)],
        [(0x00280120, "US", 63536)],
        [(0x00280120, "SS", -2048), (0x00280121, "SS", -1500)],
    ],
)
@pytest.mark.parametrize("settings", [{}, {"resample": {"spacing": 0.7}}])
def test_padding_is_missing(tmp_path, syntax, padding, settings):
    stored = np.full((3, 8, 8), 1024)
    stored[:, :2] = stored[1, 5, 5] = -2000
    save_series(tmp_path, stored, syntax=syntax, private=padding, RescaleSlope=1, RescaleIntercept=-1024)
    np.testing.assert_array_equal(np.isnan(radloom.read_image(tmp_path).array), stored == -2000)
    assert extract_mean(tmp_path, **settings) == 0
    assert radloom.read_image(tmp_path, as_itk=True).array.min() == -3024


@pytest.mark.parametrize(("padding", "tissue"), [(0, 50), (-1024, -1023)])
def test_enclosed_pixels_keep_a_padding_value_that_tissue_can_have(tmp_path, padding, tissue):
    stored = np.full((2, 8, 8), tissue)
    stored[:, :2] = stored[:, 5, 5] = padding
    array = radloom.read_image(save_series(tmp_path, stored, private=[(0x00280120, "SS", padding)])).array
    assert (np.isnan(array).sum(), array[0, 5, 5]) == (32, padding)


@pytest.mark.parametrize(("air", "intercept"), [(-1000, 0), (-1024, 0), (-1000, -1024), (-1024, -1024)])
def test_padding_that_equals_air_keeps_the_air_in_the_field_of_view(tmp_path, air, intercept):
    rows, columns = np.indices((32, 32))
    is_outside = np.hypot(rows - 15.5, columns - 15.5) > 16
    values = np.where(is_outside, air, 40)
    values[13:19, :12] = air  # A lung that the field of view truncates.
    values[20:24, 18:22] = air
    stored = np.stack([values - intercept] * 2)
    padding = [(0x00280120, "SS", air - intercept)]
    save_series(tmp_path, stored, private=padding, RescaleSlope=1, RescaleIntercept=intercept)
    array = radloom.read_image(tmp_path).array
    assert array.dtype == np.float32
    assert np.isnan(array[:, is_outside]).all()
    np.testing.assert_array_equal(array[0, :, 1:], np.where(is_outside, np.nan, values)[:, 1:])


def test_float_padding_range(tmp_path):
    pixels = np.array([[1.5, -7, -9, 2.5]], np.float32)
    path = save(
        tmp_path / "x",
        pixels,
        Modality="MR",
        PixelData=None,
        FloatPixelData=pixels.tobytes(),
        FloatPixelPaddingValue=-10,
        FloatPixelPaddingRangeLimit=-5,
    )
    np.testing.assert_array_equal(radloom.read_image(path).array[0, 0], [1.5, np.nan, np.nan, 2.5])


def test_filling_gaps_does_not_spread_padding_to_acquired_slices(tmp_path):
    stored = np.full((3, 4, 4), 7)
    stored[1, 0, 0] = -2000
    save_series(tmp_path, stored, [0, 1, 3], private=[(0x00280120, "SS", -2000)])
    corners = radloom.read_image(tmp_path, fill_gaps=True).array[:, 0, 0]
    np.testing.assert_array_equal(corners, [7, np.nan, np.nan, 7])


def test_palette_label_map_is_read_by_its_indices(tmp_path):
    labels = np.zeros((2, 8, 8), np.uint8)
    labels[:, 2:5, 2:5] = 1
    path = save_frames(
        tmp_path / "seg",
        labels,
        [(0, 0, 0), (0, 0, 1)],
        Modality="SEG",
        SegmentationType="LABELMAP",
        SegmentSequence=[
            build_dataset(SegmentNumber=n, SegmentLabel=name) for n, name in enumerate(("Background", "GTV"))
        ],
        **build_palette([(0, 0, 0), (255, 0, 0)]),
    )
    np.testing.assert_array_equal(radloom.read_mask(path).array, labels)


@pytest.mark.parametrize("encoding", ["palette", "rgb"])
def test_coloured_annotation_is_missing_and_a_colour_image_is_rejected(tmp_path, encoding):
    def save_ultrasound(path, colours):
        if encoding == "palette":
            return save(path, GREY, Modality="US", **build_palette(colours))
        rgb = {"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB", "PlanarConfiguration": 0}
        return save(path, GREY, Modality="US", PixelData=colours[GREY].astype(np.uint8).tobytes(), **rgb)

    colours = np.repeat(2 * np.arange(120), 3).reshape(120, 3)
    colours[:5] = (255, 255, 0)
    array = radloom.read_image(save_ultrasound(tmp_path / "a/x", colours)).array
    np.testing.assert_array_equal(array[0], np.where(GREY < 5, np.nan, 2 * GREY))
    with pytest.raises(RadloomError, match="colour"):
        extract_mean(tmp_path / "a/x")
    colours[:, 2] = 0
    with pytest.raises(RadloomError, match="is in colour"):
        radloom.read_image(save_ultrasound(tmp_path / "b/x", colours))
