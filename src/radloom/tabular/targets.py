"""Reading the target column, and inferring the outcome kind."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pydantic

from radloom.core.errors import RadloomError, format_list
from radloom.io.problems import DiagnosticLog
from radloom.io.tables.files import to_numbers
from radloom.io.yaml_files import ConfigModel, Names, Text
from radloom.models.base import Kind
from radloom.models.outcomes import (
    BinaryOutcome,
    ContinuousOutcome,
    MulticlassOutcome,
    Outcome,
    SurvivalOutcome,
)
from radloom.models.outcomes.multiclass import MAX_CLASSES
from radloom.tabular.event_coding import CONVENTIONAL_PAIRS, choose_positive
from radloom.tabular.follow_up import is_follow_up_time
from radloom.tabular.missing_labels import (
    DASHES,
    UNKNOWN_OUTCOME,
    find_missing_code,
    find_missing_labels,
    is_missing_code,
)
from radloom.tabular.patient_table import PatientTable, normalise_label

_MAX_CLASS_CODE_COUNT = 10
"""A target with at most this many distinct numbers may hold class codes."""
_MAX_MAGNITUDE = 1e12


def check_target_options(
    kind: Kind | None, positive: str | None, time: str | None, horizon: float | None
) -> None:
    """Raise `ValueError`, for a pydantic validator, if the options contradict each other."""
    if not time and (kind == "survival" or horizon):
        raise ValueError("name the column of follow-up times with --time (`time` in a study file).")
    if time and kind not in (None, "survival"):
        raise ValueError(f"a {kind} outcome has no time. Remove `time` or `kind`.")
    if positive is not None and kind in ("multiclass", "continuous"):
        raise ValueError(f"a {kind} outcome has no positive value. Remove `positive` or `kind`.")


class TargetConfig(ConfigModel):
    """The options that define the outcome. Each has the meaning of the study key of the same name."""

    target: Text
    kind: Kind | None = None
    positive: Text | None = None
    time: Text | None = None
    horizon: pydantic.PositiveFloat | None = None
    trust: Names = ()

    @pydantic.model_validator(mode="after")
    def _check_options(self) -> Self:
        check_target_options(self.kind, self.positive, self.time, self.horizon)
        return self


@dataclass(frozen=True)
class Target:
    kind: Kind
    cells: pd.DataFrame
    """For each row of the table: the target as a number, and then any time. NaN where one is unknown."""
    positive: str | None = None
    classes: tuple[str, ...] = ()
    horizon: float | None = None
    negatives: tuple[str, ...] = ()
    """The normalised labels other than `positive`."""

    @cached_property
    def values(self) -> pd.DataFrame:
        """As `cells`, but a row is all NaN if the target or the time is unknown."""
        values = self.cells.copy()
        values.loc[values.isna().any(axis=1).to_numpy()] = np.nan
        return values

    @property
    def column(self) -> str:
        return self.values.columns[0]

    @property
    def time(self) -> str | None:
        return self.values.columns[1] if self.kind == "survival" else None

    @property
    def keys(self) -> dict[str, str | None]:
        """The study's keys, as resolved from the table."""
        return {"target": self.column, "kind": self.kind, "positive": self.positive, "time": self.time}

    def to_outcome(self, labels: np.ndarray, patients: np.ndarray) -> Outcome:
        """`labels` are known rows of `values`."""
        if self.kind == "survival":
            return SurvivalOutcome.from_labels(labels, patients, self.horizon)
        if self.kind == "multiclass":
            return MulticlassOutcome.from_labels(labels.ravel(), patients, self.classes)
        return (BinaryOutcome if self.kind == "binary" else ContinuousOutcome).from_labels(
            labels.ravel(), patients
        )


def group_spellings(cells: pd.Series) -> dict[str, list[str]]:
    """Return the distinct cells of each normalised label, without the labels that mean "unknown"."""
    spellings: dict[str, list[str]] = {}
    for cell in cells.unique():
        spellings.setdefault(normalise_label(cell), []).append(cell)
    missing = find_missing_labels(spellings)
    return {label: variants for label, variants in spellings.items() if label not in missing}


