"""Running a study, and its result."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from radloom.core.errors import RadloomError, format_list
from radloom.core.repr_html import render_notebook_html
from radloom.io.problems import DiagnosticLog
from radloom.models.evaluation.analysis import Analysis, run_analysis
from radloom.models.evaluation.tables import find_largest_errors
from radloom.models.trained.model import Model
from radloom.models.validation.fold_preprocessing import RowMetadata
from radloom.runtime.context import RunContext
from radloom.study.config import Study
from radloom.study.dataset import Dataset, StudyInputs, build_dataset, load_inputs
from radloom.study.model_export import build_model
from radloom.study.results.descriptive import Description, check_description, describe_study
from radloom.study.results.metadata import StudyMetadata, build_study_metadata
from radloom.study.results.subgroups import compute_subgroup_results, read_subgroups
from radloom.study.results.summary import build_summary, format_metric
from radloom.study.results.warnings import warn_of_model_storage, warn_of_weak_evidence
from radloom.tabular.covariates import get_patient_sites
from radloom.tabular.feature_sets import build_feature_sets
from radloom.tabular.patient_table import PatientTable

if TYPE_CHECKING:
    from radloom.batch.runner import Preview


@dataclass(frozen=True, repr=False)
class StudyResult:
    """The validation results, tables and final model of a study."""

    study: Study
    """The study with every default filled in."""
    summary: dict[str, Any]
    model: Model
    analysis: Analysis
    description: Description | None
    features: pd.DataFrame
    columns: pd.DataFrame
    """Every column of the input: whether it was used, and if not, why."""
    stability: pd.DataFrame | None
    """With `robustness`: each feature's ICC among the final model's training patients."""
    problems: pd.DataFrame
    cautions: list[str]
    previews: list[Preview]
    facts: StudyMetadata
    """The flow of patients, their characteristics, their scans’ acquisition and the sample size."""
    subgroups: pd.DataFrame | None
    mistakes: pd.DataFrame
    """The held-out predictions that have the largest errors."""
    mistake_previews: list[Preview]
    n_measured: int
    """Cases, of which `previews` may show only some."""

    def __repr__(self) -> str:
        return f"<StudyResult: {self.sentence}>"

    def _repr_html_(self) -> str:
        tables = {"selection": self.selection, "subgroups": self.subgroups}
        sets = {"feature_sets": self.feature_sets} if len(self.feature_sets) > 1 else {}
        baseline = self.summary["baseline"]
        volume = f" Volume alone gives {baseline['estimate']:z.2f}." if baseline else ""
        return render_notebook_html(self.sentence + volume, sets | tables, self.cautions)

    @property
    def leaderboard(self) -> pd.DataFrame:
        return self.analysis.leaderboard

    @property
    def predictions(self) -> pd.DataFrame:
        return self.analysis.predictions

    @property
    def feature_sets(self) -> pd.DataFrame:
        return self.analysis.feature_sets

    @property
    def comparisons(self) -> pd.DataFrame:
        return self.analysis.comparisons

    @property
    def selection(self) -> pd.DataFrame:
        return self.analysis.chosen

    @property
    def univariate(self) -> pd.DataFrame | None:
        return self.description.univariate if self.description else None

    @property
    def sentence(self) -> str:
        summary = self.summary
        phrase = format_metric(summary)
        if summary["validation"] != "sites":
            patients = "later" if self.study.validation.date else "new"
            count = summary["n_patients"]
            return f"On {patients} patients like these {count}, the model is expected to predict {phrase}."
        if (new_site := summary["sites"]["new_site"]) is None:
            return (
                f"At the one left-out site that has enough outcomes to compare, the model predicts {phrase}."
            )
        return (
            f"On average over sites like these {len(summary['sites']['by_site'])}, weighted by size, the "
            f"model is expected to predict {phrase}. "
            f"At a new site, expect {new_site['low']:z.2f} to {new_site['high']:z.2f} "
            "(95% prediction interval)."
        )

    @property
    def by_site(self) -> pd.DataFrame | None:
        return self.analysis.sites.table if self.analysis.sites else None

    @property
    def left_out(self) -> dict[str, list[str]]:
        """The unused columns, by reason."""
        unused = self.columns[~self.columns["used"]]
        return {str(reason): list(group["column"]) for reason, group in unused.groupby("note", sort=False)}


def run_study(
    study: Study, context: RunContext, tables: Mapping[Path, pd.DataFrame] | None = None
) -> StudyResult:
    """Extract if need be, validate, and fit the final model. Writes nothing but the cache and checkpoints."""
    diagnostics = DiagnosticLog()
    inputs = load_inputs(study, diagnostics, tables)
    subgroups = read_subgroups(study, inputs)
    dataset = build_dataset(study, inputs, diagnostics, context)
    _check_test_ids(study, dataset.columns.predictors)
    analysis = _analyse_dataset(study, inputs, dataset, diagnostics, context)
    # The final model's image preprocessing is fitted without the hold-out too.
    dataset = dataset.refit_on(analysis.ids[analysis.validation.rows])
    predictors = dataset.columns.predictors
    warn_of_weak_evidence(analysis, diagnostics)
    inputs.patient_covariates.check_site_sizes(pd.Index(analysis.ids[analysis.validation.rows]), diagnostics)
    stability = _compute_stability(analysis)

    study = _resolve_study(study, inputs, dataset, analysis, tuple(subgroups))
    summary = build_summary(study, inputs, analysis, stability)
    table = _add_combat_columns(predictors, inputs)
    model = build_model(study, inputs, dataset, analysis, table, summary)
    warn_of_model_storage(model, diagnostics)
    largest_errors = find_largest_errors(analysis.predictions, inputs.target.kind, study.horizon)
    return StudyResult(
        study=study,
        summary=summary,
        model=model,
        analysis=analysis,
        description=describe_study(study.describe, analysis, dataset) if study.describe else None,
        features=pd.concat([pd.DataFrame({"patient_id": table.index}), table.reset_index(drop=True)], axis=1),
        columns=_build_column_table(predictors, dataset.columns.left_out),
        stability=stability,
        facts=build_study_metadata(study, inputs, dataset, analysis, context),
        problems=diagnostics.problems,
        cautions=diagnostics.warnings,
        previews=list(dataset.extracted.previews) if dataset.extracted else [],
        subgroups=compute_subgroup_results(subgroups, analysis, summary["site"]),
        mistakes=largest_errors,
        mistake_previews=_render_error_previews(set(largest_errors["patient_id"]), inputs, dataset),
        n_measured=dataset.extracted.n_measured if dataset.extracted else 0,
    )


def _check_test_ids(study: Study, predictors: pd.DataFrame) -> None:
    if missing := sorted(set(study.validation.test_ids or ()) - set(predictors.index)):
        raise RadloomError(
            f"The test_ids {format_list(missing)} are not among the patients with features and an outcome, "
            f"such as {format_list(predictors.index.unique(), 3)}. Spell them the same, or remove them."
        )


def _analyse_dataset(
    study: Study, inputs: StudyInputs, dataset: Dataset, diagnostics: DiagnosticLog, context: RunContext
) -> Analysis:
    """Build the feature sets, and run the search inside the validation."""
    predictors = dataset.columns.predictors
    feature_sets = build_feature_sets(
        predictors.columns, study.feature_sets, study.data, always=list(inputs.encoded.values)
    )
    if study.describe:
        check_description(study.describe, list(feature_sets), inputs)
    return run_analysis(
        predictors,
        dataset.columns.volumes,
        dataset.labels,
        study.grid,
        study.validation,
        outcome_of=inputs.target.to_outcome,
        sets=feature_sets,
        relearn=(lambda training: dataset.refit_on(training).columns.predictors)
        if dataset.preprocessor
        else None,
        metadata=_build_row_metadata(study, inputs, dataset, diagnostics, context),
        seed=study.seed,
        context=context,
    )


def _compute_stability(analysis: Analysis) -> pd.DataFrame | None:
    """Return each feature's ICC among the training patients, if requested. Raise if no feature is stable."""
    stability = analysis.adjuster.compute_stability(analysis.validation.rows)
    if stability is not None and not stability["stable"].any():
        raise RadloomError(
            f"No feature is stable: the highest ICC is {stability['icc'].max():.2f}. Check that the repeats "
            "are of the same patients, or lower --min-icc (`min_icc` in a study file)."
        )

    return stability


