"""Telling a copy of a contour from a hole."""

import numpy as np
import pytest

from radloom.io.dicom.masks.polygons import fill_polygons

ROWS, COLUMNS = np.indices((64, 64))


def build_circle(radius, shift=0):
    angles = np.linspace(0, 2 * np.pi, 2000, endpoint=False)
    return np.c_[31.3 + radius * np.sin(angles), 31.2 + shift + radius * np.cos(angles)]


def build_disc(radius, shift=0):
    return np.hypot(ROWS - 31.3, COLUMNS - 31.2 - shift) < radius


def rasterise_contours(*contours):
    plane = np.zeros(ROWS.shape, bool)
    fill_polygons(plane, list(contours), is_xor=False)
    return plane


@pytest.mark.parametrize(("radius", "shift"), [(25, 0.3), (25, 2), (24.7, 2)])
def test_shifted_or_redrawn_copy_gives_the_union(radius, shift):
    expected = build_disc(25) | build_disc(radius, shift)
    np.testing.assert_array_equal(rasterise_contours(build_circle(25), build_circle(radius, shift)), expected)


def test_copy_with_rounded_coordinates_counts_once():
    np.testing.assert_array_equal(rasterise_contours(build_circle(25), build_circle(24.9)), build_disc(25))


@pytest.mark.parametrize(("radius", "shift"), [(24.7, 0), (24, 0), (22, 3.5)])
def test_thin_wall_keeps_its_hole(radius, shift):
    expected = build_disc(25) & ~build_disc(radius, shift)
    np.testing.assert_array_equal(rasterise_contours(build_circle(25), build_circle(radius, shift)), expected)
