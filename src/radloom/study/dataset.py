"""From a study's files to the rows, columns and labels that are modelled."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from radloom.batch.provenance import ExtractionRecord, read_extraction_record
from radloom.cohort.cases import Cohort
from radloom.cohort.manifest import is_cohort, read_cohort
from radloom.core.errors import RadloomError, format_list, suggest_name
from radloom.io.problems import DiagnosticLog
from radloom.io.tables.files import find_column, read_table
from radloom.models.outcomes import Outcome
from radloom.runtime.context import RunContext
from radloom.study.config import Study
from radloom.tabular.column_selection import Columns, choose_columns, is_feature_name
from radloom.tabular.covariates import PatientCovariates, check_site_column, find_column_in_tables
from radloom.tabular.duplicate_rows import exclude_duplicate_rows
from radloom.tabular.encoding import EncodedVariables, encode_variables, resolve_columns
from radloom.tabular.id_collisions import check_lesion_ids, check_near_match_ids
from radloom.tabular.layouts import to_wide_layout
from radloom.tabular.leakage import check_target_leakage
from radloom.tabular.missing_outcomes import check_missing_outcomes
from radloom.tabular.patient_table import (
    PatientTable,
    index_by_patient,
    merge_patient_rows,
    warn_of_unmatched_ids,
)
from radloom.tabular.targets import Target, read_target

if TYPE_CHECKING:
    from radloom.batch.fitted_preprocessing import CohortPreprocessor
    from radloom.batch.runner import CohortFeatures


@dataclass(frozen=True)
class StudyInputs:
    """A study's files, read and checked. No image has been opened yet."""

    data: Cohort | PatientTable
    outcomes: PatientTable
    target: Target
    outcome_values: pd.DataFrame
    """The target, any time, then clinical variables: by row of `data` if it holds them, else by patient."""
    clinical: tuple[str, ...]
    """The column names of the clinical variables in `outcomes`."""
    encoded: EncodedVariables
    patient_covariates: PatientCovariates


@dataclass(frozen=True)
class Dataset:
    """Rows with a known outcome, indexed by patient id."""

    columns: Columns
    labels: np.ndarray
    """The matching rows of `Target.values`."""
    extracted: CohortFeatures | None
    extraction_record: ExtractionRecord
    preprocessor: CohortPreprocessor | None = None
    """Set if a preprocessing step is fitted on the cohort, and so must be refitted in each fold."""
    duplicate_ids: tuple[str, ...] = ()
    """Patients with a row that was left out because it duplicates another patient's."""

    def refit_on(self, training_ids: Collection[str]) -> Dataset:
        if self.preprocessor is None:
            return self
        extracted = self.preprocessor.extract(training_ids)
        predictors = self.columns.predictors
        table = extracted.table.set_index("patient_id")
        feature_columns = predictors.columns.intersection(table.columns)
        refitted = table[feature_columns].reindex(predictors.index)
        predictors = pd.concat([refitted, predictors.drop(columns=feature_columns)], axis=1)[
            predictors.columns
        ]
        return replace(
            self,
            columns=replace(self.columns, predictors=predictors),
            extracted=extracted,
            extraction_record=ExtractionRecord.from_settings(extracted.settings, extracted.protocol),
        )


