"""Who was in a study: the flow of patients from its files to the analysis, and their characteristics."""

import re

import numpy as np
import pandas as pd

from radloom.core.diagnostics import suppress_diagnostics
from radloom.io.problems import DiagnosticLog
from radloom.models.evaluation import survival_characteristics
from radloom.models.evaluation.analysis import Analysis
from radloom.models.outcomes import Outcome, SurvivalOutcome
from radloom.models.stats.group_comparison import compare_patients
from radloom.study.config import Study
from radloom.study.dataset import Dataset, StudyInputs
from radloom.tabular.patient_table import PatientTable
from radloom.tabular.variables import read_variables

ALL = "All"
# No other column is shown by default, since it might identify a patient.
_DEMOGRAPHIC = re.compile(
    r"(patient[ _.]?)?(age([ _.(]+(years?|y|at[ _.]\w+)\)?)?|sex|gender)", re.IGNORECASE
)


def build_exclusion_table(inputs: StudyInputs, dataset: Dataset) -> pd.DataFrame:
    """Each patient of either file who was not analysed, with the first `reason` that applies."""
    data = inputs.data
    outcome_ids = inputs.outcomes.table.index
    listed = data.table.index if isinstance(data, PatientTable) else pd.Index(data.patients)
    analysed = dataset.columns.predictors.index
    reasons = {
        "No row of features" if isinstance(data, PatientTable) else "No scan": listed,
        "Not in the outcome sheet": outcome_ids,
        "Outcome unknown": inputs.outcome_values.dropna(subset=[inputs.target.column]).index,
        "No scan could be measured": dataset.extracted.table["patient_id"] if dataset.extracted else listed,
        "Features duplicate another patient's": listed.difference(dataset.duplicate_ids),
        "No feature has a value": analysed,
    }
    remaining = listed.append(outcome_ids).unique().difference(analysed)
    rows = []
    for reason, passed in reasons.items():
        rows += [(patient, reason) for patient in remaining.difference(passed)]
        remaining = remaining.intersection(passed)
    return pd.DataFrame(rows, columns=["patient_id", "reason"])


def build_patient_flow(inputs: StudyInputs, analysis: Analysis, exclusions: pd.DataFrame) -> pd.DataFrame:
    """The patients `listed`, less those `excluded`, are `analysed`; a hold-out splits them in two."""
    data = inputs.data
    listed = {
        *(data.table.index if isinstance(data, PatientTable) else data.patients),
        *inputs.outcomes.table.index,
    }
    source = "the table" if isinstance(data, PatientTable) else "the cohort"
    outcome = analysis.outcome
    validation = analysis.validation
    if data is not inputs.outcomes:
        source += " or the outcome sheet"
    rows = [("listed", f"In {source}", len(listed), "")]
    rows += [
        ("excluded", str(reason), len(patients), "")
        for reason, patients in exclusions.groupby("reason", sort=False)
    ]
    parts = [("analysed", "Analysed", outcome)]
    if validation.config.method == "holdout":
        test_rows = np.setdiff1d(np.arange(len(analysis.ids)), validation.rows)
        split_suffix = " (first split)" if (validation.config.repeats or 1) > 1 else ""
        parts += [("training", f"Training{split_suffix}", outcome.take_rows(validation.rows))]
        parts += [("test", f"Hold-out{split_suffix}", outcome.take_rows(test_rows))]
    for stage, name, part in parts:
        rows.append((stage, name, len(np.unique(part.patients)), _describe_outcome_counts(part)))
    return pd.DataFrame(rows, columns=["stage", "description", "n_patients", "outcomes"])


def _describe_outcome_counts(outcome: Outcome) -> str:
    if outcome.kind == "survival":
        return f"{outcome.counts[0]} with the event"
    return "" if outcome.kind == "continuous" else outcome.describe_counts().removesuffix(" patients")


def build_characteristics_table(
    study: Study, inputs: StudyInputs, dataset: Dataset, analysis: Analysis
) -> pd.DataFrame:
    """A column for all patients, and one for each side of a hold-out or else for each class."""
    outcomes = _build_outcome_table(inputs, analysis)
    variables = _read_characteristics(study, inputs, analysis)
    if (sites := inputs.patient_covariates.sites) is not None:
        variables[str(sites.name)] = sites
    if analysis.baseline:
        name = analysis.baseline.column
        variables[name] = dataset.columns.volumes[name].groupby(level=0).mean()
    variables = outcomes.join(variables.drop(columns=outcomes.columns, errors="ignore"))
    groups = {}
    target = outcomes.iloc[:, 0]
    if analysis.validation.config.method == "holdout":
        is_training = variables.index.isin(analysis.ids[analysis.validation.rows])
        groups = {"Training": is_training, "Hold-out": ~is_training}
    elif analysis.outcome.kind in ("binary", "multiclass") and target.nunique() > 1:
        prefix = f"{target.name} = " if analysis.outcome.kind == "binary" else ""
        groups = {f"{prefix}{label}": (target == label).to_numpy() for label in sorted(target.unique())}

    # Comparing all patients with one empty row gives their descriptive statistics and no test.
    padded = variables.reset_index(drop=True).reindex(range(len(variables) + 1))
    overall = compare_patients(padded, padded.index == len(variables))
    table = overall[["variable", "level"]].assign(n_missing=len(variables) - overall["n_training"])
    table[f"{ALL} (n = {len(variables)})"] = overall["training"]
    for name, is_member in groups.items():
        compared = compare_patients(variables, is_member)
        table[f"{name} (n = {is_member.sum()})"] = compared["test"]
    if len(groups) == 2:
        table[["p", "method"]] = compared[["p", "method"]]
    if isinstance(analysis.outcome, SurvivalOutcome):
        table = _replace_time_row(table, str(inputs.target.time), analysis.outcome, analysis.validation.rows)
    # A table by class need not list the classes again.
    by_class = groups and analysis.validation.config.method != "holdout"
    return table[table["variable"] != target.name].reset_index(drop=True) if by_class else table


