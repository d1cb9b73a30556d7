import gzip
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scans import build_ramp

import radloom
from radloom import RadloomError, RadloomWarning
from radloom.io.images.files import list_source_files
from radloom.io.masks.files import Segmentation


@pytest.fixture
def oblique():
    image = sitk.GetImageFromArray(np.arange(60, dtype=np.int16).reshape(3, 4, 5))
    image.SetSpacing((0.5, 1.25, 3))
    image.SetOrigin((10, -20, 30))
    image.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.2, -0.4, 2.0).GetMatrix())
    return image


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_every_format_puts_voxels_where_simpleitk_does(tmp_path, oblique, suffix):
    sitk.WriteImage(oblique, tmp_path / f"a{suffix}")
    image = radloom.read_image(tmp_path / f"a{suffix}")
    assert image.array[2, 1, 4] == oblique[4, 1, 2]
    np.testing.assert_allclose(
        (image.grid.affine @ (2, 1, 4, 1))[:3], oblique.TransformIndexToPhysicalPoint((4, 1, 2)), atol=1e-4
    )
    assert len(list_source_files(tmp_path / f"a{suffix}")) == 1 + (suffix in (".nhdr", ".mhd"))


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_what_we_write_simpleitk_reads(tmp_path, oblique, suffix):
    radloom.write_image(radloom.read_image(oblique), tmp_path / f"a{suffix}")
    back = sitk.ReadImage(tmp_path / f"a{suffix}")
    assert back[4, 1, 2] == oblique[4, 1, 2]
    assert back.TransformIndexToPhysicalPoint((4, 1, 2)) == pytest.approx(
        oblique.TransformIndexToPhysicalPoint((4, 1, 2)), abs=1e-4
    )


def test_nibabel_objects_units_and_unit_axes():
    nifti = nibabel.Nifti1Image(np.ones((4, 5, 6, 1), np.float32), np.diag([0.001, 0.002, 0.003, 1]))
    nifti.header.set_xyzt_units("meter")
    image = radloom.read_image(nifti)
    assert image.grid.shape == (6, 5, 4)
    np.testing.assert_allclose(image.grid.spacing, (3, 2, 1), rtol=1e-6)
    with pytest.raises(RadloomError, match="holds 2 volumes"):
        radloom.read_image(nibabel.Nifti1Image(np.ones((4, 5, 6, 2), np.float32), np.eye(4)))


