"""From the user's tables to the features, variables and covariates of the patients that they share."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd
import pydantic

from radloom.cohort.patient_ids import ID_NAMES
from radloom.core.errors import RadloomError, format_list
from radloom.features.naming import DIAGNOSTIC, is_feature_name
from radloom.io.problems import DiagnosticLog
from radloom.io.tables.files import find_column
from radloom.io.yaml_files import Names, Text
from radloom.models.stats.associations import Correction, Measurements
from radloom.models.stats.rank_tests import MIN_PATIENT_COUNT, compute_centred_ranks
from radloom.models.stats.univariate import to_column_rows
from radloom.tabular.column_selection import (
    ColumnSelection,
    choose_columns,
    is_id_column,
    is_row_number,
    match_columns,
)
from radloom.tabular.duplicate_rows import exclude_duplicate_rows
from radloom.tabular.id_collisions import check_lesion_ids
from radloom.tabular.layouts import to_wide_layout
from radloom.tabular.patient_table import PatientTable, index_by_patient, warn_of_unmatched_ids
from radloom.tabular.variables import (
    Source,
    Variables,
    as_text,
    average_patient_rows,
    orient_by_patient,
    read_variables,
)

MIN_CARRIER_COUNT = 3


class AssociationConfig(Correction):
    """The options of `radloom associate`. `docs/associations.md` explains each."""

    id: Text | None = None
    features: Names = ()
    variables: Names = ()
    ignore: Names = ()
    categorical: Names = ()
    covariates: Names = ()
    min_prevalence: Annotated[float, pydantic.Field(ge=0, le=1)] = 0
    min_variance: pydantic.NonNegativeFloat = 0
    most_variable: pydantic.PositiveInt | None = None


@dataclass(frozen=True)
class AssociationData:
    features: pd.DataFrame
    variables: Variables
    features_left_out: dict[str, str]
    covariates: np.ndarray | None
    files: list[str]

    @property
    def measurements(self) -> Measurements:
        class_counts = np.array([len(self.variables.classes.get(name, ())) for name in self.variables.values])
        return Measurements(
            to_column_rows(self.features),
            to_column_rows(self.variables.values),
            class_counts,
            self.covariates,
        )


def read_association_data(
    table: Source,
    other: Source | None,
    covariate_table: Source | None,
    config: AssociationConfig,
    diagnostics: DiagnosticLog,
) -> AssociationData:
    cells, path = as_text(table, "The table of features")
    cells = to_wide_layout(cells, path, config.id)
    feature_table = index_by_patient(
        cells, path, config.id if other is None or find_column(cells, config.id or "") else None
    )

    check_lesion_ids(feature_table.table.index, path)

    def read_joined_table(source: Source, title: str) -> PatientTable:
        patient_table = orient_by_patient(
            *as_text(source, title, cells), feature_table.table.index, config.id, diagnostics
        )
        warn_of_unmatched_ids(
            feature_table.table.index, patient_table.table.index, patient_table.path, diagnostics
        )
        return patient_table

    is_single_table = (
        other is None or other is table or (not isinstance(other, pd.DataFrame) and str(other) == str(path))
    )
    variable_table = (
        feature_table
        if is_single_table or other is None
        else read_joined_table(other, "The table of variables")
    )
    patient_tables = [variable_table] if is_single_table else [variable_table, feature_table]
    if covariate_table is not None:
        if not config.covariates:
            raise RadloomError("A table of covariates was given, but no column. Name some with --covariate.")
        patient_tables.insert(0, read_joined_table(covariate_table, "The table of covariates"))
    if config.id and not any(
        patient_table.id_column and find_column(patient_table.table, config.id)
        for patient_table in patient_tables
    ):
        feature_table.get_column(config.id, "the patient id")
    if is_single_table and not config.variables:
        raise RadloomError(f"Give a second table, or name the columns of {path} to test with --variables.")

    names = {name for patient_table in patient_tables for name in patient_table.table}
    ignored = match_columns(config.ignore, names, "ignore", variable_table.path)
    categorical = match_columns(config.categorical, names, "categorical", variable_table.path)
    requested = match_columns(
        config.variables, variable_table.table.columns, "variables", variable_table.path
    )
    patients = feature_table.table.index.unique().intersection(
        variable_table.table.index.unique(), sort=False
    )
    covariates = _read_covariates(patient_tables, patients, config.covariates, categorical, diagnostics)
    patients = covariates.values.index
    if len(patients) < MIN_PATIENT_COUNT:
        raise RadloomError(
            f"Only {len(patients)} patients of {path} have variables and every covariate, and a test needs "
            f"{MIN_PATIENT_COUNT}. Check that the ids are spelled alike."
        )

    exclusion_reasons = dict.fromkeys(ignored, "ignored on request") | dict.fromkeys(
        covariates.values, "a covariate"
    )
    # A column that both tables have is never tested against itself.
    not_features = dict.fromkeys(
        requested or filter(lambda name: not is_feature_name(name), variable_table.table), "a variable"
    )
    not_features |= exclusion_reasons | {feature_table.id_column or "": "the patient id"}
    selection = ColumnSelection(path, features=config.features)
    columns = choose_columns(feature_table.table, selection, not_features, diagnostics)
    features = columns.predictors[columns.predictors.index.isin(patients)].replace([np.inf, -np.inf], np.nan)
    # A copy of a patient under another id is no independent evidence.
    features = features[exclude_duplicate_rows(features, np.zeros(len(features)), diagnostics)]
    patients = patients[patients.isin(features.index)]
    covariates = replace(covariates, values=covariates.values.loc[patients])
    features = average_patient_rows(features, path, diagnostics).loc[patients]
    constant_columns = features.columns[~(features.max() > features.min())]
    if len(constant_columns) == features.shape[1]:
        raise RadloomError(f"No feature of {path} varies among the shared patients. Check the table.")

    exclusion_reasons |= dict.fromkeys(features, "a feature") | {
        variable_table.id_column or "": "the patient id"
    }
    variables = _choose_variables(
        variable_table, patients, requested, exclusion_reasons, categorical, diagnostics
    )
    return AssociationData(
        features.drop(columns=constant_columns),
        _filter_variables(variables, variable_table, config),
        columns.left_out | dict.fromkeys(constant_columns, "constant"),
        _build_design_matrix(covariates),
        [patient_table.path.name for patient_table in reversed(patient_tables)],
    )


def _read_covariates(
    patient_tables: list[PatientTable],
    patients: pd.Index,
    names: tuple[str, ...],
    categorical: set[str],
    diagnostics: DiagnosticLog,
) -> Variables:
    """The covariates of the patients who have them all. Each comes from the first table that has it."""
    values = pd.DataFrame(index=patients)
    classes: dict[str, list[str]] = {}
    for name in names:
        patient_table = next(
            (patient_table for patient_table in patient_tables if find_column(patient_table.table, name)),
            patient_tables[0],
        )
        column = patient_table.get_column(name, "a covariate")
        variables = read_variables(
            patient_table.table[[column]], patient_table.path, categorical, diagnostics, refuse_codes=True
        )
        if variables.left_out:
            raise RadloomError(
                f"{patient_table.path}: the covariate {column!r} has {variables.left_out[column]}. Recode it."
            )
        values[column] = variables.values[column]
        classes |= variables.classes
    if len(incomplete_ids := patients[values.isna().any(axis=1)]):
        diagnostics.add_warning(
            f"Left out, with a covariate unknown: {format_list(incomplete_ids)}.",
            patients=incomplete_ids,
            cause="Lacks a covariate.",
        )
    return Variables(values.drop(index=incomplete_ids), classes, {})


def _build_design_matrix(covariates: Variables) -> np.ndarray | None:
    """Return the centred ranks of each numeric covariate, and an indicator of each class."""
    rows = [
        np.unique(column)[:, None] == column
        if name in covariates.classes
        else compute_centred_ranks(column[None])
        for name, column in zip(covariates.values, to_column_rows(covariates.values), strict=True)
    ]
    return np.vstack(rows).astype(float) if rows else None


def _choose_variables(
    patient_table: PatientTable,
    patients: pd.Index,
    requested: set[str],
    exclusion_reasons: dict[str, str],
    categorical: set[str],
    diagnostics: DiagnosticLog,
) -> Variables:
    reasons = {
        name: "not among the variables asked for"
        for name in patient_table.table
        if requested and name not in requested
    }
    reasons |= {name: "diagnostics" for name in patient_table.table if DIAGNOSTIC.search(name)}
    reasons |= {name: "no header" for name in patient_table.table if name.startswith("Unnamed: ")}
    reasons |= {name: exclusion_reasons[name] for name in patient_table.table if name in exclusion_reasons}
    rows = patient_table.table[patient_table.table.index.isin(patients)].drop(columns=list(reasons))
    variables = read_variables(rows, patient_table.path, categorical, diagnostics, refuse_codes=True)
    # ID1 and ID4 are genes, so only a whole name marks an id.
    for name in filter(None, (find_column(variables.values, title) for title in (*ID_NAMES, "index", "row"))):
        column = variables.values[name].to_numpy()
        if name not in requested and (is_id_column(name, column) or is_row_number(column)):
            reasons[name] = "an id or a row number"
    values = variables.values.loc[patients].drop(columns=list(reasons), errors="ignore")
    return Variables(values, variables.classes, reasons | variables.left_out)


def _filter_variables(
    variables: Variables, patient_table: PatientTable, config: AssociationConfig
) -> Variables:
    """Apply the prevalence and variance filters. They use no feature, so p-values stay valid."""
    values = to_column_rows(variables.values)
    names = variables.values.columns
    observed_counts = (~np.isnan(values)).sum(axis=1)
    mode_counts = [np.unique(row[~np.isnan(row)], return_counts=True)[1].max(initial=0) for row in values]
    carrier_counts = observed_counts - np.array(mode_counts, dtype=int)
    is_rare = (carrier_counts < MIN_CARRIER_COUNT) | (
        carrier_counts / observed_counts.clip(1) < config.min_prevalence
    )
    variances = variables.values.var()[~is_rare & ~names.isin(list(variables.classes))]
    passing = variances[variances >= config.min_variance].sort_values(ascending=False, kind="stable")
    reasons = dict.fromkeys(variances.index.difference(passing.index[: config.most_variable]), "low variance")
    reasons |= dict.fromkeys(names[is_rare], "low prevalence") | dict.fromkeys(
        names[carrier_counts == 0], "constant or empty"
    )
    left_out = variables.left_out | reasons
    if len(reasons) == len(names):
        reason_list = format_list(f"{name} ({reason})" for name, reason in reversed(left_out.items()))
        raise RadloomError(
            f"{patient_table.path} has no variable to test. Left out: {reason_list}. Loosen the filters."
        )
    return Variables(variables.values.drop(columns=list(reasons)), variables.classes, left_out)
