import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scans import build_image_and_mask, generate_random_scan, seeds
from scipy.spatial.distance import cdist

from radloom.imaging.subregions import extract_inner_rim, extract_peritumoral_ring, extract_slab


def build_mask_with_areas(areas):
    inside = np.arange(16).reshape(1, 4, 4) < np.reshape(areas, (-1, 1, 1))
    return build_image_and_mask(inside * 1.0, inside)[1]


@pytest.mark.parametrize(
    ("areas", "order"),
    [
        ([0, 2, 5, 9, 7, 1, 3], [3, 4, 2, 1, 5, 6]),
        ([9, 1, 8, 2], [0, 1, 2, 3]),
        ([4, 4, 4, 4, 4], [2, 1, 3, 0, 4]),
    ],
)
def test_a_slab_grows_by_one_slice_until_it_is_the_lesion(areas, order):
    mask = build_mask_with_areas(areas)
    for count in range(1, len(order) + 2):
        slab = extract_slab(mask, count, 0).array
        assert np.flatnonzero(slab.any(axis=(1, 2))).tolist() == sorted(order[:count])
        assert (slab[order[:count]] == mask.array[order[:count]]).all()


@given(seeds, st.floats(0.5, 7))
def test_rings_and_rims_equal_a_search_over_all_pairs_of_voxels(seed, width):
    _, inside, spacing = generate_random_scan(seed)
    inside = np.pad(inside, ((0, 3), (4, 1), (2, 2)))
    mask = build_image_and_mask(inside * 1.0, inside, spacing)[1]
    near = cdist(np.argwhere(inside) * spacing, np.argwhere(~inside) * spacing) <= width
    assert (extract_peritumoral_ring(mask, width).array[~inside] == near.any(axis=0)).all()
    assert (extract_inner_rim(mask, width).array[inside] == near.any(axis=1)).all()
    assert not (extract_peritumoral_ring(mask, width).array & inside).any()
    assert not (extract_inner_rim(mask, width).array & ~inside).any()


def test_the_edge_of_the_image_is_no_border_of_the_lesion():
    assert not extract_inner_rim(build_mask_with_areas([16, 16]), 3).array.any()
