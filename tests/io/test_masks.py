import io
from dataclasses import replace

import nibabel
import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from dicoms import save_series
from scans import build_ramp

import radloom
from radloom import RadloomError, RadloomWarning


def build_cubes(*sides):
    """For each (start, length), a cube in a 12³ array."""
    arrays = np.zeros((len(sides), 12, 12, 12), bool)
    for array, (start, length) in zip(arrays, sides, strict=True):
        array[(slice(start, start + length),) * 3] = True
    return arrays


def save_slicer(path, layers, segments):
    image = sitk.GetImageFromArray(np.moveaxis(layers, 0, -1).astype(np.uint8), isVector=True)
    for index, fields in enumerate(segments):
        for key, value in zip(("Name", "Layer", "LabelValue"), fields, strict=True):
            image.SetMetaData(f"Segment{index}_{key}", str(value))
    sitk.WriteImage(image, path)
    return path


def test_slicer_segments_keep_their_names_and_layers(tmp_path):
    segments = [("core", 0, 1), ("rim", 1, 1), ("unused", 1, 2)]
    regions = radloom.Segmentation(
        save_slicer(tmp_path / "a.seg.nrrd", build_cubes((1, 3), (2, 4)), segments)
    )
    assert {mask.name: mask.array.sum() for mask in regions} == {"core": 27, "rim": 64}
    assert (regions.mask("core+rim").array.sum(), regions.unusable) == (83, {"unused": "is empty"})


def test_separate_parts_are_counted_and_can_be_split(tmp_path, command):
    image, _ = build_ramp()
    inside = np.zeros(image.grid.shape, bool)
    inside[2:4, 2:4, [1, 2, 9, 10]] = True
    radloom.write_image(image, tmp_path / "image.nii")
    radloom.write_mask(radloom.Mask(inside, image.grid), tmp_path / "mask.nii")
    diameters = {}
    for parts in ("union", "largest", "split"):
        done = command("extract", tmp_path / "image.nii", tmp_path / "mask.nii", "--parts", parts)
        table = pd.read_csv(io.StringIO(done.out), dtype={"roi": str})
        diameters |= dict(zip(table["roi"], table["morph_diam"].round(2), strict=True))
        assert ("2 separate parts" in done.err) == (parts == "union")
    assert diameters == {"1": 10.1, "1:largest": 2.45, "1:part1": 2.45, "1:part2": 2.45}


@pytest.mark.parametrize("value", [np.uint8(255), np.int16(-1), np.int64(7), np.float32(1), np.uint16(1000)])
@pytest.mark.parametrize("unit_axes", [(), (1,), (1, 1)])
def test_how_a_mask_is_stored_changes_nothing(tmp_path, value, unit_axes):
    image, mask = build_ramp()
    array = (mask.array.T * value)[:, ::-1][1:9].reshape(8, 12, 12, *unit_axes)
    affine = nibabel.affines.from_matvec(np.diag([-1, 1, 1]), (-1, -11, 0))
    nibabel.save(nibabel.Nifti1Image(array, affine, dtype=array.dtype), tmp_path / "mask.nii")
    assert radloom.extract(image, tmp_path / "mask.nii") == radloom.extract(image, mask)


def test_a_probability_map_takes_a_threshold():
    image, mask = build_ramp()
    assert radloom.read_mask(replace(image, array=mask.array * 0.6 + 0.1), threshold=0.5).array.sum() == 64


def test_a_slightly_skewed_nifti_is_read_and_a_sheared_one_is_made_square():
    image, mask = build_ramp()

    def compute_mean(skew):
        affine = np.eye(4)
        affine[0, 1] = skew
        pair = (nibabel.Nifti1Image(volume.array.T.astype(np.float32), affine) for volume in (image, mask))
        return radloom.extract(*pair)["stat_mean"]

    assert compute_mean(0.001) == 388.5
    with pytest.warns(RadloomWarning, match="off square"):
        assert compute_mean(0.1) == pytest.approx(388.5, abs=0.5)


def test_written_masks_round_trip(tmp_path):
    arrays = build_cubes((1, 3), (2, 4))[:, :, :11, :9]
    positions = [(3, 4 + 2 * k, 5) for k in range(12)]
    patient = {"PatientName": "Quillfeather^Orsolya", "PatientBirthDate": "19570312"}
    series = save_series(
        tmp_path / "ct", arrays[0], positions, (0, 0, 1, 1, 0, 0), PixelSpacing=[1, 3], **patient
    )
    grid = radloom.read_image(series).grid
    masks = [
        radloom.Mask(array, grid, name=name) for array, name in zip(arrays, ("Ödem", "rim"), strict=True)
    ]
    radloom.write_mask([masks[0].upright(), masks[1]], tmp_path / "seg.dcm", like=series)

    back = radloom.Segmentation(tmp_path / "seg.dcm", like=series)
    assert back.names == ["Ödem", "rim"]
    np.testing.assert_array_equal([mask.array for mask in back], arrays)
    assert not any(word in (tmp_path / "seg.dcm").read_bytes() for word in (b"Quill", b"19570312"))

    with pytest.raises(RadloomError, match="overlap"):
        radloom.write_mask(masks, tmp_path / "labels.nii.gz")
    with pytest.raises(RadloomError, match="series of DICOM slices"):
        radloom.write_mask(masks, tmp_path / "other.dcm")
    radloom.write_mask(
        [replace(masks[0], array=arrays[0] & ~arrays[1]), masks[1]], tmp_path / "labels.nii.gz"
    )
    assert [mask.array.sum() for mask in radloom.Segmentation(tmp_path / "labels.nii.gz")] == [19, 64]