def load_inputs(
    study: Study, diagnostics: DiagnosticLog, tables: Mapping[Path, pd.DataFrame] | None = None
) -> StudyInputs:
    """Read and validate the study's tables. A data frame in `tables` replaces the file at its path."""
    tables = tables or {}
    table = tables[study.data] if study.data in tables else read_table(study.data)
    table = to_wide_layout(table, study.data, study.id)
    has_outcome_file = study.outcomes is not None and study.outcomes.resolve() != study.data.resolve()
    outcome_path = study.inputs[-1]
    outcome_table = table
    if has_outcome_file:
        is_in_memory = outcome_path in tables
        outcome_table = tables[outcome_path] if is_in_memory else read_table(outcome_path, joined_to=table)
    data: Cohort | PatientTable
    if is_cohort(table):
        data = read_cohort(study.data)
        patients = pd.Index(list(data.patients))
        outcomes = index_by_patient(outcome_table, outcome_path, study.id, trust=study.trust)
    else:
        unused_keys = ["settings"] if study.settings else []
        unused_keys += study.protocol.model_dump(exclude_defaults=True)
        if unused_keys:
            raise RadloomError(
                f"{study.data} is a feature table, so `{unused_keys[0]}` would do nothing. Remove that key."
            )
        if study.robustness and study.robustness.perturb:
            raise RadloomError(f"{study.data} is a feature table, with no scan to perturb. Give `repeats`.")
        data, outcomes = _open_tables(table, outcome_table, study, has_outcome_file)
        patients = data.table.index

    patient_tables = [
        outcomes,
        data
        if isinstance(data, PatientTable)
        else index_by_patient(table, study.data, None, trust=study.trust),
    ]
    check_lesion_ids(patients, study.data)
    if study.site:
        check_site_column(patient_tables, study.site)
    target = read_target(outcomes, study.target_config, diagnostics)
    check_missing_outcomes(target, outcomes, patients)
    study.grid.resolve_for_outcome(target.kind)
    clinical = resolve_columns(outcomes, study.clinical, "clinical")
    if set(clinical) & {*target.values, outcomes.id_column}:
        raise RadloomError(
            "The target, its time and the id cannot be clinical variables. Remove them from that list."
        )
    categorical = _resolve_categorical_columns(study, patient_tables, clinical)
    encoded = encode_variables(outcomes, clinical, categorical, study.trust)
    outcome_values = pd.concat([target.values, encoded.values], axis=1)
    if outcomes is data:
        labels = target.values
        target_names = " or ".join(map(repr, target.values))
        if len(unlabelled_ids := labels.index[labels[target.column].isna()].unique()):
            diagnostics.add_warning(
                f"Left out, with no {target_names}: {format_list(unlabelled_ids)}.",
                patients=unlabelled_ids,
                cause=f"Has no {target_names}.",
            )
    else:
        outcome_values = merge_patient_rows(outcome_values, outcomes.path).dropna(subset=[target.column])
        warn_of_unmatched_ids(patients, outcome_values.index, outcomes.path, diagnostics)
        labels = outcome_values[target.values.columns].reindex(patients)
    check_near_match_ids(labels.dropna(), study.data)
    outcome = _build_checked_outcome(labels.dropna(), target, study)
    rows = labels.dropna().index
    patient_covariates = PatientCovariates.read(
        study.covariate_config, patient_tables, rows.unique(), list(target.values), categorical
    )
    patient_covariates.check_covariates(rows, outcome)
    patient_covariates.select_latest_patients(rows, study.covariate_config)
    for path in study.repeats:
        read_table(path)
    return StudyInputs(data, outcomes, target, outcome_values, tuple(clinical), encoded, patient_covariates)


def _resolve_categorical_columns(
    study: Study, patient_tables: list[PatientTable], clinical: list[str]
) -> set[str]:
    covariates = (
        [find_column_in_tables(patient_tables, name, "a covariate")[1] for name in study.combat.covariates]
        if study.combat
        else []
    )
    columns = {
        column
        for name in study.categorical
        for column in resolve_columns(
            patient_tables[0]
            if "*" in name
            else find_column_in_tables(patient_tables, name, "a category")[0],
            [name],
            "categorical",
        )
    }
    if unused := sorted(columns.difference(clinical, covariates)):
        raise RadloomError(
            f"{format_list(unused)} is categorical, but is no clinical variable. Add it to `clinical`."
        )
    return columns


def _open_tables(
    table: pd.DataFrame, outcome_table: pd.DataFrame, study: Study, has_outcome_file: bool
) -> tuple[PatientTable, PatientTable]:
    if not has_outcome_file:
        patient_table = index_by_patient(table, study.data, study.id, may_number=True, trust=study.trust)
        return patient_table, patient_table
    path = study.inputs[-1]
    # The two files may call the id differently, so the name that was given need only fit one.
    feature_id_column, outcome_id_column = (
        study.id and find_column(candidate, study.id) for candidate in (table, outcome_table)
    )
    features = index_by_patient(
        table, study.data, feature_id_column if outcome_id_column else study.id, trust=study.trust
    )
    return features, index_by_patient(outcome_table, path, outcome_id_column, trust=study.trust)


def _build_checked_outcome(labels: pd.DataFrame, target: Target, study: Study) -> Outcome:
    name = f"The target {study.target!r} of {study.inputs[-1]}"
    if labels.empty:
        raise RadloomError(f"{name} is known for no patient with features. Fill it in.")
    outcome = target.to_outcome(labels.to_numpy(), labels.index.to_numpy(dtype=str))
    outcome.check_size(study.validation.folds, name)
    return outcome


