"""Scoring new patients with a saved model, and its external validation."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from radloom.core.diagnostics import emit_warning
from radloom.core.errors import RadloomError
from radloom.io.atomic import write_text
from radloom.io.outputs import Outputs
from radloom.io.tables.output import publish_table
from radloom.models.trained.model import Model, load_model
from radloom.runtime.context import RunContext
from radloom.runtime.events import Progress, no_progress
from radloom.services.paths import get_sibling_path
from radloom.services.table_sources import register_data, register_table
from radloom.study.prediction.external_validation import Evaluation, EvaluationError, evaluate_model
from radloom.study.prediction.scoring import PredictionInput
from radloom.study.results.directory import plan_evaluation_outputs


@dataclass(frozen=True, eq=False)
class Predictions:
    """The `scores` and `problems` of a prediction, and its `evaluation` and `report` if it had outcomes."""

    scores: pd.DataFrame
    problems: pd.DataFrame
    evaluation: Evaluation | None = None
    report: Path | None = None


def predict(
    model: str | Path | Model,
    data: str | Path | pd.DataFrame,
    *,
    id: str | None = None,
    clinical: str | Path | pd.DataFrame | None = None,
    site: str | None = None,
    horizons: Sequence[float] = (),
    allow_outside: bool = False,
    trust: Sequence[str] = (),
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> pd.DataFrame:
    """Score new patients with a trained model. Each patient who fails raises a `RadloomWarning`.

    Parameters
    ----------
    model
        A trained model, or its file.
    data
        A cohort file, or a feature table.
    id
        The patient id column.
    clinical
        A table with the model's clinical variables.
    site
        The column that names the hospital or scanner.
    horizons
        Times at which to predict survival probability. An evaluation uses the first.
    allow_outside
        Score data outside the training range, and patients who lack most inputs.
    trust
        Columns to accept as they are, such as a lesion's `site`, which differs within a patient.
    jobs
        The maximum number of worker processes. By default, as many as cores and memory allow.
    progress
        Called with a stage's label, its finished item count and its total.

    Returns
    -------
    pd.DataFrame
        A row of scores for each patient.
    """
    prediction_input = _read_prediction_input(
        model,
        data,
        clinical,
        id_column=id,
        site=site,
        allow_outside=allow_outside,
        trust=trust,
        context=RunContext.from_keywords(jobs, progress),
    )
    result = prediction_input.score(horizons)
    for problem in result.problems.query("severity == 'failed'").itertuples():
        emit_warning("patient_not_scored", f"{problem.patient_id}: {problem.cause}")
    return result.scores


def _read_prediction_input(
    model: str | Path | Model,
    data: str | Path | pd.DataFrame,
    clinical: str | Path | pd.DataFrame | None,
    outcomes: str | Path | pd.DataFrame | None = None,
    **options: Any,
) -> PredictionInput:
    tables: dict[Path, pd.DataFrame] = {}
    path = register_data(data, tables)
    clinical_path = register_table(clinical, "clinical variables", data, tables)
    outcome_path = register_table(outcomes, "outcomes", data, tables)
    loaded = model if isinstance(model, Model) else load_model(model)
    return PredictionInput(
        loaded, path, tables=tables, clinical=clinical_path, outcomes=outcome_path, **options
    )


def evaluate(
    model: str | Path | Model,
    data: str | Path | pd.DataFrame,
    outcomes: str | Path | pd.DataFrame | None = None,
    report: str | Path | None = None,
    *,
    target: str | None = None,
    positive: str | int | None = None,
    time: str | None = None,
    outcome_scale: float | None = None,
    trust: Sequence[str] = (),
    id: str | None = None,
    clinical: str | Path | pd.DataFrame | None = None,
    site: str | None = None,
    horizons: Sequence[float] = (),
    allow_outside: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """Validate a trained model externally, on new patients with known outcomes.

    Parameters
    ----------
    model
        A trained model, or its file.
    data
        A cohort file, or a feature table.
    outcomes
        A table that holds the outcome, joined by exact patient id. By default, the data hold it.
    report
        The HTML report to write. Its summary goes beside it, as JSON.
    target
        The outcome column. By default, that of training.
    positive
        The positive class, unless it is 1, yes or true.
    time
        The column of times to event or censoring.
    outcome_scale
        Multiplies the follow-up times, or a continuous outcome, to give the unit of training.
    trust
        Columns to accept as they are, such as a lesion's `site`, which differs within a patient.
    id
        The patient id column.
    clinical
        A table with the model's clinical variables.
    site
        The column that names the hospital or scanner.
    horizons
        Times at which to predict survival probability. An evaluation uses the first.
    allow_outside
        Score data outside the training range, and patients who lack most inputs.
    seed
        The random seed.
    overwrite
        Replace files that were edited, or that this call did not write.
    jobs
        The maximum number of worker processes. By default, as many as cores and memory allow.
    progress
        Called with a stage's label, its finished item count and its total.

    Returns
    -------
    Evaluation
        The performance estimates and the scores.
    """
    if report is not None:
        report = Path(report)
        inputs = [Path(path) for path in (model, data, outcomes, clinical) if isinstance(path, str | Path)]
        outputs = plan_evaluation_outputs(report, inputs, overwrite)
    outcome_table = data if outcomes is None else outcomes
    prediction_input = _read_prediction_input(
        model,
        data,
        clinical,
        outcomes=outcome_table,
        id_column=id,
        site=site,
        allow_outside=allow_outside,
        trust=trust,
        context=RunContext.from_keywords(jobs, progress),
    )
    target_options = {
        "target": target,
        "positive": None if positive is None else str(positive),
        "time": time,
        "trust": trust,
    }
    evaluation = evaluate_model(prediction_input, target_options, horizons, seed, outcome_scale)
    if report is not None:
        from radloom.report.pages.external_validation import render_evaluation

        with outputs.stage() as staging_directory:
            render_evaluation(evaluation, prediction_input.path.name).write(staging_directory / report.name)
            write_text(
                staging_directory / outputs.names[0],
                json.dumps(evaluation.summary, indent=2, allow_nan=False) + "\n",
            )
    return evaluation


def write_predictions(
    model: str | Path,
    data: str | Path,
    output: str | Path | None = None,
    *,
    outcomes: str | Path | None = None,
    report: str | Path | None = None,
    target: str | None = None,
    positive: str | int | None = None,
    time: str | None = None,
    outcome_scale: float | None = None,
    trust: Sequence[str] = (),
    id: str | None = None,
    clinical: str | Path | None = None,
    site: str | None = None,
    horizons: Sequence[float] = (),
    allow_outside: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Predictions:
    """Write new patients' scores and, given their outcomes, an external validation report.

    Parameters
    ----------
    model
        A model file.
    data
        A cohort file, or a feature table.
    output
        The table of scores. None writes no table.
    outcomes
        A table of outcomes on which to evaluate the model.
    report
        The HTML report. By default, `output` with the suffix .html, or else evaluation.html.
    target
        The outcome column. By default, that of training.
    positive
        The positive class, unless it is 1, yes or true.
    time
        The column of times to event or censoring.
    outcome_scale
        Multiplies the follow-up times, or a continuous outcome, to give the unit of training.
    trust
        Columns to accept as they are, such as a lesion's `site`, which differs within a patient.
    id
        The patient id column.
    clinical
        A table with the model's clinical variables.
    site
        The column that names the hospital or scanner.
    horizons
        Times at which to predict survival probability. An evaluation uses the first.
    allow_outside
        Score data outside the training range, and patients who lack most inputs.
    seed
        The random seed.
    overwrite
        Replace files that were edited, or that this call did not write.
    jobs
        The maximum number of worker processes. By default, as many as cores and memory allow.
    progress
        Called with a stage's label, its finished item count and its total.

    Returns
    -------
    Predictions
        The scores and problems, and the evaluation if `outcomes` was given.
    """
    inputs = [Path(path) for path in (model, data, clinical, outcomes) if path is not None]
    outputs = None if output is None else Outputs.from_paths([Path(output)], "predict", inputs, overwrite)
    if output and report and Path(output).resolve() == Path(report).resolve():
        raise RadloomError(f"The scores and the report cannot both be {output}. Give each its own name.")
    if outcomes is None:
        if report or target or positive or time or outcome_scale is not None:
            raise RadloomError("That option goes with --outcomes. Name the table that holds them.")
        prediction_input = _read_prediction_input(
            model,
            data,
            clinical,
            id_column=id,
            site=site,
            allow_outside=allow_outside,
            trust=trust,
            context=RunContext.from_keywords(jobs, progress),
        )
        result = prediction_input.score(horizons)
        if outputs:
            publish_table(result.scores, outputs)
        return Predictions(result.scores, result.problems)

    default_report = get_sibling_path(Path(output), ".html") if output else "evaluation.html"
    report = Path(report or default_report)
    try:
        evaluation = evaluate(
            model,
            data,
            outcomes,
            report,
            target=target,
            positive=positive,
            time=time,
            outcome_scale=outcome_scale,
            trust=trust,
            id=id,
            clinical=clinical,
            site=site,
            horizons=horizons,
            allow_outside=allow_outside,
            seed=seed,
            overwrite=overwrite,
            jobs=jobs,
            progress=progress,
        )
    except EvaluationError as error:
        if outputs:
            publish_table(error.scores, outputs)
            # An empty commit removes an earlier report, which would pass for that of these scores.
            with plan_evaluation_outputs(report, inputs, overwrite).stage():
                pass
        raise
    if outputs:
        publish_table(evaluation.scores, outputs)
    return Predictions(evaluation.scores, evaluation.problems, evaluation, report)
