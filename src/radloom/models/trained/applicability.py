"""A model's applicability domain: the training range of each input, and a hash of each training row."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pandas as pd

from radloom.models.preparing import MAX_MAGNITUDE

_LIMIT_QUANTILE = 0.975


def _compute_tolerance(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """How far a value may pass a limit through rounding alone."""
    return np.asarray(1e-6 * (high - low) + 1e-9 * np.maximum(np.abs(low), np.abs(high)))


def _measure_out_of_range(
    minima: np.ndarray, maxima: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """For each row: how many inputs are out of range, and the furthest by how many widths of its range."""
    excess = np.fmax(low - minima, maxima - high)
    width = high - low
    is_outside = excess > _compute_tolerance(low, high)
    distances = np.where(is_outside & (width > 0), excess / np.maximum(width, 1 / MAX_MAGNITUDE), 0)
    return np.column_stack([is_outside.sum(axis=1), distances.max(axis=1)])


def _replace_infinities(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE), np.nan)


def _compute_leave_one_out_maxima(values: np.ndarray) -> np.ndarray:
    """For each row, the largest of the other rows' values."""
    ordered = np.sort(np.where(np.isnan(values), -np.inf, values), axis=0)
    return _replace_infinities(np.where(values == ordered[-1], ordered[-2], ordered[-1]))


@dataclass(frozen=True, eq=False)
class ApplicabilityDomain:
    low: np.ndarray
    high: np.ndarray
    """Of each input that the model uses. NaN if it had no value."""
    limits: np.ndarray
    """The maximum count of inputs out of range, and distance. Of hundreds, some are nearly always out."""
    prints: np.ndarray

    @classmethod
    def from_training(cls, values: np.ndarray, patients: np.ndarray, row_hashes: np.ndarray) -> Self:
        """Derive `limits` by comparing each training patient with the ranges of the other patients."""
        groups = pd.DataFrame(_replace_infinities(values)).groupby(patients)
        minima = groups.min().to_numpy()
        maxima = groups.max().to_numpy()
        out_of_range = np.sort(
            _measure_out_of_range(
                minima, maxima, -_compute_leave_one_out_maxima(-minima), _compute_leave_one_out_maxima(maxima)
            ),
            axis=0,
        )
        rank = min(int(np.ceil(_LIMIT_QUANTILE * (len(out_of_range) + 1))), len(out_of_range))
        return cls(
            np.fmin.reduce(minima),
            np.fmax.reduce(maxima),
            out_of_range[rank - 1],
            np.unique(row_hashes[row_hashes != 0]),
        )

    def flag_outside(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many of each row's inputs are out of range, and whether the row is beyond a limit."""
        values = _replace_infinities(values)
        out_of_range = _measure_out_of_range(values, values, self.low, self.high)
        return out_of_range[:, 0].astype(int), np.asarray((out_of_range > self.limits).any(axis=1))

    def compute_excess(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how far each value is below its input's range, and above it: negative if it is not."""
        values = _replace_infinities(values)
        tolerance = _compute_tolerance(self.low, self.high)
        return self.low - values - tolerance, values - self.high - tolerance

    def select(self, indices: np.ndarray) -> Self:
        """Return the domain of some inputs. It keeps the `limits` of all, and so flags no more rows."""
        return replace(self, low=self.low[indices], high=self.high[indices])

    def get_state(self) -> dict[str, np.ndarray]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray], input_count: int) -> Self:
        domain = cls(**{field.name: state[field.name] for field in fields(cls)})
        shapes = domain.low.shape, domain.high.shape, domain.limits.shape, domain.prints.ndim
        if shapes != ((input_count,), (input_count,), (2,), 1):
            raise ValueError("the training ranges do not fit the inputs")
        return domain
