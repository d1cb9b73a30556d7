"""Deciding which columns of a table are predictors, and why the others are not."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from radloom.core.errors import RadloomError, format_list, suggest_name
from radloom.features.naming import DIAGNOSTIC, is_feature_name
from radloom.features.other_extractors import METADATA, VOLUME_NAMES
from radloom.io.problems import DiagnosticLog
from radloom.io.tables.files import to_numbers
from radloom.tabular.feature_names import find_feature_families, find_named_features, is_measurement
from radloom.tabular.follow_up import (
    could_be_follow_up,
    is_baseline_variable,
    is_outcome_like,
    is_unrounded,
    split_words,
)

_ID_WORDS = {"id", "uid", "mrn", "accession", "patient", "subject", "case", "pid", "index", "row"}
_UNRECOGNISED = "not named like a radiomics feature"
_PART_OF_LESION = re.compile(r"(^|__)(slices|ring|rim|tissue)-.*__")
# From the most to the least exact; the first that any column has is the baseline.
_VOLUME_NAMES = (
    r"(.*__)?morph_volume",
    r"(.*__)?morph_vol_approx",
    r".*shape_(Mesh)?Volume",
    r".*shape_VoxelVolume",
    *VOLUME_NAMES,
)
_GENERIC_VOLUME = re.compile(r"(?i)(.*[_ .]|tumou?r|lesion)?volume([_ .(\[].*)?")
_NOT_LESION_VOLUME = {
    *("over", "ratio", "per", "fraction", "percent", "density", "change", "delta", "histogram", "surface"),
    *("brain", "icv", "intracranial", "body", "voxel"),
}


@dataclass(frozen=True)
class ColumnSelection:
    """The patterns that select the predictors and the volume baseline. `path` names the table in errors."""

    path: Path
    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    volume: tuple[str, ...] = ()


@dataclass(frozen=True)
class Columns:
    predictors: pd.DataFrame
    volumes: pd.DataFrame
    left_out: dict[str, str]
    """Each other column, and the reason."""


def is_id_column(name: str, values: np.ndarray) -> bool:
    """Whole numbers under a name such as `MRN` or `LesionID`. (`GLCM_ID` has fractions.)"""
    finite = values[np.isfinite(values)]
    return bool(_ID_WORDS.intersection(split_words(name))) and bool((finite == finite.round()).all())


def is_row_number(values: np.ndarray) -> bool:
    return len(values) > 2 and values.min() in (0, 1) and bool((np.diff(np.sort(values)) == 1).all())


def choose_columns(
    table: pd.DataFrame, selection: ColumnSelection, reserved: Mapping[str, str], diagnostics: DiagnosticLog
) -> Columns:
    """Split `table` into predictors and excluded columns. `reserved` maps a column to its reason."""
    feature_names = {name for name in table.columns if is_feature_name(name)}
    exclusion_reasons = _exclude_by_name(table.columns, feature_names, selection, reserved)
    candidates = [name for name in table.columns if name not in exclusion_reasons]
    recognised = set(candidates) if selection.features else find_named_features(candidates, feature_names)
    unrecognised = [name for name in candidates if name not in recognised]
    if 2 * len(recognised) >= len(candidates):
        # These are a minority even if all are numbers, so their cells need not be read.
        exclusion_reasons |= dict.fromkeys(unrecognised, _UNRECOGNISED)
    numbers, texts = to_numbers(
        table[[name for name in candidates if name not in exclusion_reasons]], selection.path
    )
    for name, values in zip(numbers.columns, numbers.to_numpy().T, strict=True):
        if reason := _exclude_by_values(name, values, len(texts.get(name, ())), name in feature_names):
            exclusion_reasons[name] = reason
    numeric = [name for name in numbers.columns if name not in exclusion_reasons]
    if not selection.features and numeric:
        recognised = recognised or find_feature_families(numbers[numeric])
        if recognised:
            exclusion_reasons |= _exclude_unrecognised(numeric, recognised, selection.path)
        else:
            _check_free_names(numbers[numeric], selection.path, diagnostics)
    predictors = numbers.drop(columns=list(exclusion_reasons), errors="ignore")
    if predictors.shape[1] == 0:
        reasons = format_list(f"{name} ({reason})" for name, reason in exclusion_reasons.items())
        raise RadloomError(
            f"{selection.path} has no column to predict from. Left out: {reasons}. "
            "Choose some with --features."
        )
    warn_of_unparsed_cells(
        {name: words for name, words in texts.items() if name not in exclusion_reasons}, diagnostics
    )
    exclusion_reasons = {name: exclusion_reasons[name] for name in table.columns if name in exclusion_reasons}
    return Columns(predictors, _read_volumes(table, selection, reserved), exclusion_reasons)


def _exclude_by_name(
    names: Collection[str],
    feature_names: Collection[str],
    selection: ColumnSelection,
    reserved: Mapping[str, str],
) -> dict[str, str]:
    """Return the reason for each column that its name, or an option, keeps from being a predictor."""
    requested = match_columns(selection.features, names, "features", selection.path)
    ignored = match_columns(selection.ignore, names, "ignore", selection.path)
    # `os_*` asks for such columns, where `*` only happens to match them.
    explicit_patterns = [pattern for pattern in selection.features if is_outcome_like(pattern)]
    explicit = match_columns(explicit_patterns, names, "features", selection.path).union(selection.features)

    def find_reason(name: str) -> str | None:
        if name in reserved:
            return reserved[name]
        if name.startswith("Unnamed: "):
            return "no header"
        if DIAGNOSTIC.search(name):
            return "diagnostics"
        if name in ignored:
            return "ignored on request"
        if selection.features and name not in requested:
            return "not among the features asked for"
        if name in feature_names or name in explicit:
            return None
        if METADATA.search(name):
            return "a setting or a diagnostic of the extraction"
        if is_outcome_like(name, is_measurement=is_measurement(name)):
            return "named like an outcome"
        return None

    return {name: reason for name in names if (reason := find_reason(name))}


def _exclude_unrecognised(numeric: list[str], recognised: Collection[str], path: Path) -> dict[str, str]:
    """Return the reason for each of the `numeric` columns that is not `recognised`. Raise if most are not."""
    unrecognised = [name for name in numeric if name not in recognised]
    # A patient's age or weight is certainly no feature of an unknown naming.
    unknown = [name for name in unrecognised if not is_baseline_variable(name)]
    feature_count = len(numeric) - len(unrecognised)
    if len(unknown) > feature_count:
        raise RadloomError(
            f"Only {feature_count} of the {len(numeric)} numeric columns of {path} are named "
            f"like radiomics features, so {format_list(unknown)} would be left out. Name the predictors with "
            "--features, such as --features '*' for all, or leave the others out with --ignore (`features` "
            "and `ignore` in a study file)."
        )
    return dict.fromkeys(unrecognised, _UNRECOGNISED)


def _check_free_names(numbers: pd.DataFrame, path: Path, diagnostics: DiagnosticLog) -> None:
    """Raise unless the name or the values of each column show that it is no record of follow-up."""
    undecided = [
        name
        for name in numbers.columns
        if not (is_measurement(name) or is_baseline_variable(name))
        and could_be_follow_up(numbers[name].to_numpy())
    ]
    # Times come from dates, and fill few of a table's columns.
    unrounded = {name for name in undecided if is_unrounded(numbers[name].to_numpy())}
    if 2 * len(unrounded) > numbers.shape[1]:
        undecided = [name for name in undecided if name not in unrounded]
    if undecided:
        raise RadloomError(
            f"The columns of {path} follow no known feature naming, and {format_list(undecided)} could be "
            "times, events or findings from after the scan, which would leak the outcome. Name the "
            "predictors with --features, such as --features '*' for all, or leave such columns out with "
            "--ignore (`features` and `ignore` in a study file)."
        )
    diagnostics.add_warning(
        f"No column of {path.name} follows a known feature naming, so its numeric columns are the "
        "predictors. Leave out with --ignore any that was not known at the time of the scan."
    )


def warn_of_unparsed_cells(texts: Mapping[str, list[str]], diagnostics: DiagnosticLog) -> None:
    if texts:
        example = next(iter(texts.values()))[0]
        diagnostics.add_warning(
            f"Text such as {example!r} was read as a missing value in {format_list(texts)}."
        )


def _exclude_by_values(name: str, values: np.ndarray, text_count: int, is_feature: bool) -> str | None:
    number_count = np.isfinite(values).sum()
    if text_count > number_count:
        return "text"
    if number_count == 0:
        return "empty"
    if not is_feature and (is_row_number(values) or is_id_column(name, values)):
        return "an id or a row number"
    return None


def match_columns(patterns: Iterable[str], names: Collection[str], key: str, path: Path) -> set[str]:
    """A pattern that matches nothing is refused, since a misspelt `ignore` would let a leak in."""
    matched: set[str] = set()
    for pattern in patterns:
        matches = {name for name in names if name == pattern or fnmatchcase(name, pattern)}
        if not matches:
            raise RadloomError(
                f"No column of {path} matches the {key} pattern {pattern!r}. {suggest_name(pattern, names)}"
            )
        matched |= matches
    return matched


def _read_volumes(table: pd.DataFrame, selection: ColumnSelection, reserved: Collection[str]) -> pd.DataFrame:
    """The columns for the baseline, whether or not they are predictors."""
    names = [name for name in table.columns if name not in reserved and not DIAGNOSTIC.search(name)]
    named = sorted(match_columns(selection.volume, names, "volume", selection.path))
    # The baseline is the size of the lesion, not of a slab or a habitat.
    names = [name for name in names if not _PART_OF_LESION.search(name)]
    for group in [named] if named else _group_volume_names(names):
        numbers = to_numbers(table[group], selection.path)[0].dropna(axis=1, how="all")
        if numbers.shape[1]:
            return numbers
    if named:
        raise RadloomError(
            f"{selection.path}: the volume {format_list(named)} holds no number. Name another column."
        )
    return table[[]]


def _group_volume_names(names: list[str]) -> Iterator[list[str]]:
    """Yield the names that mean the lesion's volume at the scan, from the most exact group to the least."""
    names = [
        name
        for name in names
        if re.search(r"(?i)vol", name)
        and not METADATA.search(name)
        and (is_feature_name(name) or not is_outcome_like(name, is_measurement=True))
    ]
    for pattern in _VOLUME_NAMES:
        yield [name for name in names if re.fullmatch(pattern, name)]
    yield [
        name
        for name in names
        if _GENERIC_VOLUME.fullmatch(name)
        and not is_feature_name(name)
        and _NOT_LESION_VOLUME.isdisjoint(split_words(name))
    ]
