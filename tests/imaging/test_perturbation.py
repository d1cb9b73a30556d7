import numpy as np
import pytest

from radloom import Image, Mask, RadloomError
from radloom.core.geometry import Orientation
from radloom.imaging.perturbation import Perturbations, add_noise, perturb_case, transform_case

SPACING = (1.0, 1.0, 2.0)
Z, Y, X = np.mgrid[-24:25:2, -24:25, -24:25].astype(float)
BALL = X**2 + Y**2 + Z**2 <= 12**2


def build_case(inside=BALL, values=X + 2 * Y + 3 * Z):
    geometry = {"spacing": SPACING, "axes": "zyx"}
    return Image.from_array(values, **geometry), Mask.from_array(inside, **geometry)


def compute_radius(mask):
    return (mask.array.sum() * 2 * 3 / (4 * np.pi)) ** (1 / 3)


def test_image_and_mask_shift_together_by_millimetres():
    image, mask = transform_case(*build_case(), shift=(3, -1.5, 4))
    np.testing.assert_allclose(image.array[BALL], (X - 3 + 2 * (Y + 1.5) + 3 * (Z - 4))[BALL], atol=1e-9)
    np.testing.assert_allclose([axis[mask.array].mean() for axis in (X, Y, Z)], [3, -1.5, 4], atol=0.05)
    np.testing.assert_array_equal(transform_case(*build_case())[1].array, BALL)


def test_a_quarter_turn_is_about_the_centre_of_the_region():
    image, mask = transform_case(
        *build_case((abs(X - 5) < 9) & (abs(Y) < 3) & (abs(Z) < 5), X - 5), rotation=90
    )
    np.testing.assert_array_equal(mask.array, (abs(X - 5) < 3) & (abs(Y) < 9) & (abs(Z) < 5))
    np.testing.assert_allclose(image.array[mask.array], Y[mask.array], atol=1e-9)


@pytest.mark.parametrize("margin", [-4, -0.3, 0.3, 4])
def test_a_ball_grows_by_the_margin_even_if_that_is_finer_than_voxels(margin):
    shifts = np.random.default_rng(0).uniform(-2, 2, (6, 3))
    gains = [
        compute_radius(transform_case(*build_case(), shift=shift, margin=margin)[1])
        - compute_radius(build_case()[1])
        for shift in shifts
    ]
    assert np.mean(gains) == pytest.approx(margin, rel=0.2)


def test_thin_masks_survive_and_stay_in_their_slice():
    assert transform_case(*build_case(), margin=-30)[1].array.any()
    assert not transform_case(*build_case(), shift=(90, 0, 0))[1].array.any()
    for seed in range(8):
        for inside in (BALL & (Z == 0), (X == 5) & (Y == 0) & (Z == 0)):
            mask = perturb_case(*build_case(inside), Perturbations(shift=3, growth=3, erosion=3), seed)[1]
            assert set(Z[mask.array]) == {0}


def test_noise_is_a_multiple_of_the_scans_own_and_spares_a_zero_background():
    image, mask = build_case(values=(500 + X + np.random.default_rng(0).normal(0, 5, X.shape)) * (X < 20))
    added = add_noise(image, mask, 2, seed=1)[0].array - image.array
    assert added[X < 20].std() == pytest.approx(10, rel=0.1)
    assert not added[X >= 20].any()


def test_a_seed_decides_the_copy_whatever_the_storage_order():
    settings = Perturbations(noise=0)
    orientation = Orientation((2, 0, 1), (1, -1, -1))
    first, other = (perturb_case(*build_case(), settings, (0, copy)) for copy in range(2))
    repeated = perturb_case(*(volume.reoriented(orientation) for volume in build_case()), settings, (0, 0))
    np.testing.assert_allclose(repeated[0].upright().array, first[0].array, atol=1e-9)
    assert (repeated[1].upright().array != first[1].array).sum() < 0.01 * BALL.sum()
    assert (other[1].array != first[1].array).sum() > 0.1 * BALL.sum()
    with pytest.raises(RadloomError, match="every size is 0"):
        Perturbations.parse(dict.fromkeys(["shift", "rotation", "noise", "growth", "erosion"], 0), "here")
