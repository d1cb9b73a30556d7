"""Pixel sizes, slice positions, and acquisitions that share a series."""

import numpy as np
import pytest
from dicoms import AXIAL, build_dataset, save, save_series

import radloom
from radloom import RadloomError

PIXELS = np.ones((4, 6), np.uint16)
DETECTOR = {"Modality": "DX", "ImagerPixelSpacing": [0.3, 0.15]}
MAGNIFIED = DETECTOR | {"EstimatedRadiographicMagnificationFactor": 1.5}


def build_region(delta_x=0.01, delta_y=0.02, spatial_format=1, unit_x=3):
    return build_dataset(
        RegionSpatialFormat=spatial_format,
        PhysicalUnitsXDirection=unit_x,
        PhysicalUnitsYDirection=3,
        PhysicalDeltaX=delta_x,
        PhysicalDeltaY=delta_y,
    )


@pytest.mark.parametrize(
    "attributes",
    [
        MAGNIFIED,
        MAGNIFIED | {"PixelSpacing": [0.3, 0.15]},
        MAGNIFIED | {"PixelSpacing": [0, 0]},
        MAGNIFIED | {"ImagePositionPatient": [0, 0, 0], "ImageOrientationPatient": list(AXIAL)},
        DETECTOR | {"DistanceSourceToDetector": 900, "DistanceSourceToPatient": 600},
        MAGNIFIED | {"PixelSpacing": [0.2, 0.1], "ImagerPixelSpacing": [0.4, 0.2]},
        MAGNIFIED
        | {"PixelSpacing": [0.2, 0.1], "ImagerPixelSpacing": [0.2, 0.1]}
        | {"PixelSpacingCalibrationType": "FIDUCIAL"},
        {"Modality": "DX", "NominalScannedPixelSpacing": [0.2, 0.1]},
        {"Modality": "RTIMAGE", "ImagePlanePixelSpacing": [0.3, 0.15]}
        | {"RTImageSID": 1500, "RadiationMachineSAD": 1000},
        {"Modality": "US", "SequenceOfUltrasoundRegions": [build_region(), build_region()]},
        {"Modality": "US", "SequenceOfUltrasoundRegions": [build_region(0.5, 0.07, 2, 4), build_region()]},
    ],
)
def test_pixel_size_is_that_in_the_patient(tmp_path, attributes, recwarn):
    image = radloom.read_image(save(tmp_path / "x", PIXELS, **attributes))
    assert image.grid.spacing[1:] == pytest.approx([0.2, 0.1])
    assert not recwarn


def test_pixel_aspect_ratio_gives_the_shape_of_pixels_of_unknown_size(tmp_path):
    with pytest.warns(radloom.RadloomWarning, match="lengths are in pixels"):
        image = radloom.read_image(save(tmp_path / "x", PIXELS, Modality="US", PixelAspectRatio=[4, 3]))
    assert image.grid.spacing[1:] == pytest.approx([4 / 3, 1])
    assert image.grid.in_pixels


def build_view(delta, first_column, last_column):
    region = build_region(delta, delta)
    region.RegionLocationMinX0 = first_column
    region.RegionLocationMaxX1 = last_column
    return region


@pytest.mark.parametrize("last_column", [3, 5], ids=["side by side", "inset"])
def test_ultrasound_views_at_different_scales_are_volumes(tmp_path, last_column):
    regions = [build_view(0.01, 0, last_column), build_view(0.04, 4, 5)]
    path = save(tmp_path / "x", PIXELS, Modality="US", SequenceOfUltrasoundRegions=regions)
    with pytest.raises(RadloomError, match=r"1 view1.*2 view2.*--volume"):
        radloom.read_image(path)
    for label, spacing, expected in [("view1", 0.1, [1, 1, 1, 1, 0, 0]), ("view2", 0.4, [0, 0, 0, 0, 1, 1])]:
        image = radloom.read_image(path, volume=label)
        assert image.grid.spacing[1:] == pytest.approx([spacing, spacing])
        assert np.isfinite(image.array[0, 0]).tolist() == expected


@pytest.mark.parametrize("tiling", ["MOSAIC", "VFRAME"])
def test_tiled_slices_are_rejected(tmp_path, tiling):
    path = save(tmp_path / "x", PIXELS, Modality="MR", ImageType=["ORIGINAL", "PRIMARY", "M", tiling])
    with pytest.raises(RadloomError, match=r"mosaic of slices.*dcm2niix"):
        radloom.read_image(path)


def save_multi_frame(path, values, **attributes):
    pixels = PIXELS * np.array(values, np.uint16)[:, None, None]
    return save(path, pixels, NumberOfFrames=len(values), PixelSpacing=[1, 1], **attributes)


@pytest.mark.parametrize("offsets", [[0, -3, -6], [10, 7, 4]], ids=["relative", "absolute"])
def test_dose_grid(tmp_path, offsets):
    plane = {"ImagePositionPatient": [0, 0, 10], "ImageOrientationPatient": list(AXIAL)}
    dose = {"DoseGridScaling": 0.5, "DoseUnits": "GY", "GridFrameOffsetVector": offsets}
    image = radloom.read_image(save_multi_frame(tmp_path / "x", [2, 4, 6], Modality="RTDOSE", **plane | dose))
    assert (image.array[:, 0, 0].tolist(), image.unit) == ([3, 2, 1], "Gy")
    assert (image.grid.affine[2, 3], image.grid.spacing[0]) == (4, 3)


