"""Finding rows of features that were copied under another id, and would lie on both sides of a split."""

import numpy as np
import pandas as pd
from scipy import stats

from radloom.core.errors import format_list
from radloom.io.problems import DiagnosticLog

_RELATIVE_TOLERANCE = 1e-5
"""A copy may have been saved with six significant digits."""
_MAX_COLUMN_COUNT = 256
_MAX_CHANCE_MATCHES = 0.01
"""A match is a copy if fewer than this many such matches are expected between different patients."""


def exclude_duplicate_rows(
    features: pd.DataFrame, labels: np.ndarray, diagnostics: DiagnosticLog
) -> np.ndarray:
    """Return a mask of the rows to keep, and record the others. `features` is indexed by patient id.

    Of equal rows under several ids, the first id's are kept. If their `labels` differ, none is.
    """
    is_selected = np.ones(len(features), dtype=bool)
    patient_ids = features.index.to_numpy()
    repeated: list[str] = []
    conflicting: list[str] = []
    for rows in find_duplicate_rows(features.to_numpy(dtype=float), patient_ids):
        if (labels[rows] == labels[rows[0]]).all():
            copies = rows[patient_ids[rows] != patient_ids[rows[0]]]
            is_selected[copies] = False
            repeated.extend(patient_ids[copies])
        else:
            is_selected[rows] = False
            conflicting.extend(patient_ids[rows])
    for excluded, reason in (
        (repeated, "the same features and outcome as an earlier id"),
        (conflicting, "the same features as another id, but another outcome"),
    ):
        if unique_ids := list(dict.fromkeys(excluded)):
            diagnostics.add_warning(
                f"Left out, as duplicate rows with {reason}: {format_list(unique_ids)}.",
                patients=unique_ids,
                cause=f"Has a row with {reason}.",
            )
    return is_selected


def find_duplicate_rows(values: np.ndarray, patient_ids: np.ndarray) -> list[np.ndarray]:
    """Return the indices of each group of rows of several patients that agree beyond chance."""
    if len(values) < 2:
        return []
    stride = -(-values.shape[1] // _MAX_COLUMN_COUNT)
    sample = values[:, ::stride]
    group_indices = _group_equal_rows(sample)
    patient_counts = pd.Series(patient_ids).groupby(group_indices).nunique()
    if (patient_counts < 2).all():
        return []
    distinct = sample[np.unique(group_indices, return_index=True)[1]]
    is_copy = (patient_counts > 1).to_numpy() & (_estimate_chance_matches(distinct) < _MAX_CHANCE_MATCHES)
    candidates = np.flatnonzero(is_copy[group_indices])
    if not len(candidates):
        return []
    groups = pd.Series(candidates).groupby(_group_equal_rows(values[candidates]))
    return [rows.to_numpy() for _, rows in groups if len(set(patient_ids[rows])) > 1]


def _group_equal_rows(values: np.ndarray) -> np.ndarray:
    """Number the distinct rows. Sorting by a random projection makes equal rows adjacent."""
    finite = np.where(np.isfinite(values), values, 0)
    weights = np.random.default_rng(0).normal(size=values.shape[1])
    order = np.argsort(np.arcsinh(finite) @ weights, kind="stable")
    is_equal = np.ones(len(values) - 1, dtype=bool)
    for column in finite.T:
        ordered = column[order]
        is_equal &= np.isclose(ordered[1:], ordered[:-1], rtol=_RELATIVE_TOLERANCE, atol=0)
    group_indices = np.empty(len(values), dtype=int)
    group_indices[order] = np.cumsum(np.append(False, ~is_equal))
    return group_indices


def _estimate_chance_matches(distinct: np.ndarray) -> np.ndarray:
    """For each distinct row, the expected number of pairs of patients that agree as closely by chance."""
    row_count = len(distinct)
    pair_count = max(row_count * (row_count - 1) / 2, 1)
    log_matches = np.full(row_count, np.log(pair_count))
    seen_orders: set[bytes] = set()
    for column in distinct.T:
        # A monotonic function of an earlier column, as a volume is of a diameter, adds no evidence.
        ranks = stats.rankdata(np.nan_to_num(column), method="dense")
        if ranks.tobytes() in seen_orders:
            continue
        seen_orders |= {ranks.tobytes(), (ranks.max() + 1 - ranks).tobytes()}
        counts = np.bincount(ranks.astype(int))
        tie_rate = ((counts * (counts - 1) / 2).sum() + 1) / pair_count
        probabilities = np.maximum((counts[ranks.astype(int)] - 1) / row_count, min(tie_rate, 1))
        # An empty or one-voxel region gives 0, 1 or nothing in any patient.
        is_informative = np.isfinite(column) & ~np.isin(column, (-1, 0, 1))
        log_matches += np.log(probabilities) * is_informative
    return np.exp(log_matches)
