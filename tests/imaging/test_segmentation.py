"""Segmentation of synthetic lesions, whose true extent is known."""

import numpy as np
import pandas as pd
import PIL.Image
import pytest

import radloom
from radloom.core.geometry import Orientation
from radloom.imaging.segmentation.region_growing import Stop
from radloom.services.segmentation import read_points

Z, Y, X = np.ogrid[-40:41:2, -40:41, -40:41]
ELLIPSOID = (X / 15) ** 2 + (Y / 10) ** 2 + (Z / 13) ** 2 <= 1


def simulate_scan(lesion=ELLIPSOID, contrast=60, noise=10):
    array = contrast * lesion + np.random.default_rng(0).normal(40, noise, ELLIPSOID.shape)
    return radloom.Image.from_array(array, spacing=(1, 1, 2), axes="zyx", origin=(-40, -40, -40))


def compute_dice(mask):
    return 2 * (mask.array & ELLIPSOID).sum() / (mask.array.sum() + ELLIPSOID.sum())


@pytest.mark.parametrize("contrast", [60, -60, 25])
@pytest.mark.parametrize(("seed", "diameter"), [((0, 0, 0), 30), ((3, -2, 2), 34)])
def test_finds_bright_dark_and_faint_lesions(contrast, seed, diameter):
    lesion = radloom.segment(simulate_scan(contrast=contrast), seed, diameter)
    assert compute_dice(lesion.mask) > 0.9
    assert lesion.stops == {"feet": Stop.ENDED, "head": Stop.ENDED}


def test_storage_order_does_not_matter():
    reoriented_image = simulate_scan().reoriented(Orientation((2, 0, 1), (-1, 1, -1)))
    mask = radloom.segment(reoriented_image, (1, 2, 0), 30).mask
    assert mask.grid.matches(reoriented_image.grid)
    assert np.array_equal(mask.upright().array, radloom.segment(simulate_scan(), (1, 2, 0), 30).mask.array)


def test_reports_the_image_edge():
    truncated = simulate_scan().cropped(np.s_[0:23, 0:81, 0:81])
    assert radloom.segment(truncated, (0, 0, 0), 30).stops == {"feet": Stop.ENDED, "head": Stop.IMAGE_EDGE}


def test_reports_no_edge_along_a_tube():
    assert set(radloom.segment(simulate_scan(X**2 + Y**2 <= 64), (0, 0, 0), 16).stops.values()) == {
        Stop.NO_EDGE
    }


@pytest.mark.parametrize(
    ("seed", "diameter", "message"),
    [((0, 0, 99), 30, "outside"), ((0, 0), 30, "x, y and z"), ((0, 0, 0), -1, "does not suit")],
)
def test_refuses_bad_points(seed, diameter, message):
    with pytest.raises(radloom.RadloomError, match=message):
        radloom.segment(simulate_scan(), seed, diameter)


def test_refuses_a_flat_image():
    with pytest.raises(radloom.RadloomError, match="stands out"):
        radloom.segment(simulate_scan(contrast=0, noise=0), (0, 0, 0), 30)


def test_command_writes_a_mask_and_an_overlay_and_does_not_overwrite(command, tmp_path):
    radloom.write_image(simulate_scan(), tmp_path / "ct.nii")
    arguments = ("segment", tmp_path / "ct.nii", "--seed", "-1,0,0", "--diameter", 30, "-o")
    assert "the lesion ended" in command(*arguments, tmp_path / "mask.nrrd").err
    assert compute_dice(radloom.read_mask(tmp_path / "mask.nrrd")) > 0.9
    with PIL.Image.open(tmp_path / "mask.png") as overlay:
        assert (np.asarray(overlay)[..., :3] == (255, 165, 0)).all(axis=-1).any()
    (tmp_path / "mask.nrrd").write_text("corrected")
    assert "--overwrite" in command(*arguments, tmp_path / "mask.nrrd").err
    assert "is an input" in command(*arguments, tmp_path / "ct.nii", "--overwrite").err