def build_dataset(
    study: Study, inputs: StudyInputs, diagnostics: DiagnosticLog, context: RunContext
) -> Dataset:
    extracted = preprocessor = None
    if isinstance(inputs.data, PatientTable):
        table = inputs.data.table
        extraction_record = read_extraction_record(study.data, table, diagnostics) or ExtractionRecord()
        if inputs.data.id_column is None:
            diagnostics.add_warning(
                f"{study.data.name} has no id column, so each row counts as another patient."
            )
    else:
        preprocessor = _build_preprocessor(study, inputs.data, context)
        if preprocessor.samples and study.robustness:
            raise RadloomError(
                "`robustness` cannot be combined with habitats or a Nyúl scale learned in each fold. "
                "Give a tissue `model`, or `references` under `normalise`."
            )
        extracted = preprocessor.extract(inputs.outcome_values.index)
        extraction_record = ExtractionRecord.from_settings(extracted.settings, extracted.protocol)
        require_some_case(extracted, inputs.data)
        diagnostics.add_problems(extracted.problems)
        table = extracted.table.set_index("patient_id")
    columns = choose_columns(
        table, study.column_selection, _get_exclusion_reasons(table, inputs), diagnostics
    )

    outcome_values = (
        inputs.outcome_values
        if inputs.outcomes is inputs.data
        else inputs.outcome_values.reindex(table.index)
    )
    labels = outcome_values[inputs.target.column]
    clinical = outcome_values[inputs.encoded.values.columns]
    has_features = np.isfinite(columns.predictors.to_numpy()).any(axis=1)
    if len(featureless_ids := table.index[~has_features & labels.notna()].unique()):
        diagnostics.add_warning(
            f"Left out, with no feature: {format_list(featureless_ids)}.",
            patients=featureless_ids,
            cause="Has no feature.",
        )
    rows = has_features & labels.notna().to_numpy()
    y = outcome_values[inputs.target.values.columns]
    is_unique = exclude_duplicate_rows(columns.predictors[rows], y[rows].to_numpy(), diagnostics)
    duplicate_ids = tuple(table.index[rows][~is_unique].unique())
    rows[rows] = is_unique
    y = y[rows]
    outcome = _build_checked_outcome(y, inputs.target, study)
    predictors = pd.concat([columns.predictors, clinical], axis=1)[rows]
    # Features extracted from the scans in this run cannot leak the outcome.
    leakage_candidates = clinical[rows] if extracted else predictors
    if leakage_candidates.shape[1]:
        check_target_leakage(leakage_candidates, outcome, study.target_config, study.data)

    exclusion_reasons = {
        name: reason for name, reason in columns.left_out.items() if name not in (*inputs.clinical, *clinical)
    }
    if inputs.outcomes is not inputs.data:
        unused = [
            name
            for name in inputs.outcomes.table.columns
            if name not in predictors and name not in inputs.clinical
        ]
        roles = _get_column_roles(inputs)
        exclusion_reasons = {
            name: roles.get(name, "in the outcome sheet") for name in unused
        } | exclusion_reasons
    return Dataset(
        Columns(predictors, columns.volumes[rows], exclusion_reasons),
        y.to_numpy(),
        extracted,
        extraction_record,
        preprocessor if preprocessor and preprocessor.samples else None,
        duplicate_ids,
    )


def _get_column_roles(inputs: StudyInputs) -> dict[str, str]:
    patient_tables = [
        patient_table
        for patient_table in (inputs.data, inputs.outcomes)
        if isinstance(patient_table, PatientTable)
    ]
    ids = {
        patient_table.id_column: "the patient id"
        for patient_table in patient_tables
        if patient_table.id_column
    }
    outcome = dict(zip(inputs.target.values, ("the target", "the time"), strict=False))
    clinical = dict.fromkeys([*inputs.clinical, *inputs.encoded.values], "clinical")
    return ids | inputs.patient_covariates.roles | clinical | outcome


def _get_exclusion_reasons(table: pd.DataFrame, inputs: StudyInputs) -> dict[str, str]:
    """Return why each reserved column is no feature. Clinical ones are added from the outcome table."""
    shared = (
        [] if inputs.outcomes is inputs.data else table.columns.intersection(inputs.outcomes.table.columns)
    )
    return {name: "in the outcome sheet" for name in shared if not is_feature_name(name)} | _get_column_roles(
        inputs
    )


def _build_preprocessor(study: Study, cohort: Cohort, context: RunContext) -> CohortPreprocessor:
    from radloom.batch.fitted_preprocessing import CohortPreprocessor

    channels = [*cohort.channels, *study.maps, *study.named_channels]
    for channel in study.settings.keys() - set(channels):
        raise RadloomError(
            f"The study has settings for {channel!r}, but {study.data} has no such channel. "
            f"{suggest_name(channel, channels)}"
        )
    return CohortPreprocessor.from_cohort(cohort, study.settings, study.protocol, context)


def require_some_case(extracted: CohortFeatures, cohort: Cohort) -> None:
    if extracted.table.empty:
        first = extracted.problems.query("severity == 'failed'").iloc[0]
        raise RadloomError(f"Every case of {cohort.path} failed. For {first.patient_id}: {first.cause}")
