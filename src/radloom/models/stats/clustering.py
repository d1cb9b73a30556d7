"""Corrections for rows that belong to one patient, such as lesions.

Effective sizes and design effects assume that a patient's rows are perfectly correlated. That bounds the
variance whatever the true correlation, which a few dozen patients could not estimate well.
"""

import numpy as np


def has_repeated_patients(patients: np.ndarray) -> bool:
    return len(set(patients.tolist())) < len(patients)


def sum_by_patient(values: np.ndarray, patients: np.ndarray) -> np.ndarray:
    return np.bincount(np.unique(patients, return_inverse=True)[1], values)


def count_effective_patients(patients: np.ndarray) -> float:
    """Kish's effective sample size: the patient count if all have equally many rows, and otherwise less."""
    row_counts = np.unique(patients, return_counts=True)[1].astype(float)
    return float(row_counts.sum() ** 2 / (row_counts @ row_counts))


def compute_degrees_of_freedom(patients: np.ndarray) -> float:
    """Satterthwaite's, for a cluster-robust variance. For n patients with equally many rows it is n − 1."""
    squares = np.unique(patients, return_counts=True)[1].astype(float) ** 2
    return max(float(squares.sum() ** 2 / (squares @ squares)) * (1 - 1 / len(squares)), 1.0)


def compute_leverage_corrections(patients: np.ndarray) -> np.ndarray:
    """For each row, the factor that restores what its residual loses by its patient's weight in the mean."""
    _, codes, row_counts = np.unique(patients, return_inverse=True, return_counts=True)
    if len(row_counts) < 2:
        return np.ones(len(patients))
    return 1 / np.sqrt(1 - row_counts[codes] / len(patients))


def compute_rank_design_effect(contrasts: np.ndarray, patients: np.ndarray) -> float:
    """Of a concordance. A row's contrast is the weight of the pairs it should win, less those it should lose.

    A patient's positive and negative contrasts are summed apart, so that they cannot cancel.
    """
    if not contrasts.any() or not has_repeated_patients(patients):
        return 1.0
    positive = sum_by_patient(contrasts.clip(min=0), patients)
    negative = sum_by_patient(contrasts.clip(max=0), patients)
    return float((positive @ positive + negative @ negative) / (contrasts @ contrasts))
