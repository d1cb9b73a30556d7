"""Refusing cells of new patients that a model's training range shows to be codes, or on another scale."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from radloom.core.errors import RadloomError
from radloom.io.tables.files import find_column, to_numbers
from radloom.models.trained.model import Model
from radloom.study.prediction.input_checks import OVERRIDE
from radloom.tabular.missing_labels import find_missing_code, is_missing_code
from radloom.tabular.patient_table import PatientTable

_MIN_RANGE_PATIENTS = 10
_PERCENT_RATIO = 10
"""Halfway between equal scales and a factor of 100, on a log scale."""


def check_new_values(model: Model, patient_tables: Sequence[PatientTable], patients: pd.Index) -> None:
    """Raise if `patients` have 999 in a clinical variable, or `10%` where training had fractions.

    Each input is taken from the first of `patient_tables` that has it.
    """
    if model.domain is None:
        return
    measured = set(model.measured)
    for name, low, high in zip(model.features, model.domain.low, model.domain.high, strict=True):
        is_clinical = name not in measured
        for patient_table in patient_tables:
            column = find_column(patient_table.table, name) if is_clinical else name
            if column is None or column not in patient_table.table:
                continue
            cells = patient_table.table[column]
            has_percent = cells.dtype == object and "%" in "".join(map(str, cells.tolist()))
            if has_percent or is_clinical:
                numbers, _ = to_numbers(cells[cells.index.isin(patients)].to_frame(), patient_table.path)
                values = numbers[column].dropna().to_numpy()
                label = f"{patient_table.path}: {column!r}"
                if has_percent:
                    _check_percent_scale(values, low, high, label)
                if is_clinical:
                    _check_missing_code(values, low, high, label)
            break


def _check_percent_scale(values: np.ndarray, low: float, high: float, label: str) -> None:
    if not values.any():
        return
    magnitude = max(abs(low), abs(high))
    median = np.median(np.abs(values[values != 0]))
    fits_range = np.count_nonzero(values) >= _MIN_RANGE_PATIENTS and median <= magnitude
    if (magnitude <= 1 and not fits_range) or median > _PERCENT_RATIO * magnitude:
        raise RadloomError(
            f"{label} holds percentages, and {median:.4g}% is read as {median:.4g}, but training had "
            f"{low:.4g} to {high:.4g}, which may be fractions. Write plain numbers on the training scale: "
            "in Excel, the cell format General shows the fractions."
        )


def _check_missing_code(values: np.ndarray, low: float, high: float, label: str) -> None:
    cohort_code = find_missing_code(values)
    for value in np.unique(values[(values < low) | (values > high)]):
        is_far = max(value - high, low - value) > high - low or value < 0 <= low
        if value == cohort_code or (is_far and is_missing_code(f"{value:.12g}")):
            raise RadloomError(
                f"{label} has {value:.0f}, which looks like a code for unknown: training had {low:.4g} to "
                f"{high:.4g}. Leave those cells blank. {OVERRIDE}"
            )
