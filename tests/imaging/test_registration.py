"""Registration undoes planted moves, of synthetic scans and of a real T2."""

from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import radloom
from radloom.core.geometry import Orientation
from radloom.imaging.registration.alignment import Alignment, Registration, find_alignment
from radloom.services.registration import register

Z, Y, X = np.mgrid[-45:46:3, -48:49:2, -48:49:2]
ANATOMY = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=X.shape), (2, 3, 3))
ANATOMY /= ANATOMY.std()
LESION = ((X - 6) / 20) ** 2 + (Y / 14) ** 2 + (Z / 17) ** 2 < 1


def build_volume(array, kind=radloom.Image):
    return kind.from_array(array, spacing=(2, 2, 3), axes="zyx", origin=(-48, -48, -45))


# The second contrast is no rising or falling function of the first, so correlation would not do.
FIXED = build_volume(ANATOMY)
OTHER = build_volume(np.abs(ANATOMY - 0.3))
MASK = build_volume(LESION, radloom.Mask)


def build_alignment(shift=(6, -8, 0), degrees=10, stretch=(1, 1, 1), centre=(0, 0, 0)):
    matrix = np.eye(4)
    rotation = Rotation.from_rotvec(np.array([1, 2, 2]) / 3 * degrees, degrees=True)
    matrix[:3, :3] = rotation.as_matrix() @ np.diag(stretch)
    matrix[:3, 3] = np.add(centre, shift) - matrix[:3, :3] @ centre
    return Alignment(matrix)


def get_mask_points(mask):
    return mask.grid.affine @ np.insert(np.nonzero(mask.array), 3, 1, axis=0)


def compute_max_error(estimated, true_alignment, mask=MASK):
    points = get_mask_points(mask)
    return np.linalg.norm(estimated.matrix @ true_alignment.matrix @ points - points, axis=0).max()


def test_a_rigid_move_is_undone_in_any_storage_order_without_touching_a_voxel():
    true_alignment = build_alignment()
    moving = true_alignment.move_image(OTHER)
    result = register(FIXED, moving, moving_mask=true_alignment.move_mask(MASK))
    assert compute_max_error(result.alignment, true_alignment) < 0.5
    assert result.alignment.degrees == pytest.approx(10, abs=0.5)
    assert np.array_equal(result.image.array, OTHER.array)
    assert np.array_equal(result.mask.array, LESION)
    assert result.mask.grid.matches(result.image.grid)
    assert np.array_equal(register(FIXED, moving).alignment.matrix, result.alignment.matrix)
    reoriented_image = moving.reoriented(Orientation((2, 0, 1), (-1, 1, -1)))
    assert np.allclose(register(FIXED, reoriented_image).alignment.matrix, result.alignment.matrix, atol=0.02)


def test_affine_undoes_a_stretch_that_rigid_cannot():
    true_alignment = build_alignment(stretch=(1.1, 0.93, 1))
    moving = true_alignment.move_image(OTHER)
    result = register(FIXED, moving, moving_mask=true_alignment.move_mask(MASK), transform="affine")
    assert (
        compute_max_error(result.alignment, true_alignment)
        < 0.5
        < 1.5
        < compute_max_error(register(FIXED, moving).alignment, true_alignment)
    )
    volume = radloom.extract(result.image, result.mask, {"families": [], "features": ["morph_vol_approx"]})
    assert volume["morph_vol_approx"] == pytest.approx(LESION.sum() * 12, rel=0.03)


def test_far_scans_start_from_their_centres_or_their_masks():
    true_alignment = build_alignment(shift=(300, 0, -500))
    moving = true_alignment.move_image(OTHER)
    assert compute_max_error(register(FIXED, moving).alignment, true_alignment) < 0.5
    with pytest.raises(radloom.RadloomError, match="overlap too little"):
        register(FIXED, moving, start="frame")
    slab = FIXED.cropped(np.s_[9:22, 0:49, 0:49])
    with pytest.raises(radloom.RadloomError, match="where to start"):
        register(slab, moving)
    estimated = register(slab, moving, fixed_mask=MASK, moving_mask=true_alignment.move_mask(MASK)).alignment
    assert compute_max_error(estimated, true_alignment) < 0.5
    assert estimated.dice > 0.95


