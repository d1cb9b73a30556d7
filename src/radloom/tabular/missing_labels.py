"""Labels and numeric codes that mean "unknown" in an outcome or a category."""

import re
from collections.abc import Collection

import numpy as np

from radloom.io.tables.files import MISSING

DASHES = frozenset({"-", "--", "---", "–", "—", "−"})
# 'none' is a finding, and a dash may be one.
UNKNOWN_OUTCOME = (MISSING - DASHES - {"none"}) | {
    *("unknown", "unk", "missing", "pending", "tbd", "awaited", "no data", "??", "???", "<na>", "#ref!"),
    *("nd", "n.d.", "n.d", "n/d", "n.a.", "n.a", "n/k", "k.a.", "unbekannt", "inconnu", "desconocido"),
    *("not available", "not applicable", "not assessed", "not determined", "not done", "not evaluable"),
    *("not evaluated", "not known", "not performed", "not recorded", "not reported", "not tested"),
    *("[not available]", "[not applicable]", "[not evaluated]", "[unknown]", "[discrepancy]"),
}
_POSITIVE_SIGN = re.compile(r"\d?\++|\(\+\)|\+/-|±|pos(itive)?\.?")
_NEGATIVE_WORD = re.compile(r"0|\(-\)|neg(ative)?\.?")
_MISSING_CODE = re.compile(r"-1|-9+|-?(9{2,}|9{2,}[78]|8{3,}|7{3,})")
_MIN_DISTINCT_VALUES = 5
_MIN_CODE_REPEATS = 4


def find_missing_labels(labels: Collection[str]) -> set[str]:
    """Return those of a column's normalised `labels` that mean "unknown".

    A dash is a class beside a single other class, or as the only opposite of a plus. Otherwise it is missing.
    """
    missing = set(labels) & UNKNOWN_OUTCOME
    classes = set(labels) - missing - DASHES
    is_minus = any(map(_POSITIVE_SIGN.fullmatch, classes)) and not any(map(_NEGATIVE_WORD.fullmatch, classes))
    if len(classes) < 2 or is_minus:
        return missing
    return missing | (set(labels) & DASHES)


def is_missing_code(label: str) -> bool:
    """Return whether a class label is a number that registries use for "unknown", such as 9, 999 or -1."""
    return label == "9" or bool(_MISSING_CODE.fullmatch(label))


def find_missing_code(values: np.ndarray) -> float | None:
    """Return a value such as 999 or -1 that does not fit the distribution of the other `values`."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    is_code = np.array([bool(_MISSING_CODE.fullmatch(f"{value:.12g}")) for value in distinct], dtype=bool)
    regular_values = distinct[~is_code]
    if len(regular_values) < _MIN_DISTINCT_VALUES:
        return None
    for code, count in zip(distinct[is_code], counts[is_code], strict=True):
        distance = max(code - regular_values[-1], regular_values[0] - code)
        # One long follow-up time may be 99 months. Several equal ones, far from the rest, are a code.
        is_outlier = distance > (regular_values[-1] - regular_values[0]) * (0.25 if count > 2 else 1)
        is_only_negative = code < 0 <= regular_values[0] and count > 1
        is_frequent = abs(code) > 99 and count >= max(_MIN_CODE_REPEATS, 2 * counts[~is_code].max())
        if is_outlier or is_only_negative or is_frequent:
            return float(code)
    return None
