"""External validation: how a frozen model does on a new cohort whose outcomes are known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from radloom import __version__
from radloom.core.errors import RadloomError, format_list
from radloom.core.repr_html import render_notebook_html
from radloom.io.problems import DiagnosticLog
from radloom.models.evaluation import tables as summaries
from radloom.models.evaluation.baselines import (
    BaselineComparison,
    SiteResults,
    summarise_estimate,
    validate_site_baseline,
)
from radloom.models.evaluation.performance import PerformanceReport, build_performance_report
from radloom.models.outcomes import FoldPredictions, MulticlassCalibrator, Outcome, SurvivalOutcome
from radloom.models.outcomes.survival import MIN_HORIZON_PATIENT_COUNT
from radloom.models.trained.model import Model
from radloom.models.validation.config import ValidationConfig
from radloom.models.validation.results import HeldOutResult
from radloom.models.validation.within_site import get_case_sites
from radloom.study.prediction.outcome_coding import (
    check_class_order,
    check_direction,
    check_outcome_scale,
    convert_to_training_unit,
    infer_positive,
)
from radloom.study.prediction.scoring import PredictionInput, PredictionResult
from radloom.study.results.summary import format_metric, to_json_value
from radloom.study.results.warnings import warn_of_small_test_set
from radloom.tabular.covariates import get_patient_sites, read_sites
from radloom.tabular.duplicate_rows import exclude_duplicate_rows
from radloom.tabular.id_collisions import check_lesion_ids
from radloom.tabular.missing_outcomes import check_missing_outcomes
from radloom.tabular.patient_table import PatientTable, merge_patient_rows, warn_of_unmatched_ids
from radloom.tabular.targets import Target, TargetConfig, group_spellings, read_target


class EvaluationError(RadloomError):
    """The patients were scored, but the model cannot be evaluated on them. `scores` is as from `predict`."""

    scores: pd.DataFrame


@dataclass(frozen=True, repr=False)
class Evaluation:
    summary: dict[str, Any]
    scores: pd.DataFrame
    """As `predict` gives them, for all the patients."""
    predictions: pd.DataFrame
    """The outcome beside the score, for those who have both."""
    by_site: pd.DataFrame | None
    problems: pd.DataFrame
    cautions: list[str]
    performance: PerformanceReport
    model: Model

    def __repr__(self) -> str:
        return f"<Evaluation: {self.sentence}>"

    def _repr_html_(self) -> str:
        tables = {"by_site": self.by_site, "predictions": self.predictions}
        return render_notebook_html(self.sentence, tables, self.cautions)

    @property
    def sentence(self) -> str:
        summary = self.summary
        return (
            f"On these {summary['n_patients']} patients, the frozen model predicts {format_metric(summary)}."
        )


def evaluate_model(
    prediction_input: PredictionInput,
    keys: dict[str, Any],
    horizons: Sequence[float] = (),
    seed: int = 0,
    outcome_scale: float | None = None,
) -> Evaluation:
    """Nothing is refitted. `keys` are a study's `target`, `time`, `positive` and `trust`, or None."""
    card = prediction_input.model.card
    patient_table = prediction_input.outcomes
    assert patient_table is not None
    check_lesion_ids(prediction_input.patients, prediction_input.path)
    sites = (
        read_sites(prediction_input.patient_tables, prediction_input.site) if prediction_input.site else None
    )
    target = _read_external_target(prediction_input, patient_table, keys, horizons)
    target = convert_to_training_unit(target, card, outcome_scale, prediction_input.diagnostics)
    labels = target.values
    if patient_table is not prediction_input.features:
        labels = merge_patient_rows(labels, patient_table.path).dropna()
        if not labels.empty:
            warn_of_unmatched_ids(
                prediction_input.patients, labels.index, patient_table.path, prediction_input.diagnostics
            )

    prediction = prediction_input.score(horizons)
    if patient_table is not prediction_input.features:
        labels = labels.reindex(prediction.ids)
    name = f"The target {target.column!r} of {patient_table.path}"
    try:
        check_missing_outcomes(target, patient_table, prediction_input.patients)
        rows, training_count = _select_rows(prediction_input, prediction, labels)
        if prediction.features is not None and not prediction.features.empty:
            # Copies would narrow the confidence interval.
            features = prediction.features.iloc[rows]
            rows = rows[
                exclude_duplicate_rows(features, labels.iloc[rows].to_numpy(), prediction_input.diagnostics)
            ]
        outcome = _build_outcome(target, labels.iloc[rows], name)
        if outcome_scale is None:
            check_outcome_scale(
                card, labels.iloc[rows], card.decision.score(prediction.raw[rows]), patient_table.path
            )
        if isinstance(outcome, SurvivalOutcome):
            outcome = _check_horizon(outcome, name, prediction_input.diagnostics, is_requested=bool(horizons))
        cases = outcome.to_case_level()
        raw = outcome.pool_rows(prediction.raw[rows])
        fold_predictions = FoldPredictions(np.arange(len(raw)), raw, card.decision)
        held_out = HeldOutResult(
            ValidationConfig(method="holdout"), cases, cases.test_estimate(raw), [fold_predictions], None
        )
        if target.positive is not None and keys["positive"] is None:
            check_direction(card, held_out.estimate, target.positive, name)
        if target.kind == "multiclass" and target.column not in keys["trust"]:
            check_class_order(card, cases.y, card.decision.score(raw), target, name)
    except RadloomError as original_error:
        error = EvaluationError(str(original_error))
        error.scores = prediction.scores
        raise error from None
    diagnostics = prediction_input.diagnostics
    warn_of_small_test_set(cases, "The cohort", diagnostics)

    ids = prediction.ids[rows]
    performance = build_performance_report(held_out, None)
    by_site = (
        None
        if sites is None
        else _evaluate_sites(held_out, outcome, get_patient_sites(sites, ids), seed, diagnostics)
    )
    summary: dict[str, Any] = {"metric": outcome.metric} | summarise_estimate(held_out.estimate)
    summary |= {"validation": "external", **target.keys, "site": prediction_input.site}
    summary |= {
        "n_patients": ids.nunique(),
        "n_rows": len(rows),
        "n_outside": None if prediction.outside is None else ids[prediction.outside[rows]].nunique(),
        "n_trained_on": training_count,
        "n_positive": None if target.positive is None else outcome.counts[0],
        "metrics": summaries.build_metrics_table(held_out)["value"].to_dict(),
        "expected": {key: card.summary.get(key) for key in ("estimate", "low", "high", "validation")},
        "sites": by_site and by_site.to_summary(),
        "radloom": __version__,
    }
    patient_ids = ids.to_numpy(dtype=str)
    predictions = summaries.build_prediction_table(
        np.unique(patient_ids) if outcome.by_patient else patient_ids, held_out
    )
    return Evaluation(
        summary=to_json_value(summary | performance.to_summary()),
        scores=prediction.scores,
        predictions=predictions.drop(columns="score_sd"),
        by_site=by_site.table if by_site else None,
        problems=diagnostics.problems,
        cautions=diagnostics.warnings,
        performance=performance,
        model=prediction_input.model,
    )


