"""Hashing rows of features, to recognise a row without storing it."""

import hashlib
import re

import numpy as np

HASHED_COLUMN_COUNT = 8
_MIN_SIGNIFICANT_DIGITS = 8


def compute_row_hashes(values: np.ndarray) -> np.ndarray:
    """A hash of each row that survives a spreadsheet's rounding, or 0 if the row may not be unique."""
    values = values[:, :HASHED_COLUMN_COUNT]
    digits = {1: 11, 2: 7}.get(values.shape[1], 6)
    hashes = np.zeros(len(values), np.int64)
    for index, row in enumerate(values):
        cells = [f"{value + 0.0:.{digits - 1}e}" if np.isfinite(value) else "" for value in row]
        significant_digits = sum(len(re.sub(r"e.*|\D", "", cell).rstrip("0")[1:]) for cell in cells)
        if significant_digits >= _MIN_SIGNIFICANT_DIGITS:
            hashes[index] = int.from_bytes(hashlib.sha256(",".join(cells).encode()).digest()[:7])
    return hashes