def read_target(
    patient_table: PatientTable,
    config: TargetConfig,
    diagnostics: DiagnosticLog,
    classes: tuple[str, ...] = (),
) -> Target:
    """A blank is unknown: never negative, zero or censored. `classes` are those of a frozen model."""
    column = patient_table.get_column(config.target, "the target")
    cells = patient_table.table[column]
    source = f"{patient_table.path}: the target {column!r}"
    spellings = group_spellings(cells)
    kind = config.kind or _infer_kind(config, [variants[0] for variants in spellings.values()], source)
    if kind == "continuous":
        values = _read_numbers(patient_table, column, "the target", config.trust)
        if values.nunique() < 3:
            raise RadloomError(f"{source} has only {values.nunique()} different numbers. Remove --kind.")
        if is_follow_up_time(column) and config.kind is None:
            raise RadloomError(
                f"{source} is named like a follow-up time. As a plain number, a censored time would count as "
                "the time of an event. Give it as --time, and the event as --target. If no patient is "
                "censored, give --kind continuous (`kind` in a study file)."
            )
        return Target(kind, values.to_frame())

    negatives: tuple[str, ...] = ()
    if classes:
        codes = {normalise_label(name): code for code, name in enumerate(classes)}
        positive = None
        if unseen_labels := [variants[0] for key, variants in spellings.items() if key not in codes]:
            raise RadloomError(
                f"{source} has {format_list(unseen_labels)}, but the model knows {format_list(classes)}. "
                "Spell them the same, or leave them blank."
            )
    elif kind == "multiclass":
        if not 3 <= len(spellings) <= MAX_CLASSES:
            raise RadloomError(
                f"{source} must have 3 to {MAX_CLASSES} classes, but it has {len(spellings)}: "
                f"{format_list(variants[0] for variants in spellings.values())}. Recode it."
            )
        _check_class_codes(spellings, column, config.trust, source)
        codes = {key: code for code, key in enumerate(sorted(spellings))}
        positive = None
        classes = tuple(min(spellings[key]) for key in codes)
    else:
        positive = choose_positive(spellings, config.positive, column, source, is_event=kind == "survival")
        negatives = tuple(sorted(spellings.keys() - {positive}))
        if len(negatives) > 1:
            diagnostics.add_warning(
                f"In {column!r}, {spellings[positive][0]!r} is the event, and "
                f"{format_list(spellings[label][0] for label in negatives)} count as censored."
            )
        codes = {key: key == positive for key in spellings}
    for variants in spellings.values():
        if len(variants) > 1:
            diagnostics.add_warning(f"In {column!r}, {format_list(variants)} were read as the same class.")
    labels = cells.map({cell: float(codes[key]) for key, variants in spellings.items() for cell in variants})
    table = labels.astype(float).to_frame()
    if config.time:
        times = _read_times(patient_table, config.time, column, config.trust)
        table[times.name] = times.to_numpy()
    return Target(kind, table, positive, classes, config.horizon, negatives)


def _infer_kind(config: TargetConfig, values: list[str], source: str) -> Kind:
    if config.time:
        return "survival"
    if len(values) <= 2 or config.positive is not None:
        return "binary"
    texts = to_numbers(pd.DataFrame({"value": values}, dtype=object), source)[1].get("value", [])
    if len(values) - len(texts) > _MAX_CLASS_CODE_COUNT:
        return "continuous"
    if (
        len(values) - len(texts) < 2
        and len({*map(normalise_label, values)} & {*CONVENTIONAL_PAIRS, *CONVENTIONAL_PAIRS.values()}) < 2
    ):
        return "multiclass"
    raise RadloomError(
        f"{source} has the values {format_list(sorted(values))}, which may be classes, a scale, or two "
        "classes and a code for unknown. Say which with --kind multiclass or --kind continuous (`kind` in "
        "a study file), or recode it to two values, leaving unknown outcomes blank."
    )


def _check_class_codes(labels: Collection[str], column: str, trust: Collection[str], source: str) -> None:
    # 9 is a class in a run of numbers such as Gleason scores, and -1 beside 0 and 1 may be one.
    codes = [
        label
        for label in labels
        if is_missing_code(label) and not {str(int(label) - 1), str(int(label) + 1)} & set(labels)
    ]
    if "-1" in labels and "2" in labels and "-2" not in labels:
        codes.append("-1")
    if codes and column not in trust:
        raise RadloomError(_describe_missing_code(source, codes[0], column))


def _describe_missing_code(source: str, code: str, column: str) -> str:
    return (
        f"{source} has {code}, which looks like a code for unknown. Leave those cells blank or, if it is a "
        f"real value, give --trust {column!r} (`trust` in a study file)."
    )


def _read_numbers(patient_table: PatientTable, column: str, role: str, trust: Collection[str]) -> pd.Series:
    cells = patient_table.table[[column]]
    is_missing = cells.map(normalise_label).isin(UNKNOWN_OUTCOME | DASHES)
    numbers, texts = to_numbers(cells.mask(is_missing, ""), patient_table.path)
    if invalid := texts.get(column) or list(
        cells[column][(numbers[column].abs() > _MAX_MAGNITUDE).to_numpy()]
    ):
        raise RadloomError(
            f"{patient_table.path}: {role} {column!r} must hold numbers of up to {_MAX_MAGNITUDE:g}, "
            "but it has "
            f"{format_list(invalid, 3)}. Give a plain number, or a blank if it is unknown."
        )
    # A patient's several rows would make any value frequent.
    by_patient = numbers[column][~numbers.set_index(column, append=True).index.duplicated()]
    if column not in trust and (code := find_missing_code(by_patient.to_numpy())) is not None:
        raise RadloomError(
            _describe_missing_code(f"{patient_table.path}: {role} {column!r}", f"{code:.0f}", column)
        )
    return numbers[column]


def _read_times(patient_table: PatientTable, name: str, event: str, trust: Collection[str]) -> pd.Series:
    if (column := patient_table.get_column(name, "the time")) == event:
        raise RadloomError(
            f"{column!r} is both the time and the target. Give the event's column as the target."
        )
    times = _read_numbers(patient_table, column, "the time", trust)
    if len(negative_ids := times.index[times < 0].unique()):
        raise RadloomError(
            f"{patient_table.path}: the time {column!r} is negative for {format_list(negative_ids)}. "
            "Correct it, or leave it blank if it is unknown."
        )
    return times