def test_the_sform_wins_over_the_qform_with_a_warning():
    nifti = nibabel.Nifti1Image(np.ones((4, 4, 4), np.float32), None)
    nifti.set_qform(np.eye(4), 1)
    nifti.set_sform(nibabel.affines.from_matvec(np.eye(3), (0, 0, 5)), 2)
    with pytest.warns(RadloomWarning, match="sform is used"):
        assert radloom.read_image(nifti).grid.affine[2, 3] == 5


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_a_truncated_file_is_named(tmp_path, suffix):
    path = tmp_path / f"cut{suffix}"
    radloom.write_image(build_ramp()[0], path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(RadloomError, match=r"Cannot read .*cut"):
        radloom.read_image(path)


def test_bare_arrays_need_their_spacing():
    image, mask = build_ramp()
    with pytest.raises(RadloomError, match="from_array"):
        radloom.extract(image.array, mask.array)
    geometry = {"spacing": (0.5, 0.5, 3), "axes": "xyz"}
    actual = radloom.extract(
        radloom.Image.from_array(image.array.T, **geometry), radloom.Mask.from_array(mask.array.T, **geometry)
    )
    assert (actual["morph_vol_approx"], actual["stat_mean"]) == (pytest.approx(48), 388.5)


def test_labels_are_never_chosen_silently():
    image, _ = build_ramp()
    labels = np.zeros(image.grid.shape, np.uint8)
    labels[:2, :2, :2], labels[2:5, :3, :3], labels[6:10, :4, :4] = 1, 2, 4
    source = replace(image, array=labels)
    assert {mask.name: mask.array.sum() for mask in Segmentation(source)} == {"1": 8, "2": 27, "4": 64}
    assert radloom.read_mask(source, "1+2+4").array.sum() == 99
    with pytest.raises(RadloomError, match="'1', '2' and '4'"):
        radloom.read_mask(source)
    with pytest.raises(RadloomError, match="no region '3'"):
        radloom.read_mask(source, 3)


def test_float_masks_snap_but_probabilities_and_scans_are_rejected():
    image, mask = build_ramp()
    nearly = mask.array * np.where(np.arange(12) < 4, 0.9999, 1)
    assert radloom.read_mask(replace(image, array=nearly)).array.sum() == 64
    assert radloom.read_mask(replace(image, array=mask.array * 255)).array.sum() == 64
    with pytest.raises(RadloomError, match="threshold"):
        radloom.read_mask(replace(image, array=mask.array * 0.7))
    with pytest.raises(RadloomError, match="swapped"):
        radloom.extract(mask, image)


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif", ".jpg"])
def test_a_grey_picture_in_three_channels_is_collapsed_and_colour_is_rejected(tmp_path, suffix):
    grey = np.repeat(np.array([40, 200], np.uint8), 128).reshape(16, 16)
    sitk.WriteImage(sitk.GetImageFromArray(np.dstack([grey] * 3), isVector=True), tmp_path / f"a{suffix}")
    with pytest.warns(RadloomWarning, match="lengths are in pixels"):
        np.testing.assert_array_equal(radloom.read_image(tmp_path / f"a{suffix}").array, [grey])
    sitk.WriteImage(
        sitk.GetImageFromArray(np.dstack([grey, grey // 2, grey]), isVector=True), tmp_path / f"b{suffix}"
    )
    with pytest.raises(RadloomError, match="in colour"):
        radloom.read_image(tmp_path / f"b{suffix}")


def test_a_picture_takes_a_picture_as_its_mask(tmp_path):
    grey = np.arange(320, dtype=np.uint16).reshape(16, 20) * 100
    sitk.WriteImage(sitk.GetImageFromArray(grey), tmp_path / "a.png")
    sitk.WriteImage(sitk.GetImageFromArray((grey < 8000) * np.uint8(255)), tmp_path / "mask.png")
    assert radloom.extract(tmp_path / "a.png", tmp_path / "mask.png", "2d")["stat_mean"] == 3950


def test_the_volumes_of_a_4d_file_are_listed_with_their_b_values(tmp_path):
    array = np.arange(480, dtype=np.int16).reshape(4, 5, 6, 4)
    nibabel.save(nibabel.Nifti1Image(array, np.eye(4)), tmp_path / "dwi.nii.gz")
    (tmp_path / "dwi.bval").write_text("0 500 1000 1000\n")
    volumes = radloom.list_volumes(tmp_path / "dwi.nii.gz")
    assert [volume.b_value for volume in volumes] == [0, 500, 1000, 1000]
    assert [volume.label for volume in volumes] == ["b0", "b500", "b1000_1", "b1000_2"]
    for as_itk in (False, True):
        np.testing.assert_array_equal([volume.read(as_itk=as_itk).array for volume in volumes], array.T)
    assert radloom.read_image(tmp_path / "dwi.nii.gz", volume="b500").array[0, 0, 0] == 1
    (tmp_path / "dwi.bval").write_text("0 500")
    with pytest.raises(RadloomError, match="2 b-values for 4 volumes"):
        radloom.list_volumes(tmp_path / "dwi.nii.gz")


def test_nan_stays_nan_in_a_nifti_file(tmp_path):
    image, _ = build_ramp()
    radloom.write_image(
        replace(image, array=np.where(image.array == 333, np.nan, image.array)), tmp_path / "a.nii"
    )
    assert np.argwhere(np.isnan(radloom.read_image(tmp_path / "a.nii").array)).tolist() == [[3, 3, 3]]


def test_a_header_that_claims_too_much_is_rejected_before_allocating(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30000, 30000, 3000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(100))
    with pytest.raises(RadloomError, match="over the limit"):
        radloom.read_image(tmp_path / "a.nii")


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("scaling", [(1, 0), (0.3, -7)])
@pytest.mark.parametrize("packing", ["whole", "in two parts", "with bytes to spare"])
def test_gzip_gives_the_voxels_of_nibabel(tmp_path, order, scaling, packing):
    header = nibabel.Nifti1Header(endianness=order)
    nifti = nibabel.Nifti1Image(np.arange(600).reshape(6, 10, 10), np.eye(4), header, dtype=f"{order}i2")
    nifti.header.set_slope_inter(*scaling)
    raw, path = nifti.to_bytes(), tmp_path / "scan.nii.gz"
    parts = {"whole": [raw], "in two parts": [raw[:700], raw[700:]]}.get(packing, [raw + bytes(9)])
    path.write_bytes(b"".join(map(gzip.compress, parts)))
    expected = np.asanyarray(nibabel.load(path).dataobj).T
    actual = radloom.read_image(path).array
    np.testing.assert_array_equal(actual, expected)
    assert actual.dtype == expected.dtype.newbyteorder("=")


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("scaling", [(1, 0), (0.3, -7)])
@pytest.mark.parametrize("kind", ["u1", "i2", "i8", "f4", "f8"])
@pytest.mark.parametrize("first", [3, np.nan])
def test_gzip_as_itk_gives_the_voxels_of_simpleitk(tmp_path, order, scaling, kind, first):
    values = np.arange(240.0).reshape(4, 6, 10)
    values[0, 0, 0] = first if "f" in kind else 0
    header, path = nibabel.Nifti1Header(endianness=order), tmp_path / "scan.nii.gz"
    nifti = nibabel.Nifti1Image(values.astype(kind), np.diag([1, -2, 3, 1]), header, dtype=order + kind)
    nifti.header.set_slope_inter(*scaling)
    nibabel.save(nifti, path)
    actual = radloom.read_image(path, as_itk=True)
    expected = radloom.read_image(sitk.ReadImage(path))
    np.testing.assert_array_equal(actual.array, expected.array, strict=True)
    np.testing.assert_array_equal(actual.grid.affine, expected.grid.affine)


@pytest.mark.parametrize("as_itk", [False, True])
@pytest.mark.parametrize("volumes", [(), (2,)])
def test_a_changed_voxel_in_a_gzip_file_is_noticed(tmp_path, as_itk, volumes):
    raw = nibabel.Nifti1Image(np.ones((60, 60, 60, *volumes), np.int16), np.eye(4)).to_bytes()
    packed = bytearray(gzip.compress(raw, compresslevel=0))
    packed[100_000] ^= 1
    (tmp_path / "scan.nii.gz").write_bytes(packed)
    with pytest.raises(RadloomError, match="CRC check failed"):
        radloom.read_image(tmp_path / "scan.nii.gz", volume=1 if volumes else None, as_itk=as_itk)


@pytest.mark.parametrize("name", ["scan.mha", "scan.mhd", "scan.nrrd"])
def test_a_changed_voxel_in_another_compressed_file_is_noticed(tmp_path, name):
    values = np.random.default_rng(0).integers(0, 30_000, (20, 30, 30), np.int16)
    sitk.WriteImage(sitk.GetImageFromArray(values), tmp_path / name, useCompression=True)
    np.testing.assert_array_equal(radloom.read_image(tmp_path / name).array, values)
    data = list_source_files(tmp_path / name)[-1]
    packed = bytearray(data.read_bytes())
    packed[20_000] ^= 4
    data.write_bytes(packed)
    with pytest.raises(RadloomError, match="damaged"):
        radloom.read_image(tmp_path / name)