def test_gated_spect_has_a_volume_for_each_time_slot(tmp_path):
    path = save_multi_frame(
        tmp_path / "x",
        [1, 2, 3, 11, 12, 13],
        Modality="NM",
        SliceVector=[1, 2, 3] * 2,
        SpacingBetweenSlices=-4,
        DetectorInformationSequence=[
            build_dataset(ImagePositionPatient=[0, 0, 0], ImageOrientationPatient=[*AXIAL])
        ],
    )
    images = [volume.read() for volume in radloom.list_volumes(path)]
    assert [image.array[:, 0, 0].tolist() for image in images] == [[3, 2, 1], [13, 12, 11]]
    assert [image.grid.affine[2, 3] for image in images] == [-8, -8]


def test_planar_views_of_two_detectors_are_not_stacked(tmp_path):
    path = save_multi_frame(tmp_path / "x", [1, 2], Modality="NM", DetectorVector=[1, 2])
    assert [radloom.read_image(path, volume=n).array[:, 0, 0].tolist() for n in (1, 2)] == [[1], [2]]


def save_acquisitions(directory, acquisitions, keyword="AcquisitionNumber", **attributes):
    """One series. `acquisitions` has the slice heights of each, and its pixels hold its index."""
    indices = np.repeat(range(len(acquisitions)), [len(heights) for heights in acquisitions])
    values = [index + 1 for index in indices.tolist()]
    if keyword == "AcquisitionTime":
        values = [f"10{index:02}{number / 10:05.2f}" for number, index in enumerate(indices)]
    array = np.ones((len(indices), 4, 4)) * indices[:, None, None]
    heights = np.concatenate(acquisitions)
    return save_series(directory, array, heights, each={keyword: values}, **attributes)


EVEN = np.arange(0, 12, 2)


@pytest.mark.parametrize("keyword", ["AcquisitionNumber", "AcquisitionTime", "TemporalPositionIdentifier"])
@pytest.mark.parametrize(
    "acquisitions",
    [
        [EVEN, EVEN + 1],
        [EVEN, EVEN + 0.3],
        [EVEN[1:4], EVEN],
        [EVEN, EVEN + 1, EVEN],
        [EVEN, EVEN + 1, EVEN, EVEN + 1],
    ],
    ids=["half step", "shifted", "shorter", "three", "four"],
)
def test_overlapping_acquisitions_are_listed_for_a_choice(tmp_path, acquisitions, keyword):
    save_acquisitions(tmp_path, acquisitions, keyword, SliceThickness=2)
    with pytest.raises(RadloomError, match=f"holds {len(acquisitions)} volumes.*--volume"):
        radloom.read_image(tmp_path)
    for index, heights in enumerate(acquisitions):
        image = radloom.read_image(tmp_path, volume=index + 1)
        assert image.array[:, 0, 0].tolist() == [index] * len(heights)
        assert (image.grid.affine[2, 3], image.grid.spacing[0]) == pytest.approx((heights[0], 2))


@pytest.mark.parametrize("keyword", ["AcquisitionNumber", "AcquisitionTime"])
@pytest.mark.parametrize(
    ("acquisitions", "attributes"),
    [
        ([EVEN, EVEN + 1], {"Modality": "MR", "SliceThickness": 1}),
        ([EVEN, EVEN + 1], {"Modality": "MR", "SliceThickness": 2, "SpacingBetweenSlices": 1}),
        (np.arange(12).reshape(3, 4), {"SliceThickness": 1}),
        ([[0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7]], {"SliceThickness": 1}),
    ],
    ids=["MR packages", "overlapping MR packages", "table positions", "repeated table position"],
)
def test_complementary_acquisitions_are_one_volume(tmp_path, acquisitions, attributes, keyword):
    image = radloom.read_image(save_acquisitions(tmp_path, acquisitions, keyword, **attributes))
    assert (image.grid.shape[0], image.grid.spacing[0]) == (12, 1)


def test_frames_without_positions_are_a_slice_thickness_apart(tmp_path):
    path = save_multi_frame(tmp_path / "a/x", [1, 2], Modality="US", SliceThickness=2.5)
    assert radloom.read_image(path).grid.spacing[0] == 2.5
    path = save_multi_frame(tmp_path / "b/x", [1, 2], Modality="US", SpacingBetweenSlices=0.5, FrameTime=1)
    assert radloom.read_image(path).grid.spacing[0] == 0.5


@pytest.mark.parametrize(
    "attributes",
    [
        {"Modality": "US"},
        {"Modality": "US", "FrameTime": 33, "SliceThickness": 2},
        {"Modality": "NM", "TimeSliceVector": [1, 2, 3], "SliceThickness": 2},
    ],
)
def test_cine_loop_needs_a_choice_of_frames(tmp_path, attributes):
    path = save_multi_frame(tmp_path / "x", [5, 6, 7], **attributes)
    for choice in (None, 1, "frame0", "frame4"):
        with pytest.raises(RadloomError, match="--volume frame1 to frame3"):
            radloom.read_image(path, volume=choice)
    np.testing.assert_array_equal(radloom.read_image(path, volume="frame2").array, 6 * PIXELS[None])
    with pytest.warns(radloom.RadloomWarning, match="no distance between its frames"):
        assert radloom.read_image(path, volume="all").array[:, 0, 0].tolist() == [5, 6, 7]
        assert radloom.read_image(path, as_itk=True).grid.shape[0] == 3


def test_frame_of_one_ultrasound_view(tmp_path):
    regions = [build_view(0.01, 0, 3), build_view(0.04, 4, 5)]
    path = save_multi_frame(tmp_path / "x", [5, 6], Modality="US", SequenceOfUltrasoundRegions=regions)
    with pytest.raises(RadloomError, match="--volume view2_frame1 to view2_frame2"):
        radloom.read_image(path, volume="view2")
    image = radloom.read_image(path, volume="view2_frame2")
    assert (np.nansum(image.array), image.grid.spacing[2]) == (48, pytest.approx(0.4))
