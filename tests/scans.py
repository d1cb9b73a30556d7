"""Small synthetic scans for tests."""

import warnings
from itertools import permutations, product

import numpy as np
from hypothesis import strategies as st
from scipy import ndimage

import radloom
from radloom import Image, Mask
from radloom.core.geometry import Orientation

seeds = st.integers(0, 2**32 - 1)
orientations = st.sampled_from(
    [Orientation(order, signs) for order in permutations(range(3)) for signs in product((1, -1), repeat=3)]
)


def build_image_and_mask(values, inside, spacing=(1, 1, 1)):
    """Arrays and spacing all run z, y, x."""
    geometry = {"spacing": tuple(spacing)[::-1], "axes": "zyx"}
    return Image.from_array(values, **geometry), Mask.from_array(inside, **geometry)


def build_ramp():
    """12³ voxels of 1 mm with the value x + 10y + 100z, and a mask of 64 whose mean is 388.5."""
    z, y, x = np.indices((12, 12, 12))
    inside = np.zeros(z.shape, bool)
    inside[2:6, 2:6, 2:6] = True
    return build_image_and_mask((x + 10 * y + 100 * z).astype(np.float32), inside)


def generate_random_scan(seed, sizes=(4, 8)):
    """Values from noisy to smooth, a ragged mask with holes, and unequal spacings, coarsest along z."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(*sizes, 3)
    values = ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(0, 1.5))
    inside = rng.random(shape) < rng.uniform(0.4, 1.05)
    inside[1:3, 1:3, 1:3] = True
    return 100 + 20 * (values - values.mean()) / values.std(), inside, rng.uniform((2.5, 0.6, 0.6), (4, 2, 2))


def extract_without_warnings(*arguments, **options):
    with warnings.catch_warnings(action="ignore", category=radloom.RadloomWarning):
        return radloom.extract(*arguments, **options)


def assert_same(actual, expected, rtol=1e-8):
    mismatches = {
        name: (actual[name], value)
        for name, value in expected.items()
        if not np.allclose(actual[name], value, rtol=rtol, atol=1e-8, equal_nan=True)
    }
    assert expected
    assert not mismatches, mismatches