def _replace_time_row(
    table: pd.DataFrame, time_column: str, outcome: SurvivalOutcome, training_rows: np.ndarray
) -> pd.DataFrame:
    """`table` with Kaplan–Meier quartiles for `time_column`. Its groups, if any, are those of a hold-out."""
    is_training = np.isin(np.arange(len(outcome.y)), training_rows)
    rows = pd.DataFrame({"variable": time_column, "level": survival_characteristics.LEVELS, "n_missing": 0})
    group_columns = table.columns.drop([*rows.columns, "p", "method"], errors="ignore")
    masks = (np.ones_like(is_training), is_training, ~is_training)
    for name, mask in zip(group_columns, masks, strict=False):
        rows[name] = survival_characteristics.describe_times(outcome.take_rows(mask).to_case_level())
    if "p" in table:
        case_in_training = outcome.pool_rows(is_training.astype(float)) > 0.5
        rows["p"] = [
            survival_characteristics.compare_times(outcome.to_case_level(), case_in_training),
            np.nan,
        ]
        rows["method"] = ["log-rank", ""]
    indices = np.flatnonzero(table["variable"] == time_column)
    return pd.concat([table[: indices[0]], rows, table[indices[-1] + 1 :]], ignore_index=True)


def _build_outcome_table(inputs: StudyInputs, analysis: Analysis) -> pd.DataFrame:
    target = inputs.target
    outcome = analysis.outcome
    if isinstance(outcome, SurvivalOutcome):
        columns = {target.column: np.where(outcome.events, "event", "censored"), target.time: outcome.times}
    elif outcome.kind == "continuous":
        columns = {target.column: outcome.y}
    else:
        names = (
            target.classes
            if outcome.kind == "multiclass"
            else (_get_negative_label(inputs), str(target.positive))
        )
        columns = {target.column: np.array(names)[outcome.y.astype(int)]}
    return _aggregate_by_patient(pd.DataFrame(columns, index=analysis.ids))


def _get_negative_label(inputs: StudyInputs) -> str:
    target = inputs.target
    spellings = inputs.outcomes.table[target.column][(target.values[target.column] == 0).to_numpy()].unique()
    return str(spellings[0]) if len(spellings) == 1 else f"not {target.positive}"


def _read_characteristics(study: Study, inputs: StudyInputs, analysis: Analysis) -> pd.DataFrame:
    patient_table = inputs.outcomes
    requested = study.describe.variables if study.describe else ()
    names = [*filter(_DEMOGRAPHIC.fullmatch, patient_table.table.columns), *inputs.clinical]
    names += [patient_table.get_column(name, "a variable to describe") for name in requested]
    cells = patient_table.table.loc[patient_table.table.index.isin(analysis.ids), list(dict.fromkeys(names))]
    if not names:
        return pd.DataFrame(index=cells.index.unique())
    # A cell that cannot be read shows in the table as missing.
    with suppress_diagnostics():
        variables = read_variables(
            cells.reset_index(drop=True),
            patient_table.path,
            inputs.encoded.classes,
            DiagnosticLog(),
            trust=study.trust,
        )
    classes = {
        name: variables.values[name].map(dict(enumerate(levels)))
        for name, levels in variables.classes.items()
    }
    return _aggregate_by_patient(pd.DataFrame(dict(variables.values.items()) | classes).set_axis(cells.index))


def _aggregate_by_patient(rows: pd.DataFrame) -> pd.DataFrame:
    """The mean of a patient's numbers, and their class if all their rows agree."""

    def aggregate_column(column: pd.Series) -> pd.Series:
        groups = column.groupby(level=0)
        if pd.api.types.is_numeric_dtype(column):
            return groups.mean()
        return groups.first().where(groups.nunique() <= 1, "mixed")

    return pd.DataFrame(
        {name: aggregate_column(column) for name, column in rows.items()}, rows.index.unique()
    )