def _read_external_target(
    prediction_input: PredictionInput,
    patient_table: PatientTable,
    keys: dict[str, Any],
    horizons: Sequence[float],
) -> Target:
    card = prediction_input.model.card
    options: dict[str, Any] = {"target": card.target, "time": card.time, "kind": card.outcome}
    options |= {key: value for key, value in keys.items() if value is not None}
    options |= {"horizon": horizons[0] if horizons and card.time else card.horizon}
    config = TargetConfig.parse(options, "The outcome")
    if config.positive is None:
        column = patient_table.get_column(config.target, "the target")
        labels = group_spellings(patient_table.table[column]).keys()
        positive = infer_positive(card, labels, column, f"{patient_table.path}: the target {column!r}")
        config = config.model_copy(update={"positive": positive})
    classes = card.decision.classes if isinstance(card.decision, MulticlassCalibrator) else ()
    return read_target(patient_table, config, prediction_input.diagnostics, classes)


def _select_rows(
    prediction_input: PredictionInput, prediction: PredictionResult, labels: pd.DataFrame
) -> tuple[np.ndarray, int | None]:
    """Return the rows to evaluate, and how many training patients were left out, if the model can tell."""
    is_selected = prediction.has_score & labels.notna().all(axis=1).to_numpy()
    if prediction.trained_on is None:
        return np.flatnonzero(is_selected), None
    is_training = is_selected & prediction.ids.isin(prediction.ids[prediction.trained_on])
    training_ids = prediction.ids[is_training].unique()
    is_selected &= ~is_training
    if len(training_ids) and not is_selected.any():
        raise RadloomError(
            f"Every patient of {prediction_input.path} with an outcome has the features of a training "
            "patient, so this is "
            "no external validation. Give new patients, or read the study's own estimate in its report."
        )
    if len(training_ids):
        prediction_input.diagnostics.add_warning(
            "Left out of the evaluation, with the features of a training patient: "
            f"{format_list(training_ids)}.",
            patients=training_ids,
            cause="Has the features of a training patient.",
        )
    return np.flatnonzero(is_selected), len(training_ids)


def _build_outcome(target: Target, labels: pd.DataFrame, name: str) -> Outcome:
    if labels.empty:
        raise RadloomError(f"{name} is known for no patient with a score. Fill it in.")
    outcome = target.to_outcome(labels.to_numpy(), labels.index.to_numpy(dtype=str))
    if not outcome.to_case_level().site_weight or labels.index.nunique() < 4:
        raise RadloomError(
            f"{name} has {outcome.describe_counts()} with a score. A model is evaluated on at least 4 "
            "patients whose outcomes can be told apart. Add patients, or leave out --outcomes."
        )
    return outcome


def _check_horizon(
    outcome: SurvivalOutcome, name: str, diagnostics: DiagnosticLog, *, is_requested: bool
) -> SurvivalOutcome:
    """Return the outcome with a horizon that these patients support."""
    if not is_requested and min(outcome.horizon_counts) < MIN_HORIZON_PATIENT_COUNT:
        model_horizon = outcome.horizon
        outcome = SurvivalOutcome.from_labels(outcome.y, outcome.patients)
        diagnostics.add_warning(
            f"Too few of these patients lie on one side of the model's horizon of {model_horizon:g}, "
            f"so it is evaluated at their median time to an event, {outcome.horizon:g}."
        )
    outcome.check_horizon(name)
    return outcome


def _evaluate_sites(
    held_out: HeldOutResult, outcome: Outcome, sites: np.ndarray, seed: int, diagnostics: DiagnosticLog
) -> SiteResults | None:
    if len(np.unique(sites)) < 2:
        return None
    validation_config = ValidationConfig(method="nested")
    site_baseline = None
    try:
        outcome.check_size(validation_config.folds, "The cohort")
        site_baseline = BaselineComparison(
            validate_site_baseline(outcome, sites, validation_config, None, seed).estimate, None
        )
    except RadloomError:
        diagnostics.add_warning(
            f"{outcome.describe_counts()} are too few to cross-validate a baseline of the site alone."
        )
    return SiteResults.from_result(held_out, get_case_sites(outcome, sites), site_baseline)
