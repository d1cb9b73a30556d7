"""Arrays of named numbers, in which kernels return their results."""

from math import isnan

import numpy as np
from numpy.typing import NDArray

from radloom.core.jit import kernel

Quantities = dict[str, NDArray[np.float64] | float]
"""Results by name: a number for a region, or one for each window of a map."""


def create_record_dtype(fields: str) -> np.dtype:
    return np.dtype([(field, np.float64) for field in fields.split()])


def create_nan_records(record: np.dtype, length: int) -> NDArray:
    """Records in which every field is NaN."""
    fields = np.empty(length * record.itemsize // 8)
    fields.fill(np.nan)
    return fields.view(record)


def average_records(records: NDArray, result_count: int) -> Quantities:
    """Average records that cycle through `result_count` results, skipping those of empty matrices."""
    names = records.dtype.names
    assert names is not None
    table = records.view(np.float64).reshape(-1, result_count, len(names))
    means = table[0] if len(table) == 1 else np.zeros(table.shape[1:])
    if len(table) > 1:
        _average_layers(table, means)
    return dict(zip(names, means[0].tolist() if result_count == 1 else means.T, strict=True))


@kernel
def _average_layers(table: NDArray, means: NDArray) -> None:
    for result in range(len(means)):
        valid_count = 0.0
        for layer in range(len(table)):
            if not isnan(table[layer, result, 0]):
                valid_count += 1.0
                for field in range(means.shape[1]):
                    means[result, field] += table[layer, result, field]
        for field in range(means.shape[1]):
            means[result, field] /= valid_count


def to_part_quantities(arrays: dict[str, NDArray]) -> Quantities:
    return {name: float(values[0]) if len(values) == 1 else values for name, values in arrays.items()}
