import numpy as np
import pytest

from radloom.models.stats.icc import compute_icc

# Shrout and Fleiss's six targets and four judges. The expected values are those of Pingouin 0.7.0.
RATINGS = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7.0]])
EXPECTED = {
    "oneway": [0.16574177, -0.13293232, 0.72256006],
    "agreement": [0.28976378, 0.01878651, 0.76108437],
    "consistency": [0.71484071, 0.34246477, 0.94585826],
}


@pytest.mark.parametrize("form", EXPECTED)
def test_equals_the_reference_in_any_unit(form):
    ratings = np.vstack([RATINGS, [3, np.nan, np.inf, np.nan]])
    perfect = np.tile(np.arange(7.0)[:, None], 4)
    features = [ratings, 1e-20 * (ratings + 1000), perfect, 0 * perfect + 0.1, np.nan * perfect]
    actual = compute_icc(np.stack(features, axis=2), form)
    expected = [EXPECTED[form], EXPECTED[form], [1] * 3, [np.nan] * 3, [np.nan] * 3]
    np.testing.assert_allclose(np.c_[actual.icc, actual.low, actual.high], expected, atol=1e-8)
    assert actual.n_patients.tolist() == [6, 6, 7, 7, 0]


@pytest.mark.parametrize("form", EXPECTED)
def test_intervals_cover_the_true_icc_with_missing_values(form):
    rng = np.random.default_rng(0)
    values = 2 * rng.normal(size=(40, 1, 3000)) + rng.normal(size=(40, 4, 3000))
    values[rng.random(values.shape) < 0.15] = np.nan
    actual = compute_icc(values, form)
    assert np.median(actual.icc) == pytest.approx(0.8, abs=0.015)
    assert ((actual.low < 0.8) & (actual.high > 0.8)).mean() == pytest.approx(0.95, abs=0.015)