def _resolve_study(
    study: Study, inputs: StudyInputs, dataset: Dataset, analysis: Analysis, subgroups: tuple[str, ...]
) -> Study:
    """Return `study` with the defaults that this run resolved, so that it reproduces the run."""
    # The unfitted settings come first: those fitted on all patients would leak into every fold of a rerun.
    extraction = dataset.preprocessor or dataset.extracted
    settings = extraction.settings if extraction else {}
    protocol = extraction.protocol if extraction else study.protocol
    resolved = {
        "settings": {channel: options.model_dump(mode="json") for channel, options in settings.items()},
        "validation": analysis.validation.config,
        "subgroups": subgroups,
        "robustness": study.robustness and study.robustness.resolved,
        "grid": study.grid.resolve_for_outcome(inputs.target.kind),
        "horizon": getattr(analysis.outcome, "horizon", None),
    }
    return study.model_copy(update=dict(protocol) | resolved | inputs.target.keys)


def _render_error_previews(patients: set[str], inputs: StudyInputs, dataset: Dataset) -> list[Preview]:
    if dataset.extracted is None or isinstance(inputs.data, PatientTable):
        return []
    from radloom.batch.thumbnails import render_previews

    return render_previews(patients, inputs.data, dataset.extracted)


def _build_row_metadata(
    study: Study, inputs: StudyInputs, dataset: Dataset, diagnostics: DiagnosticLog, context: RunContext
) -> RowMetadata:
    patient_covariates = inputs.patient_covariates
    ids = dataset.columns.predictors.index
    repeats = []
    if study.robustness:
        from radloom.study.robustness import load_repeated_features

        repeats = load_repeated_features(study, inputs, dataset, diagnostics, context)
    if patient_covariates.sites is not None and len(
        ids_without_site := ids.unique().difference(patient_covariates.sites.index)
    ):
        diagnostics.add_warning(
            f"With no site, {format_list(ids_without_site)} are grouped as unknown.",
            patients=ids_without_site,
            cause="Has no site.",
        )
    return RowMetadata(
        clinical=list(inputs.encoded.values),
        sites=None if patient_covariates.sites is None else get_patient_sites(patient_covariates.sites, ids),
        combat=patient_covariates.combat,
        covariates=patient_covariates.covariates.reindex(ids).to_numpy(dtype=float),
        stability=study.robustness and study.robustness.resolved,
        repeats=repeats,
        test_ids=patient_covariates.select_latest_patients(ids, study.covariate_config),
    )


