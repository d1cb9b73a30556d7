from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radloom import Image, RadloomError, RadloomWarning
from radloom.imaging.parameter_maps import (
    compute_adc_map,
    compute_enhancing_fraction_map,
    compute_fat_fraction_map,
    convert_map_unit,
)

FRACTIONS = np.random.default_rng(0).uniform(0.05, 0.95, (3, 4, 5))


def build_image(array, spacing=(1, 1, 1), origin=(0, 0, 0)):
    return Image.from_array(array, spacing=spacing, axes="zyx", origin=origin)


@given(st.lists(st.integers(0, 2000), min_size=2, max_size=6).filter(lambda b: max(b) - min(b) > 20))
def test_adc_is_exact_for_any_b_values(b_values):
    scans = [build_image(700 * np.exp(-b * 3e-3 * FRACTIONS)) for b in b_values]
    np.testing.assert_allclose(compute_adc_map(scans, b_values).array, 3 * FRACTIONS, rtol=1e-9)


def test_adc_of_noisy_signals_is_the_least_squares_line():
    b_values = [0, 50, 50, 800]
    signals = np.random.default_rng(1).uniform(10, 99, (4, 3, 4, 5))
    slopes = np.polyfit(b_values, np.log(signals).reshape(4, -1), 1)[0]
    np.testing.assert_allclose(
        compute_adc_map([*map(build_image, signals)], b_values).array.ravel(), -1000 * slopes
    )


def test_fractions_are_exact():
    np.testing.assert_allclose(
        compute_fat_fraction_map(build_image(9 * FRACTIONS), build_image(9 - 9 * FRACTIONS)).array,
        100 * FRACTIONS,
    )
    post = build_image(7 * (1 + FRACTIONS) / (1 - FRACTIONS))
    np.testing.assert_allclose(
        compute_enhancing_fraction_map(build_image(7 + 0 * FRACTIONS), post).array, 100 * FRACTIONS
    )


def test_whole_numbers_do_not_wrap_and_no_signal_gives_nan():
    pre, post = (build_image(np.array([[row]], np.uint8)) for row in ([200, 0, 0], [100, 0, 9]))
    np.testing.assert_allclose(
        compute_enhancing_fraction_map(pre, post).array.ravel(), [-100 / 3, np.nan, 100]
    )
    assert np.isnan(compute_adc_map([pre, post], [0, 800]).array.ravel()).tolist() == [False, True, True]


def test_scans_are_aligned_by_position():
    fat = build_image(np.full((1, 1, 8), 10.0))
    water = build_image(np.array([[[10.0, 30, 50]]]), spacing=(2, 1, 1))
    fractions = compute_fat_fraction_map(fat, water).array.ravel()
    np.testing.assert_allclose(fractions[:5], 1000 / (10 + np.arange(10, 60, 10)))
    assert np.isnan(fractions[6:]).all()
    with pytest.raises(RadloomError, match="Register"):
        compute_fat_fraction_map(fat, build_image(water.array, origin=(90, 0, 0)))
    with pytest.raises(RadloomError, match="frame of reference"):
        compute_fat_fraction_map(replace(fat, frame_of_reference="1"), replace(water, frame_of_reference="2"))


@pytest.mark.parametrize(
    ("kind", "stored", "converted"),
    [
        *(("adc", stored, 3) for stored in (3e-9, 3e-3, 3000)),
        *(("fat_fraction", stored, 100) for stored in (1, 1000)),
        ("enhancing_fraction", 1, 100),
    ],
)
def test_precomputed_maps_are_converted_to_the_standard_unit(kind, stored, converted):
    with pytest.warns(RadloomWarning, match="multiplied"):
        np.testing.assert_allclose(
            convert_map_unit(build_image(stored * FRACTIONS), kind).array, converted * FRACTIONS
        )
    np.testing.assert_allclose(
        convert_map_unit(build_image(converted * FRACTIONS), kind).array, converted * FRACTIONS
    )


def test_an_ambiguous_unit_is_rejected_without_a_scale():
    with pytest.raises(RadloomError, match="no usual unit"):
        convert_map_unit(build_image(300 * FRACTIONS), "adc")
    np.testing.assert_allclose(
        convert_map_unit(build_image(300 * FRACTIONS), "adc", 0.01).array, 3 * FRACTIONS
    )
    for b_values, message in (([50, 50], "different"), ([0, 0.8], "s/mm²")):
        with pytest.raises(RadloomError, match=message):
            compute_adc_map([build_image(FRACTIONS)] * 2, b_values)
