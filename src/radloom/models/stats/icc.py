"""Feature reliability: the intraclass correlation of a single measurement, with its confidence interval."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from radloom.core.errors import RadloomError, suggest_name
from radloom.models.base import ROUNDING
from radloom.models.stats.metrics import LEVEL

Form = Literal["oneway", "agreement", "consistency"]

_MIN_PATIENT_COUNT = 3


@dataclass(frozen=True, eq=False)
class Reliability:
    """One entry a feature. It is NaN if the feature is constant, or is repeated in under 3 patients."""

    icc: np.ndarray
    low: np.ndarray
    high: np.ndarray
    n_patients: np.ndarray


def compute_icc(values: ArrayLike, form: Form = "oneway") -> Reliability:
    """Each feature's ICC and 95% interval, from patients × repeats × features, which may have NaN.

    `oneway`, ICC(1,1), suits random perturbations, and uses every patient with two or more values.
    `agreement`, ICC(2,1), suits named readers or a retest; `consistency`, ICC(3,1), forgives a reader's
    constant offset. Those two use the patients who have every repeat of the feature.
    """
    array = np.asarray(values, dtype=float)
    if form not in get_args(Form):
        raise RadloomError(f"There is no ICC of the form {form!r}. {suggest_name(form, get_args(Form))}")
    if array.ndim != 3 or array.shape[1] < 2:
        raise RadloomError(f"An ICC needs patients × two or more repeats × features, not {array.shape}.")
    is_present = np.isfinite(array)
    is_present &= is_present.sum(axis=1, keepdims=True) >= (2 if form == "oneway" else array.shape[1])
    array = np.where(is_present, array, 0)
    counts = is_present.sum(axis=1)
    n = (counts > 0).sum(axis=0)
    total = counts.sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        centred = (array - array.sum(axis=(0, 1)) / total) * is_present
        spread = np.sqrt((centred**2).sum(axis=(0, 1)) / total)
        varies = spread > ROUNDING * np.abs(array).max(axis=(0, 1), initial=0)
        centred /= np.where(varies & (n >= _MIN_PATIENT_COUNT), spread, np.nan)
        means = centred.sum(axis=1) / counts.clip(1)
        between = (counts * means**2).sum(axis=0) / (n - 1)
        residuals = (centred - means[:, None]) * is_present
        # The number of repeats, or its stand-in where patients have different numbers.
        k = (total - (counts**2).sum(axis=0) / total) / (n - 1)
        offsets = residuals.sum(axis=0) / n * (form != "oneway")
        degrees_of_freedom = total - n if form == "oneway" else (n - 1) * (k - 1)
        error = ((((residuals - offsets) * is_present) ** 2).sum(axis=(0, 1)) / degrees_of_freedom).clip(
            1e-30
        )
        rest = (k - 1) * error
        if form == "agreement":
            readers = n * (offsets**2).sum(axis=0) / (k - 1)
            rest += k * (readers - error) / n
            # Satterthwaite's degrees of freedom, as in McGraw and Wong's interval.
            weight = (between - error) / (readers + (n - 1) * error)
            parts = weight * readers, (1 + (n - 1) * weight) * error
            degrees_of_freedom = (
                sum(parts) ** 2 / (parts[0] ** 2 / (k - 1) + parts[1] ** 2 / degrees_of_freedom)
            ).clip(1)
        ratios = (
            1,
            *(special.fdtri(n - 1, degrees_of_freedom, tail) for tail in ((1 + LEVEL) / 2, (1 - LEVEL) / 2)),
        )
        icc, low, high = ((between - ratio * error) / (between + ratio * rest) for ratio in ratios)
    return Reliability(icc, low, high, n)