def test_the_anchor_trusts_the_masks_over_the_images():
    masks = {"fixed_mask": MASK, "moving_mask": build_alignment((4, 0, 0), 0).move_mask(MASK)}
    assert register(FIXED, OTHER, **masks).alignment.matrix[:3, 3] == pytest.approx([-4, 0, 0], abs=0.3)
    assert (
        compute_max_error(
            register(FIXED, OTHER, **masks, anchor=False).alignment, build_alignment((0, 0, 0), 0)
        )
        < 0.5
    )


def test_a_third_image_stands_in_for_one_without_anatomy():
    true_alignment = build_alignment()
    noise_image = true_alignment.move_image(build_volume(np.random.default_rng(1).random(X.shape)))
    assert (
        compute_max_error(
            register(FIXED, noise_image, via=true_alignment.move_image(OTHER)).alignment, true_alignment
        )
        < 0.5
    )
    with pytest.raises(radloom.RadloomError, match="cannot stand in"):
        register(
            FIXED, replace(noise_image, frame_of_reference="1"), via=replace(OTHER, frame_of_reference="2")
        )


def test_warns_of_masks_that_do_not_match():
    with pytest.warns(radloom.RadloomWarning, match="Dice is only"):
        register(
            FIXED, OTHER, fixed_mask=MASK, moving_mask=build_volume(X**2 + Y**2 + Z**2 < 50, radloom.Mask)
        )


@pytest.mark.parametrize(
    ("moving", "choices", "message"),
    [
        (build_volume(np.ones(X.shape)), {}, "flat"),
        (build_volume(np.full(X.shape, np.nan)), {}, "flat"),
        (OTHER.cropped(np.s_[15:16, 0:49, 0:49]), {}, "too thin"),
        (OTHER, {"start": "masks"}, "give one on"),
        (OTHER, {"transform": "elastic"}, "'rigid' or 'affine'"),
    ],
)
def test_refuses_what_cannot_be_registered(moving, choices, message):
    with pytest.raises(radloom.RadloomError, match=message):
        register(FIXED, moving, **choices)


def test_command_writes_the_image_its_mask_and_an_overlay(command, tmp_path):
    true_alignment = build_alignment()
    for name, volume in {
        "a": FIXED,
        "b": true_alignment.move_image(OTHER),
        "m": true_alignment.move_mask(MASK),
    }.items():
        radloom.write_image(volume, tmp_path / f"{name}.nii")
    arguments = (
        "register",
        tmp_path / "a.nii",
        tmp_path / "b.nii",
        "--moving-mask",
        tmp_path / "m.nii",
        "-o",
    )
    result = command(*arguments, tmp_path / "out.nii.gz", "--resample")
    assert compute_max_error(Alignment(np.loadtxt(result.out.splitlines())), true_alignment) < 0.5
    assert np.abs(radloom.read_image(tmp_path / "out.nii.gz").array - OTHER.array)[LESION].mean() < 0.05
    assert (radloom.read_mask(tmp_path / "out_mask.nii.gz").array != LESION).sum() < 0.02 * LESION.sum()
    with PIL.Image.open(tmp_path / "out.png") as overlay:
        assert (np.asarray(overlay)[..., :3] == (255, 165, 0)).all(axis=-1).any()
    (tmp_path / "out_mask.nii.gz").write_text("corrected")
    assert "--overwrite" in command(*arguments, tmp_path / "out.nii.gz").err
    assert "is an input" in command(*arguments, tmp_path / "b.nii", "--overwrite").err


@pytest.mark.parametrize("start", ["frame", "masks"])
def test_a_real_t2_returns_to_its_t1_within_2_mm(dicom_data, start):
    directories = [dicom_data / name for name in ("sts_001_mr_t1", "sts_001_mr_t2fs")]
    t1, t2 = (radloom.read_image(directory / "image") for directory in directories)
    on_t1, on_t2 = (
        radloom.read_mask(directory / "mask", "GTV_Mass", like=image)
        for directory, image in zip(directories, (t1, t2), strict=True)
    )
    true_alignment = build_alignment(centre=get_mask_points(on_t2).mean(axis=1)[:3])
    masks = {"fixed_mask": on_t1, "moving_mask": true_alignment.move_mask(on_t2)}
    estimated = find_alignment(t1, true_alignment.move_image(t2), Registration(start=start), **masks)
    assert compute_max_error(estimated, true_alignment, on_t2) < 2
    assert estimated.move_image(t2).frame_of_reference == t1.frame_of_reference
