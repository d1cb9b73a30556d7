"""Refusing new data that a model's scores would not be valid for, taken as a whole."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from radloom.core.errors import RadloomError, format_list
from radloom.models.trained.applicability import ApplicabilityDomain
from radloom.models.trained.model import Model

OVERRIDE = "To score it all the same, give --allow-outside (`allow_outside=True` in Python)."

_SIGNIFICANCE_LEVEL = 0.002
_SHIFTED_PATIENT_FRACTION = 0.8
_SHIFTED_INPUT_FRACTION = 0.1
_EXPECTED_OUTSIDE_RATE = 0.05
_FAR_WIDTHS = 10
_MIN_FAR_COUNT = 3
_FAR_PATIENT_FRACTION = 0.1
_MAX_PATIENT_COUNT = 2000
_MIN_PATIENT_COUNT = 10
_DEFAULT_TRAINING_COUNT = 20


def find_shifted_inputs(domain: ApplicabilityDomain, values: np.ndarray, training_count: int) -> np.ndarray:
    """Return a mask of the inputs that put `values` (patients by inputs) outside the training range.

    It is all false unless the table is outside as a whole. `docs/scoring.md` gives the three criteria.
    """
    values = np.where(np.isfinite(values), values, np.nan)
    patient_count, input_count = values.shape
    finite_counts = np.isfinite(values).sum(axis=0)
    below, above = domain.compute_excess(values)
    out_counts = np.maximum((below > 0).sum(axis=0), (above > 0).sum(axis=0))
    # For exchangeable patients, the count beyond the extreme of n others is beta-binomial(1, n).
    p_values = stats.betabinom.sf(out_counts - 1, finite_counts, 1, training_count) * 2 * input_count
    is_shifted = (out_counts > _SHIFTED_PATIENT_FRACTION * finite_counts) & (p_values < _SIGNIFICANCE_LEVEL)
    if is_shifted.mean() >= _SHIFTED_INPUT_FRACTION:
        return np.asarray(is_shifted)

    outside_count = domain.flag_outside(values)[1].sum()
    # The limits are estimates from the training patients, so the rate of `outside` is uncertain too.
    expected_count = _EXPECTED_OUTSIDE_RATE * training_count
    p_value = stats.betabinom.sf(
        outside_count - 1, patient_count, 2 + expected_count, training_count - expected_count
    )
    if 2 * outside_count > patient_count and p_value < _SIGNIFICANCE_LEVEL:
        return np.asarray(out_counts >= min(out_counts.max(), outside_count / 2))

    # Too few patients for a test can still be too far away for chance.
    widths = domain.high - domain.low
    is_far = (np.fmax(below, above) > _FAR_WIDTHS * widths) & (widths > 0)
    # A table may also merge two sources, of which only one has other settings.
    required_count = min(patient_count, max(_MIN_FAR_COUNT, _FAR_PATIENT_FRACTION * patient_count))
    is_far_patient = 2 * is_far.sum(axis=1) > input_count
    return np.asarray(is_far[is_far_patient].any(axis=0) & (is_far_patient.sum() >= required_count))


def check_training_range(
    model: Model, table: pd.DataFrame, path: Path, *, include_measured: bool = True
) -> None:
    """Raise if the features, or the clinical variables, of `table` lie outside the model's training range.

    Without `include_measured`, as when the extraction settings are known to agree, only clinical ones count.
    """
    if model.domain is None or table.empty:
        return
    first_rows = np.flatnonzero(~table.index.duplicated())
    values = model.inputs(table.iloc[first_rows[:: -(len(first_rows) // -_MAX_PATIENT_COUNT)]])
    names = pd.Index(model.features)
    is_measured = names.isin(model.measured)
    training_count = model.card.summary.get("n_patients")
    if not isinstance(training_count, int) or training_count < 1:
        training_count = _DEFAULT_TRAINING_COUNT
    # An indicator of a category has no unit.
    is_number = np.array([model.card.get_variable(name) == name for name in names])
    for index in np.flatnonzero(~is_measured & is_number):
        # Two codes, such as 1 and 2 for sex, are a category that was trained as a number.
        low = model.domain.low[index]
        if low == np.round(low) and model.domain.high[index] == low + 1:
            codes = pd.Series(values[:, index], name=names[index]).dropna()
            if (codes == codes.round()).all():
                check_category_coding(codes.map("{:g}".format), [f"{low:g}", f"{low + 1:g}"], path)
    feature_explanation = (
        "Its features were probably extracted with other settings or in other units, or come from another "
        "kind of scan. Extract them as the training features were."
    )
    groups = (
        (is_measured & include_measured, feature_explanation),
        (~is_measured & is_number, "These variables are probably in other units. Convert them."),
    )
    for is_included, explanation in groups:
        indices = np.flatnonzero(is_included)
        if not len(indices):
            continue
        domain = model.domain.select(indices)
        shifted = indices[find_shifted_inputs(domain, values[:, indices], training_count)]
        if len(shifted):
            first = shifted[0]
            column = values[np.isfinite(values[:, first]), first]
            raise RadloomError(
                f"The data of {path} lie outside the model's training range as a whole, in "
                f"{format_list(names[shifted], 3)}. The median of {names[first]!r} is "
                f"{np.median(column):.4g}, its range is {column.min():.4g} to {column.max():.4g}, "
                f"and training had {model.domain.low[first]:.4g} to {model.domain.high[first]:.4g}. "
                f"{explanation} {OVERRIDE}"
            )


def check_empty_inputs(is_missing: pd.DataFrame, path: Path) -> None:
    """Raise if a cohort has no value at all for a tenth of the inputs. `is_missing` is rows by inputs."""
    is_empty = is_missing.all()
    if is_missing.index.nunique() >= _MIN_PATIENT_COUNT and is_empty.mean() >= _SHIFTED_INPUT_FRACTION:
        raise RadloomError(
            f"No patient of {path} has a value for {format_list(is_missing.columns[is_empty], 3)}, "
            f"{is_empty.sum()} of the model's {len(is_empty)} inputs, so every score would rest on training "
            f"medians. Fill them in. {OVERRIDE}"
        )


def check_category_coding(levels: pd.Series, training_levels: Sequence[str], path: Path) -> None:
    """Raise if a category is coded otherwise than in training, such as `1` and `2` for `M` and `F`."""
    levels = levels.dropna()
    is_unseen = ~levels.isin(training_levels)
    # With `m` and `w` for `m` and `f`, one level takes the place of another.
    is_replacement = not set(training_levels) <= set(levels) and is_unseen.sum() >= max(len(levels) / 5, 3)
    if 2 * is_unseen.sum() > len(levels) or is_replacement:
        raise RadloomError(
            f"{path} has {format_list(levels[is_unseen].unique(), 3)} for {levels.name!r} in "
            f"{is_unseen.sum()} of {len(levels)} rows, but the model knows only "
            f"{format_list(training_levels)}. Spell the levels as in training. {OVERRIDE}"
        )
