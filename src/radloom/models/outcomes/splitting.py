"""Stratified splits of rows that never divide a patient.

`strata` has one entry per patient. `patient_indices` has one per row, and indexes `strata`.
"""

from collections.abc import Iterator

import numpy as np

Split = tuple[np.ndarray, np.ndarray]
"""The indices of the training rows and of the test rows."""


def _draw_patient_ranks(
    strata: np.ndarray, patient_indices: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Return the rank of each row's patient, ordered by stratum and at random within a stratum."""
    return np.argsort(np.lexsort((random.random(len(strata)), strata)))[patient_indices]


def make_k_fold_splits(
    strata: np.ndarray, patient_indices: np.ndarray, fold_count: int, random: np.random.Generator
) -> list[Split]:
    """Return `fold_count` splits that together test each row once."""
    folds = _draw_patient_ranks(strata, patient_indices, random) % fold_count
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(fold_count)]


def make_hold_out_split(
    strata: np.ndarray, patient_indices: np.ndarray, test_fraction: float, random: np.random.Generator
) -> Split:
    """Return a split that tests `test_fraction` of the patients, by systematic sampling across the strata."""
    ranks = _draw_patient_ranks(strata, patient_indices, random)
    is_test = np.floor((ranks + 1) * test_fraction + 0.5) > np.floor(ranks * test_fraction + 0.5)
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def iter_bootstrap_counts(
    strata: np.ndarray, patient_indices: np.ndarray, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield, without end, how often each row occurs in a stratified bootstrap sample of the patients."""
    groups = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    while True:
        sample = np.concatenate([group[random.integers(len(group), size=len(group))] for group in groups])
        yield np.bincount(sample, minlength=len(strata))[patient_indices]


def build_bootstrap_split(row_counts: np.ndarray) -> Split:
    """Return the in-bag rows, each repeated `row_counts` times, and the out-of-bag rows."""
    return np.repeat(np.arange(len(row_counts)), row_counts), np.flatnonzero(row_counts == 0)
