"""Tables keyed by patient: finding the id, reading the outcome, and joining by exact id."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from radloom.cohort.patient_ids import ID_NAMES, check_id_spellings, compute_near_match_key, normalise_id
from radloom.core.errors import RadloomError, format_list, suggest_name
from radloom.io.problems import DiagnosticLog
from radloom.io.tables.files import find_column, read_frame, to_numbers
from radloom.tabular.column_selection import is_id_column, is_row_number
from radloom.tabular.id_collisions import check_id_collisions
from radloom.tabular.missing_labels import UNKNOWN_OUTCOME as UNKNOWN_OUTCOME

_UNNAMED_FIRST = "Unnamed: 0"


@dataclass(frozen=True)
class PatientTable:
    """A table whose index is each row's patient id."""

    path: Path
    table: pd.DataFrame
    id_column: str | None
    """None if the table has no ids, and its rows were numbered."""

    def get_column(self, name: str, role: str) -> str:
        if column := find_column(self.table, name):
            return column
        raise RadloomError(
            f"{self.path} has no column {name!r} for {role}. {suggest_name(name, self.table.columns)}"
        )


def as_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """A data frame as `read_table` gives a file. An index that has a name, or holds text, is a column."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    elif frame.index.inferred_type == "string":
        frame = frame.reset_index(names=_UNNAMED_FIRST, allow_duplicates=True)
    return read_frame(frame)


def index_by_patient(
    table: pd.DataFrame,
    path: Path,
    id_name: str | None,
    *,
    may_number: bool = False,
    trust: Collection[str] = (),
) -> PatientTable:
    """Index a table by its id column. With `may_number`, one that holds nothing like an id is numbered.

    One patient's rows may differ in the columns of `trust`.
    """
    if table.empty:
        raise RadloomError(f"{path} has a header but no rows. It needs one row a case.")
    column = (
        PatientTable(path, table, None).get_column(id_name, "the patient id")
        if id_name
        else _find_default_id_column(table)
    )
    if column is None:
        id_candidates = [name for name in table.columns if _may_name_patients(name, table[name])]
        if id_candidates or not may_number:
            raise RadloomError(
                f"Cannot tell which column of {path} names the patient. Call it 'patient_id', or name it "
                f"with --id (`id` in a study file). It has {format_list(id_candidates or table.columns)}."
            )
        return PatientTable(path, table.set_axis([str(row + 1) for row in range(len(table))]), None)
    if len(blank_rows := np.flatnonzero(table[column] == "")):
        raise RadloomError(f"{path}: row {blank_rows[0] + 1} under the header has no {column!r}. Fill it in.")
    table = table.set_axis([*map(normalise_id, table[column])])
    check_id_spellings(table.index, path)
    check_id_collisions(table, path, trust)
    return PatientTable(path, table, column)


def _find_default_id_column(table: pd.DataFrame) -> str | None:
    if column := find_column(table, *ID_NAMES):
        return column
    if _UNNAMED_FIRST not in table.columns:
        return None
    # FAE leaves its id column unnamed, but so do pandas and R their row numbers.
    _, texts = to_numbers(table[[_UNNAMED_FIRST]], "The first column")
    return _UNNAMED_FIRST if texts else None


def _may_name_patients(name: str, cells: pd.Series) -> bool:
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(dtype=float)
    if np.isnan(numbers).all():
        return cells.nunique() >= 10 and not cells.str.fullmatch(r"[-+\d,eE]*").all()
    # Row numbers never repeat on adjacent rows, but the id of a patient with several lesions does.
    if name == _UNNAMED_FIRST and (np.diff(numbers) == 0).any():
        return True
    return is_id_column(name, numbers) and not is_row_number(numbers)


def normalise_label(cell: str) -> str:
    """One spelling for `Cancer` and `cancer`, and for `1`, `1.0` and `1.00E+00`."""
    return re.sub(r"^(-?\d+)([.,]0+)?(e[+-]?0+)?$", r"\1", normalize("NFKC", cell).strip().casefold())


def merge_patient_rows(values: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Merge each patient's rows, which must agree wherever they are filled in."""
    groups = values.groupby(level=0, sort=False)
    distinct = groups.nunique()
    for column in values.columns:
        if len(conflicting_ids := distinct.index[distinct[column] > 1]):
            raise RadloomError(
                f"{path} gives {format_list(conflicting_ids)} more than one {column!r}. "
                "Keep one row a patient."
            )
    return groups.first()


def join_clinical_table(
    table: pd.DataFrame, path: Path, clinical: pd.DataFrame, id_name: str | None, trust: Collection[str] = ()
) -> tuple[pd.DataFrame, list[str]]:
    """Return `table` with the variables of `clinical` joined by patient id, and those variables' names."""
    clinical_path = Path("DataFrame of clinical variables")
    patient_table = index_by_patient(table, path, id_name and find_column(table, id_name), trust=trust)
    other = index_by_patient(clinical, clinical_path, id_name and find_column(clinical, id_name))
    variables = other.table.drop(columns=other.id_column)
    if len(shared := variables.columns.intersection(table.columns)):
        raise RadloomError(f"Both {path} and `clinical` have {format_list(shared)}. Remove them from one.")
    if not patient_table.table.index.isin(variables.index).any():
        raise RadloomError(
            f"No id of `clinical`, such as {variables.index[0]!r}, is in {path}. Spell the ids the same."
        )
    by_patient = merge_patient_rows(variables.mask(variables == ""), clinical_path)
    joined = by_patient.reindex(patient_table.table.index).fillna("").astype(object).set_axis(table.index)
    return pd.concat([table, joined], axis=1), list(variables.columns)


def warn_of_unmatched_ids(
    patients: pd.Index, outcome_ids: pd.Index, outcomes: Path, diagnostics: DiagnosticLog
) -> None:
    """Record the patients on either side of the join who have no match, and any near matches."""
    unlabelled = patients.unique().difference(outcome_ids)
    unmeasured = outcome_ids.unique().difference(patients)
    ids_by_key = {compute_near_match_key(patient): patient for patient in unmeasured}
    keys = {patient: compute_near_match_key(patient) for patient in unlabelled}
    near_matches = {patient: ids_by_key[key] for patient, key in keys.items() if key in ids_by_key}
    hint = ""
    if near_matches:
        data_id, outcome_id = next(iter(near_matches.items()))
        hint = f" Ids must match exactly: if {data_id!r} is {outcome_id!r}, spell them the same."
    if len(unlabelled) == patients.nunique():
        raise RadloomError(
            f"No patient has an outcome in {outcomes}. Its ids are {format_list(outcome_ids.unique(), 3)}, "
            f"not {format_list(unlabelled, 3)}.{hint or ' Check the files and their id columns.'}"
        )
    for ids, reason in (
        (unlabelled, f"no outcome in {outcomes.name}"),
        (unmeasured, "an outcome but no data"),
    ):
        if len(ids):
            diagnostics.add_warning(
                f"Left out, with {reason}: {format_list(ids)}.{hint}", patients=ids, cause=f"Has {reason}."
            )
