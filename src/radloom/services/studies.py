"""Creating and running a study, from a study file or a feature table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from radloom.io.atomic import write_text
from radloom.io.outputs import Outputs
from radloom.io.tables.files import read_table
from radloom.runtime.context import RunContext
from radloom.runtime.events import Progress, no_progress, say_nothing
from radloom.services.table_sources import register_data, register_table
from radloom.study.config import Study, read_study
from radloom.study.recipes import render_recipe
from radloom.study.results.directory import (
    CHECKPOINTS,
    RESULT_FILES,
    plan_report_outputs,
    write_results,
)
from radloom.study.runner import StudyResult, run_study
from radloom.tabular.layouts import to_wide_layout
from radloom.tabular.patient_table import as_cells, join_clinical_table

_STUDY_ORIGIN = "study"


def run(
    study: str | Path | Study,
    output: str | Path | None = None,
    *,
    seed: int | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
    announce: Callable[[str], None] = say_nothing,
) -> StudyResult:
    """Run a study: feature extraction, validation, final model and report.

    Parameters
    ----------
    study
        A study file, or a parsed study.
    output
        The output directory, from which an interrupted run resumes. None writes no files.
    seed
        Replaces the study's random seed.
    overwrite
        Replace files that were edited, or that this call did not write.
    jobs
        The maximum number of worker processes. By default, as many as cores and memory allow.
    progress
        Called with a stage's label, its finished item count and its total.
    announce
        Called with each message, such as the size and expected duration of a search.

    Returns
    -------
    StudyResult
        The performance estimates, the predictions and the final model.
    """
    study_file = None if isinstance(study, Study) else Path(study)
    study = study if isinstance(study, Study) else read_study(study)
    if seed is not None:
        study = Study.parse(dict(study) | {"seed": seed}, "The study")
    # A result directory's own study file is read and then written again. Any other is an input.
    if output is not None and Outputs(Path(output), ["study.yaml"], _STUDY_ORIGIN).can_write():
        study_file = None
    return _run_and_write(
        study, output, overwrite, RunContext.from_keywords(jobs, progress, announce), study_file=study_file
    )


def _run_and_write(
    study: Study,
    output: str | Path | None,
    overwrite: bool,
    context: RunContext,
    tables: Mapping[Path, pd.DataFrame] | None = None,
    study_file: Path | None = None,
) -> StudyResult:
    if output is None:
        return run_study(study, context, tables)
    from radloom.report.pages.study import render_report

    inputs = [*study.inputs, *study.repeats, study_file]
    outputs = plan_report_outputs(Path(output), RESULT_FILES, _STUDY_ORIGIN, inputs, overwrite)
    result = run_study(study, replace(context, checkpoint_directory=Path(output) / CHECKPOINTS), tables)
    write_results(result, render_report(result).write, outputs)
    return result


def model(
    table: str | Path | pd.DataFrame,
    target: str,
    output: str | Path | None = None,
    *,
    outcomes: str | Path | pd.DataFrame | None = None,
    positive: str | int | None = None,
    time: str | None = None,
    horizon: float | None = None,
    kind: str | None = None,
    id: str | None = None,
    features: Sequence[str] = (),
    ignore: Sequence[str] = (),
    clinical: Sequence[str] | pd.DataFrame = (),
    categorical: Sequence[str] = (),
    site: str | None = None,
    combat: bool | dict[str, Any] = False,
    robustness: dict[str, Any] | None = None,
    subgroups: Sequence[str] | None = None,
    trust: Sequence[str] = (),
    volume: Sequence[str] = (),
    feature_sets: dict[str, Any] | None = None,
    grid: str | Path | dict[str, Any] = "default",
    validation: dict[str, Any] | None = None,
    seed: int = 0,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
    announce: Callable[[str], None] = say_nothing,
) -> StudyResult:
    """Develop and validate a model from a feature table. The keywords are the keys of a study file.

    Parameters
    ----------
    table
        A feature table. A patient id may repeat.
    target
        The outcome column. With `time`, the event indicator.
    output
        The output directory. None writes no files.
    outcomes
        A table that holds the outcome, joined by exact patient id. By default, the data hold it.
    positive
        The positive class, unless it is 1, yes or true.
    time
        The column of times to event or censoring.
    horizon
        The time at which survival is evaluated. By default, about the median event time.
    kind
        "binary", "multiclass", "continuous" or "survival". By default, inferred from the outcome.
    id
        The patient id column.
    features
        Patterns of the columns to use. By default, all.
    ignore
        Patterns of the columns to exclude.
    clinical
        Columns of the table that holds the target, or a DataFrame of patient ids and clinical variables.
    categorical
        Clinical columns whose numbers are categories.
    site
        The column that names the hospital or scanner.
    combat
        Harmonise the sites with ComBat inside each fold. A dict gives `covariates` and `reference`.
    robustness
        Settings for selecting reproducible features, such as `repeats` and `min_icc`.
    subgroups
        Columns for subgroup analysis. By default, the clinical variables and the site.
    trust
        Columns to accept despite suspected target leakage, a missing-value code, or variation within a
        patient.
    volume
        The columns of the volume-only baseline.
    feature_sets
        The `channels` and `filters` whose combinations are compared.
    grid
        The pipelines to search: "default", "sparse", "exhaustive", a YAML file or its contents.
    validation
        Validation settings, such as `method`, `repeats` and `permutations`.
    seed
        The random seed.
    overwrite
        Replace files that were edited, or that this call did not write.
    jobs
        The maximum number of worker processes. By default, as many as cores and memory allow.
    progress
        Called with a stage's label, its finished item count and its total.
    announce
        Called with each message, such as the size and expected duration of a search.

    Returns
    -------
    StudyResult
        The performance estimates, the predictions and the final model.
    """
    tables: dict[Path, pd.DataFrame] = {}
    path = register_data(table, tables)
    outcome_path = register_table(outcomes, "outcomes", table, tables)
    if isinstance(clinical, pd.DataFrame):
        target_table_path = outcome_path or path
        cells = tables[target_table_path] if target_table_path in tables else read_table(target_table_path)
        cells = to_wide_layout(cells, target_table_path, id)
        tables[target_table_path], clinical = join_clinical_table(
            cells, target_table_path, as_cells(clinical), id, trust
        )
    options = {
        "data": path,
        "outcomes": outcome_path,
        "target": target,
        "positive": None if positive is None else str(positive),
        "time": time,
        "horizon": horizon,
        "kind": kind,
        "id": id,
        "features": features,
        "ignore": ignore,
        "clinical": clinical,
        "categorical": categorical,
        "site": site,
        "combat": combat,
        "robustness": robustness,
        "subgroups": subgroups,
        "trust": trust,
        "volume": volume,
        "feature_sets": feature_sets or {},
        "grid": grid,
        "validation": validation or {},
        "seed": seed,
    }
    return _run_and_write(
        Study.resolve(options, Path(), "The study"),
        output,
        overwrite,
        RunContext.from_keywords(jobs, progress, announce),
        tables,
    )


def init(
    recipe: str,
    data: str | Path,
    target: str,
    output: str | Path = "study.yaml",
    *,
    outcomes: str | Path | None = None,
    positive: str | int | None = None,
    time: str | None = None,
    horizon: float | None = None,
    kind: str | None = None,
    id: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a commented study file for a cohort or a feature table.

    Parameters
    ----------
    recipe
        "basic", "survival", "sequences", "fusion" or "slices".
    data
        A cohort file, or a feature table.
    target
        The outcome column. With `time`, the event indicator.
    output
        The study file to write.
    outcomes
        A table that holds the outcome, joined by exact patient id. By default, the data hold it.
    positive
        The positive class, unless it is 1, yes or true.
    time
        The column of times to event or censoring.
    horizon
        The time at which survival is evaluated. By default, about the median event time.
    kind
        "binary", "multiclass", "continuous" or "survival". By default, inferred from the outcome.
    id
        The patient id column.
    overwrite
        Replace files that were edited, or that this call did not write.

    Returns
    -------
    Path
        The study file.
    """
    options = {
        "data": data,
        "outcomes": outcomes,
        "target": target,
        "positive": None if positive is None else str(positive),
        "time": time,
        "horizon": horizon,
        "kind": kind,
        "id": id,
    }
    study = Study.parse(options, "The study")
    path = Path(output)
    outputs = Outputs.from_paths([path], "init", study.inputs, overwrite)
    text = render_recipe(recipe, study, path.parent)
    with outputs.stage() as staging_directory:
        write_text(staging_directory / path.name, text)
    return path