def _add_combat_columns(predictors: pd.DataFrame, inputs: StudyInputs) -> pd.DataFrame:
    """Return `predictors` with the site and the covariates that ComBat reads."""
    patient_covariates = inputs.patient_covariates
    if patient_covariates.combat is None or patient_covariates.sites is None:
        return predictors
    combat_columns = patient_covariates.covariates.assign(
        **{str(patient_covariates.sites.name): patient_covariates.sites}
    ).reindex(predictors.index)
    return pd.concat([predictors, combat_columns.drop(columns=predictors.columns, errors="ignore")], axis=1)


def _describe_predictor(is_constant: bool, missing_count: int) -> str:
    if is_constant:
        return "constant, so dropped in every fold"
    return f"{missing_count} missing, filled in each fold" if missing_count else ""


def _build_column_table(predictors: pd.DataFrame, exclusion_reasons: dict[str, str]) -> pd.DataFrame:
    values = predictors.to_numpy()
    is_finite = np.isfinite(values)
    is_constant = np.where(is_finite, values, np.inf).min(axis=0) >= np.where(is_finite, values, -np.inf).max(
        axis=0
    )
    notes = map(_describe_predictor, is_constant, (~is_finite).sum(axis=0), strict=True)
    rows = [(name, True, note) for name, note in zip(predictors.columns, notes, strict=True)]
    rows += [(name, False, reason) for name, reason in exclusion_reasons.items()]
    return pd.DataFrame(rows, columns=["column", "used", "note"])
