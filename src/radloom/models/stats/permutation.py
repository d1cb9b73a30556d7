"""Permutations of the outcome that move a patient's rows together."""

import numpy as np

_MIN_STRATUM_SIZE = 10


def permute_patient_rows(patients: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each row, the index of the row whose outcome it takes. A patient takes all from one donor.

    Patients with equally many rows are exchanged, which is exact. Rare row counts share a stratum with the
    next ones, and there the donor's rows are repeated or truncated to fit.
    """
    _, codes, row_counts = np.unique(patients, return_inverse=True, return_counts=True)
    donors = np.arange(len(row_counts))
    for stratum in _stratify_by_row_count(row_counts):
        donors[stratum] = random.permutation(stratum)
    starts = np.cumsum(row_counts) - row_counts
    # The donor's rows are permuted too, which breaks any association within a patient.
    donor_rows = np.lexsort((random.random(len(codes)), codes))
    offsets = np.argsort(np.argsort(codes, kind="stable")) - starts[codes]
    row_donors = donors[codes]
    return donor_rows[starts[row_donors] + offsets % row_counts[row_donors]]


def _stratify_by_row_count(row_counts: np.ndarray) -> list[np.ndarray]:
    """Patient indices in strata of at least `_MIN_STRATUM_SIZE`, split only where the row count changes."""
    order = np.argsort(row_counts, kind="stable")
    boundaries = [0]
    for index in np.flatnonzero(np.diff(row_counts[order])) + 1:
        if min(index - boundaries[-1], len(order) - index) >= _MIN_STRATUM_SIZE:
            boundaries.append(int(index))
    return np.split(order, boundaries[1:])