def test_a_batch_continues_after_an_invalid_point(command, tmp_path):
    radloom.write_image(simulate_scan(), tmp_path / "ct.nii")
    (tmp_path / "points.csv").write_text(
        "patient_id,image,x,y,z,diameter\nA,ct.nii,0,0,500,30\nB/1,ct.nii,0,0,0,30\n"
    )
    directory = tmp_path / "masks"
    assert command("segment", tmp_path / "points.csv", "-o", directory).status == 1
    table = pd.read_csv(directory / "lesions.csv")
    assert "outside" in table["problem"][0]
    assert (
        compute_dice(radloom.read_mask(directory / table["mask"][1], like=directory / table["image"][1]))
        > 0.9
    )
    assert table["volume_ml"][1] == pytest.approx(4 / 3 * np.pi * 1.5 * 1.0 * 1.3, rel=0.15)


def test_stops_at_a_neck_before_the_next_structure():
    neck = (X**2 + Y**2 <= 25) & (Z > 0)
    beyond = (X**2 + Y**2 <= 400) & (Z >= 12)
    lesion = radloom.segment(
        simulate_scan((X**2 + Y**2 + (1.5 * Z) ** 2 <= 225) | neck | beyond), (0, 0, 0), 30
    )
    assert lesion.stops == {"feet": Stop.ENDED, "head": Stop.LEAK}
    assert not (lesion.mask.array & beyond).any()


@pytest.mark.parametrize(
    ("axes", "spacing", "sides"),
    [("yzx", (1, 2, 1), ["front", "back"]), ("xzy", (2, 1, 1), ["right", "left"])],
)
def test_coronal_and_sagittal_scans_grow_across_their_own_slices(axes, spacing, sides):
    axial = simulate_scan().cropped(np.s_[0:23, 0:81, 0:81])
    image = radloom.Image.from_array(axial.array, spacing=spacing, axes=axes, origin=(-40, -40, -40))
    lesion = radloom.segment(image, (0, 0, 0), 30)
    assert lesion.stops == dict(zip(sides, [Stop.ENDED, Stop.IMAGE_EDGE], strict=True))
    stored = lesion.mask.array.transpose(["zyx".index(axis) for axis in axes])
    assert np.array_equal(stored, radloom.segment(axial, (0, 0, 0), 30).mask.array)


def test_points_may_have_decimal_commas_but_no_words(tmp_path):
    path = tmp_path / "points.csv"
    path.write_text("patient_id;image;x;y;z;diameter\n007;ct.nii;-1,5;0;2,25;30,5\n")
    (point,) = read_points(path)
    assert (point.patient_id, point.seed, point.diameter) == ("007", (-1.5, 0, 2.25), 30.5)
    path.write_text("patient_id,image,x,y,z,diameter\nA,ct.nii,1,2,3,30\nB,ct.nii,1,2,3,large\n")
    with pytest.raises(radloom.RadloomError, match=r"Point 2 .*'large'"):
        read_points(path)


def test_two_jobs_give_the_table_of_one(command, tmp_path):
    radloom.write_image(simulate_scan(), tmp_path / "ct.nii")
    rows = "A,ct.nii,0,0,0,30\nB,absent.nii,0,0,0,30\nA,ct.nii,2,0,0,20\n"
    (tmp_path / "points.csv").write_text(f"patient_id,image,x,y,z,diameter\n{rows}")
    for jobs in "12":
        assert command("segment", tmp_path / "points.csv", "-o", tmp_path / jobs, "--jobs", jobs).status == 1
    assert (tmp_path / "1/lesions.csv").read_text() == (tmp_path / "2/lesions.csv").read_text()
    assert compute_dice(radloom.read_mask(tmp_path / "2/1_A.nii.gz")) > 0.9


def test_series_selects_in_a_dicom_directory(command, dicom_data, tmp_path):
    directory = dicom_data / "sts_002_cropped"
    pet = next(
        series
        for series in (volume.read() for volume in radloom.list_volumes(directory))
        if series.modality == "PT"
    )
    hottest = pet.grid.affine @ [*np.unravel_index(pet.array.argmax(), pet.grid.shape), 1]
    arguments = ("segment", directory, "--seed", ",".join(map(str, hottest[:3])), "--diameter", 40, "-o")
    assert command(*arguments, tmp_path / "seg.dcm").status == 2
    assert command(*arguments, tmp_path / "seg.dcm", "--series", pet.series_uid).status == 0
    assert radloom.read_mask(tmp_path / "seg.dcm", like=pet).grid.shares_lattice(pet.grid)
