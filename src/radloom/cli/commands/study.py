"""Commands that make and use models."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from radloom.cli.console import (
    SOME_FAILED,
    Jobs,
    OutputDirectory,
    Scheduler,
    Seed,
    activate_run_context,
    print_message,
    print_table,
)
from radloom.cli.options import Overwrite
from radloom.core.errors import RadloomError, format_list

if TYPE_CHECKING:
    import pandas as pd

    from radloom.study.runner import StudyResult

_MAX_PRINTED_FAILURES = 10

Data = Annotated[Path, typer.Argument(metavar="COHORT_OR_TABLE", help="A cohort, or a table of features.")]
Target = Annotated[str, typer.Option(metavar="COL", help="The outcome column. With --time, the event.")]
Time = Annotated[str | None, typer.Option(metavar="COL", help="The time to event or censoring.")]
Horizon = Annotated[
    float | None,
    typer.Option(
        metavar="TIME", help="Time at which survival is evaluated. [default: about the events' median time]"
    ),
]
Kind = Annotated[
    str | None,
    typer.Option(
        "--kind", metavar="KIND", help="binary, multiclass, continuous or survival. [default: from the data]"
    ),
]
Positive = Annotated[
    str | None,
    typer.Option(metavar="VALUE", help="The target's positive value, unless it is 1, yes or true."),
]
Id = Annotated[str | None, typer.Option("--id", metavar="COL", help="The patient id column.")]
Outcomes = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A table with the target, joined by exact patient id.")
]
Site = Annotated[
    str | None, typer.Option(metavar="COL", help="The column that names the hospital or scanner.")
]


def model(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="A table of features. An id may repeat.")],
    target: Target,
    output: OutputDirectory,
    positive: Positive = None,
    time: Time = None,
    horizon: Horizon = None,
    kind: Kind = None,
    id_column: Id = None,
    outcomes: Outcomes = None,
    features: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Use only matching columns. May be repeated.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Exclude matching columns. May be repeated.")
    ] = None,
    clinical: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Add this clinical variable from the outcome's table."),
    ] = None,
    categorical: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="This clinical column's numbers are categories.")
    ] = None,
    site: Site = None,
    combat: Annotated[
        bool, typer.Option("--combat", help="Harmonise the sites with ComBat, inside each fold.")
    ] = False,
    covariates: Annotated[
        list[str] | None,
        typer.Option("--covariate", metavar="COL", help="ComBat preserves this column's effect."),
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option("--reference-site", metavar="NAME", help="ComBat's reference site."),
    ] = None,
    retests: Annotated[
        list[Path] | None,
        typer.Option(
            "--retest", metavar="FILE", help="Inter-observer or test-retest table: keep stable features."
        ),
    ] = None,
    min_icc: Annotated[
        float | None, typer.Option(help="Minimum ICC of a stable feature. [default: 0.75]")
    ] = None,
    subgroups: Annotated[
        list[str] | None,
        typer.Option(
            "--subgroup",
            metavar="COL",
            help="Subgroup analysis by this column. [default: clinical ones, site]",
        ),
    ] = None,
    trust: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL",
            help="Accept this column despite target leakage, a 999, or variation within a patient.",
        ),
    ] = None,
    volume: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="The column for the volume-only baseline.")
    ] = None,
    grid: Annotated[
        str, typer.Option(metavar="G", help="default, sparse, exhaustive, or a YAML file of pipelines.")
    ] = "default",
    channels: Annotated[
        list[str] | None,
        typer.Option(
            "--channel", metavar="NAME", help="Compare every combination of these. May be repeated."
        ),
    ] = None,
    filters: Annotated[
        list[str] | None,
        typer.Option(
            "--filter", metavar="NAME", help="Compare these, such as original+wavelet. May be repeated."
        ),
    ] = None,
    validation: Annotated[
        str | None,
        typer.Option(
            metavar="METHOD",
            help="nested, bbc, 632+, holdout or sites. [default: nested; bbc for a large grid]",
        ),
    ] = None,
    repeats: Annotated[
        int | None, typer.Option(min=1, help="Number of validation repeats, on new splits.")
    ] = None,
    test_ids: Annotated[
        list[str] | None,
        typer.Option("--test-id", metavar="ID", help="Hold this patient out. May be repeated."),
    ] = None,
    date: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Hold out the latest fifth of the patients by this column."),
    ] = None,
    test_from: Annotated[
        str | None, typer.Option(metavar="DATE", help="With --date, hold out the patients from this date on.")
    ] = None,
    permutations: Annotated[
        int | None,
        typer.Option(
            min=0,
            help="Number of permutations of the outcome. [default: 0; 99 for survival with up to 100 "
            "candidates and no hold-out]",
        ),
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Develop and validate a model from a feature table."""
    from radloom.services import studies

    robustness: dict[str, Any] = {"repeats": retests} if retests else {}
    if min_icc is not None:
        robustness["min_icc"] = min_icc
    use_combat = combat or covariates or reference
    with activate_run_context(jobs):
        result = studies.model(
            table,
            target,
            output,
            outcomes=outcomes,
            positive=positive,
            time=time,
            horizon=horizon,
            kind=kind,
            id=id_column,
            features=features or (),
            ignore=ignore or (),
            clinical=clinical or (),
            categorical=categorical or (),
            site=site,
            combat={"covariates": covariates, "reference": reference} if use_combat else False,
            robustness=robustness or None,
            subgroups=subgroups or None,
            trust=trust or (),
            volume=volume or (),
            feature_sets={"channels": channels, "filters": filters},
            grid=grid,
            validation={
                "method": validation,
                "repeats": repeats,
                "test_ids": test_ids,
                "date": date,
                "test_from": test_from,
                "permutations": permutations,
            },
            seed=seed,
            overwrite=overwrite,
        )
    print_study_result(result, output)


