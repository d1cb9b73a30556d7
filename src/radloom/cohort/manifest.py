"""Reading a cohort file, with a row for each scan or a column for each channel."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from radloom.cohort.cases import Case, Cohort
from radloom.cohort.column_prefixes import assign_prefixes
from radloom.cohort.patient_ids import ID_NAMES, check_id_spellings, normalise_id
from radloom.cohort.privacy import resolve_series_uids
from radloom.core.errors import RadloomError, format_list
from radloom.features.column_names import SEPARATOR
from radloom.features.naming import is_feature_name
from radloom.io.dicom.deidentification.person_names import is_placeholder_id
from radloom.io.dicom.series import group_by
from radloom.io.images.files import is_image_file
from radloom.io.tables.files import IN_MEMORY, MISSING, find_column, read_frame, read_table

_MASK_WORD = re.compile(r"[ _-]*(mask|segmentation|seg|label)[ _-]*(path|file)?", re.IGNORECASE)
_IMAGE_WORD = re.compile(r"[ _-]+(image|path|file)$", re.IGNORECASE)
_PATH_LIKE = re.compile(r"[^\W\d]\w*[/\\]\w\w|\w\w[/\\][^\W\d]")
_IMAGE_NAMES = ("image", "image_path", "image_file")
_MASK_NAMES = ("mask", "mask_path", "mask_file", "segmentation", "seg")
_TEXT_COLUMNS = ("roi", "roi_alias", "lesion", "timepoint", "image_series", "image_volume", "mask_series")
_BOOLEAN_VALUES = {"": False, "no": False, "false": False, "0": False, "yes": True, "true": True, "1": True}


def is_cohort(table: pd.DataFrame) -> bool:
    """Whether a table lists scans, and not features."""
    # PyRadiomics' feature tables repeat the paths that they were made from.
    if any(map(is_feature_name, table.columns)):
        return False
    if find_column(table, *_IMAGE_NAMES) and find_column(table, *_MASK_NAMES):
        return True
    return bool(_find_mask_columns(table))


def read_cohort(source: str | os.PathLike[str] | pd.DataFrame) -> Cohort:
    """Read a table with a row for each scan, or with a row for each patient and a column for each channel.

    Relative paths start from the file's directory or, for a DataFrame, from the working directory.
    """
    cohort = read_cohort_as_written(source)
    for _, message in iter_duplicate_cases(cohort):
        raise RadloomError(message)
    check_id_spellings(cohort.patients, cohort.path)
    return cohort


def read_cohort_as_written(source: str | os.PathLike[str] | pd.DataFrame) -> Cohort:
    """Read a cohort without checking for duplicate cases or ambiguous ids."""
    if isinstance(source, pd.DataFrame):
        path = IN_MEMORY
        has_id_index = source.index.name is not None and source.index.name not in source.columns
        table = read_frame(source.reset_index(drop=not has_id_index))
    else:
        path = Path(source)
        table = read_table(path)
    id_column = find_column(table, *ID_NAMES)
    if id_column is None or not is_cohort(table):
        raise RadloomError(
            f"{path} is not a cohort file. It needs the columns patient_id, modality, image and mask, "
            f"but has {format_list(table.columns)}."
        )
    is_long_format = find_column(table, *_IMAGE_NAMES) and find_column(table, *_MASK_NAMES)
    iter_cases = _iter_long_format_cases if is_long_format else _iter_wide_format_cases
    cases = list(iter_cases(table, id_column, path))
    if not cases:
        raise RadloomError(f"{path} lists no scans. Add a row for each.")
    for case in cases:
        if not case.patient_id:
            raise RadloomError(f"{path}: the row of {case.image} has no patient id. Fill it in.")
        if SEPARATOR in case.channel:
            raise RadloomError(
                f"{path}: '__' separates the parts of a feature's name. Rename {case.channel!r}."
            )
    cases = [replace(case, written_channel=case.channel) for case in cases]
    cases, written_paths = resolve_series_uids(cases)
    return Cohort(
        path, assign_prefixes(cases, {}, pool_lesions=False), source_table=table, written_paths=written_paths
    )


def iter_duplicate_cases(cohort: Cohort) -> Iterator[tuple[Case, str]]:
    for case, *duplicates in group_by(cohort.cases, lambda case: (case.patient_id, case.prefix, case.lesion)):
        if duplicates:
            yield (
                case,
                f"{cohort.path.name} lists {case.channel or 'a scan'} of patient {case.patient_id!r} twice. "
                "If they are different people, as when each site numbers from 1, give each their own id. If "
                "not, remove one row, or tell them apart in the column modality, roi, lesion or timepoint.",
            )
    for cases in group_by(cohort.cases, lambda case: (case.patient_id, case.channel)):
        if is_placeholder_id(cases[0].patient_id) and len({case.timepoint for case in cases}) > 1:
            yield (
                cases[0],
                f"{cohort.path.name} lists several time points under the id {cases[0].patient_id!r}, which "
                "anonymisers give to everyone. Give each person their own id, or run `radloom scan` again.",
            )


def _iter_rows(table: pd.DataFrame, id_column: str, path: Path) -> Iterator[tuple[dict[str, str], Case]]:
    """Yield each row, and a case with all of its fields except the channel and the paths."""
    columns = {name: find_column(table, name) for name in (*_TEXT_COLUMNS, "threshold", "fill_gaps")}
    for row in table.to_dict("records"):
        row[id_column] = normalise_id(row[id_column])
        cells = {name: row[column] if column else "" for name, column in columns.items()}
        try:
            threshold = float(cells["threshold"].replace(",", ".")) if cells["threshold"] else None
            fill_gaps = _BOOLEAN_VALUES[cells["fill_gaps"].casefold()]
        except ValueError, KeyError:
            raise RadloomError(
                f"{path}: for {row[id_column]!r}, threshold must be a number and fill_gaps yes or no."
            ) from None
        texts: dict[str, Any] = {name: cells[name] or None for name in _TEXT_COLUMNS}
        case = Case(
            row[id_column],
            "",
            image=None,
            mask=None,
            threshold=threshold,
            fill_gaps=fill_gaps,
            written_timepoint=texts["timepoint"],
            written_lesion=texts["lesion"],
            **texts,
        )
        yield row, case


def _iter_long_format_cases(table: pd.DataFrame, id_column: str, path: Path) -> Iterator[Case]:
    names = (("modality", "channel", "sequence"), _IMAGE_NAMES, _MASK_NAMES)
    columns = [find_column(table, *alternatives) for alternatives in names]
    for row, case in _iter_rows(table, id_column, path):
        channel, image, mask = (row[column] if column else "" for column in columns)
        if columns[0] and not channel:
            raise RadloomError(
                f"{path}: a row of {case.patient_id!r} has no {columns[0]}. Fill it in, such as PET."
            )
        yield replace(case, channel=channel, image=resolve_path(image, path), mask=resolve_path(mask, path))


def _iter_wide_format_cases(table: pd.DataFrame, id_column: str, path: Path) -> Iterator[Case]:
    masks = {_MASK_WORD.sub("", column).casefold(): column for column in _find_mask_columns(table)}
    pairs = []
    for column in table.columns.drop([id_column, *masks.values()]):
        if any(_is_scan_path(cell, path) for cell in table[column]):
            channel = _IMAGE_WORD.sub("", column)
            if (mask_column := masks.get(channel.casefold(), masks.get(""))) is None:
                raise RadloomError(
                    f"{path} has no mask for {column!r}. Add a column '{channel}_mask' or 'mask'."
                )
            pairs.append((channel, column, mask_column))
    for row, case in _iter_rows(table, id_column, path):
        for channel, image, mask in pairs:
            yield replace(
                case,
                channel=channel,
                image=resolve_path(row[image], path),
                mask=resolve_path(row[mask], path),
            )


def _is_scan_path(cell: str, cohort_path: Path) -> bool:
    path = resolve_path(cell, cohort_path)
    return path is not None and (is_image_file(path) or os.path.isdir(path))  # noqa: PTH112 (never raises)


def _find_mask_columns(table: pd.DataFrame) -> list[str]:
    def is_path(cell: object) -> bool:
        return isinstance(cell, str) and (is_image_file(Path(cell)) or bool(_PATH_LIKE.search(cell)))

    named = (column for column in table.columns if _MASK_WORD.search(str(column)))
    # A column called `label` more often holds classes, such as "low/high".
    return [
        column
        for column in named
        if any(
            is_path(cell) and (Path(cell).suffix or "label" not in column.lower()) for cell in table[column]
        )
    ]


def resolve_path(cell: str, cohort_path: Path) -> Path | None:
    if cell.casefold() in MISSING - {"."}:
        return None
    # Windows' "Copy as path" adds the quotes.
    return cohort_path.parent / os.path.expanduser(cell.strip('"').replace("\\", "/"))  # noqa: PTH111