def init(
    recipe: Annotated[
        str,
        typer.Argument(
            metavar="RECIPE", help="The kind of study: basic, survival, sequences, fusion or slices."
        ),
    ],
    data: Data,
    target: Target,
    outcomes: Outcomes = None,
    positive: Positive = None,
    time: Time = None,
    horizon: Horizon = None,
    kind: Kind = None,
    id_column: Id = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The study file.")] = Path(
        "study.yaml"
    ),
    overwrite: Overwrite = False,
) -> None:
    """Write a commented study file, filled in from the cohort."""
    from radloom.services import studies

    studies.init(
        recipe,
        data,
        target,
        output,
        outcomes=outcomes,
        positive=positive,
        time=time,
        horizon=horizon,
        kind=kind,
        id=id_column,
        overwrite=overwrite,
    )
    print_message(f"Wrote {output}. Read it, then: radloom run {output} -o results")


def run(
    study: Annotated[Path, typer.Argument(metavar="STUDY", help="A study file, as `radloom init` writes.")],
    output: OutputDirectory,
    seed: Annotated[int | None, typer.Option(min=0, help="Use this seed, not the study's.")] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Run a study: features, validation, model and report."""
    from radloom.services import studies

    with activate_run_context(jobs):
        result = studies.run(
            study,
            output,
            seed=seed,
            overwrite=overwrite,
        )
    print_study_result(result, output)


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model.radloom file.")],
    data: Data,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="The scores. [default: print them]")
    ] = None,
    id_column: Id = None,
    clinical: Annotated[
        Path | None,
        typer.Option("--clinical-table", metavar="FILE", help="A table with the model's clinical variables."),
    ] = None,
    horizons: Annotated[
        list[float] | None,
        typer.Option(
            "--horizon",
            metavar="TIME",
            help="Give the probability of survival to this time. May be repeated; --outcomes evaluates "
            "the first.",
        ),
    ] = None,
    site: Site = None,
    outcomes: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Validate the model on these outcomes, and write a report."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="That report. [default: as the scores, with .html]")
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="COL", help="The outcome's column. [default: as in training]")
    ] = None,
    positive: Annotated[
        str | None,
        typer.Option(metavar="VALUE", help="The outcome's positive value, if it is coded unlike training's."),
    ] = None,
    time: Time = None,
    outcome_scale: Annotated[
        float | None,
        typer.Option(
            metavar="FACTOR", help="Multiply the times or a continuous outcome by this, to the model's unit."
        ),
    ] = None,
    trust: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL", help="Take this column as it is: a 999, class codes, or a lesion's site."
        ),
    ] = None,
    allow_outside: Annotated[
        bool,
        typer.Option(
            "--allow-outside", help="Score data that lie outside the training range, or lack most inputs."
        ),
    ] = False,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Score new patients with a saved model, and validate it if their outcomes are known."""
    from radloom.services.descriptions import describe_evaluation
    from radloom.services.prediction import EvaluationError, write_predictions

    try:
        with activate_run_context(jobs):
            result = write_predictions(
                model,
                data,
                output,
                outcomes=outcomes,
                report=report,
                target=target,
                positive=positive,
                time=time,
                outcome_scale=outcome_scale,
                trust=trust or (),
                id=id_column,
                clinical=clinical,
                site=site,
                horizons=horizons or (),
                allow_outside=allow_outside,
                seed=seed,
                overwrite=overwrite,
            )
    except EvaluationError as error:
        if output is None:
            print_table(error.scores)
        raise RadloomError(f"{error} The scores were written, but no report.") from None
    if output is None:
        print_table(result.scores)
    if result.evaluation:
        # Without `output`, standard output holds the scores.
        print_line = print if output else print_message
        for line in [*describe_evaluation(result.evaluation), f"Report: {result.report}"]:
            print_line(line)
    _exit_if_any_failed(result.problems)


def print_study_result(result: StudyResult, output_directory: Path) -> None:
    from radloom.services.descriptions import describe_study

    used = result.columns["column"][result.columns["used"]]
    print_message(f"Used {len(used):,} columns: {format_list(used, 3)}.")
    for reason, names in result.left_out.items():
        print_message(f"Left out ({reason}): {format_list(names)}.")
    for line in describe_study(result):
        print(line)
    if not result.summary["baseline"]:
        print_message("No column is named like a volume, so there is no baseline. Name one with --volume.")
    print(f"Report: {output_directory / 'report.html'}")
    _exit_if_any_failed(result.problems)


def _exit_if_any_failed(problems: pd.DataFrame) -> None:
    failed = problems[problems["severity"] == "failed"]
    for problem in failed.head(_MAX_PRINTED_FAILURES).itertuples():
        print_message(f"Failed: {f'{problem.patient_id} {problem.channel}'.strip()}: {problem.cause}")
    if len(failed) > _MAX_PRINTED_FAILURES:
        print_message(f"And {len(failed) - _MAX_PRINTED_FAILURES} more failures.")
    if len(failed):
        raise typer.Exit(SOME_FAILED)
