"""The commands for tissue maps."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from radloom.cli.console import (
    SOME_FAILED,
    Jobs,
    OutputDirectory,
    Scheduler,
    Seed,
    activate_run_context,
    format_count,
    print_message,
)
from radloom.cli.options import Overwrite

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer(no_args_is_help=True, help="Map tumour tissue composition, and its change with treatment.")

Cohort = Annotated[Path, typer.Argument(help="A cohort file. Its column timepoint tells visits apart.")]
Channel = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME[=SCANS]",
        help="A channel, or a map and its scans: PET, ADC, EF=T1,T1C. May repeat. The first gives the grid.",
    ),
]
Smoothing = Annotated[
    float, typer.Option(min=0, metavar="B", help="Smooth labels by a Markov random field. Start with 1.")
]


@app.command()
def maps(
    cohort: Cohort,
    output: OutputDirectory,
    channel: Channel = None,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Write maps of ADC, fat fraction and enhancing fraction, and a cohort file of them."""
    from radloom.services.tissue import parameter_maps

    with activate_run_context(jobs):
        problems = parameter_maps(cohort, output, channels=channel or (), overwrite=overwrite)
    print_tissue_result(problems, output / "cohort.csv")


@app.command()
def train(
    cohort: Cohort,
    regions: Annotated[
        Path, typer.Argument(help="A table: patient_id with mask, or with class, x, y and z in LPS mm.")
    ],
    output: OutputDirectory,
    channel: Channel = None,
    classes: Annotated[
        list[str] | None, typer.Option("--class", metavar="NAME", help="Label 1, 2, ... in turn. May repeat.")
    ] = None,
    classifier: Annotated[
        str,
        typer.Option(metavar="NAME", help="kde, tuned_kde, logistic, rbf_svm, forest, knn or naive_bayes."),
    ] = "kde",
    novelty_prior: Annotated[
        float | None,
        typer.Option(help="As a multiple of a tissue's prior. [default: 0.001 for a KDE, else 1]"),
    ] = None,
    compare: Annotated[bool, typer.Option("--compare", help="Compare all the classifiers.")] = False,
    repeats: Annotated[int, typer.Option(min=2, max=10_000, help="Number of hold-out repetitions.")] = 200,
    split_patients: Annotated[
        bool, typer.Option("--split-patients", help="Train on the other regions of held-out patients.")
    ] = False,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Train a voxel classifier on small regions of known tissue."""
    from radloom.services.tissue import MODEL, train_tissue

    with activate_run_context(jobs):
        result = train_tissue(
            cohort,
            regions,
            output,
            channels=channel or (),
            classes=classes or (),
            classifier=classifier,
            novelty_prior=novelty_prior,
            compare=compare,
            repeats=repeats,
            split_patients=split_patients,
            seed=seed,
            overwrite=overwrite,
        )
    print_message(f"Saved {output / MODEL}, with the classes {', '.join(result.model.classes)}.")
    print_tissue_result(result.problems, output / "report.html")


@app.command()
def apply(
    model: Annotated[Path, typer.Argument(help="A tissue-model.json from train, tree or habitats.")],
    cohort: Cohort,
    output: OutputDirectory,
    channel: Channel = None,
    smoothing: Smoothing = 0,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Map each tumour with a saved model, and measure every class and its change."""
    from radloom.services.tissue import apply_tissue

    with activate_run_context(jobs):
        result = apply_tissue(
            model,
            cohort,
            output,
            channels=channel or (),
            smoothing=smoothing,
            overwrite=overwrite,
        )
    print_tissue_result(result.problems, output / "report.html")


@app.command()
def tree(
    cohort: Cohort,
    output: OutputDirectory,
    fat: Annotated[
        float | None, typer.Option(help="Fat from this fat fraction on, in %. [default: 50]")
    ] = None,
    adc: Annotated[
        float | None, typer.Option(help="High ADC from here, in 1e-3 mm2/s. [default: 1.8]")
    ] = None,
    enhancing: Annotated[
        float | None, typer.Option(help="Enhancing from this EF on, in %. [default: 20]")
    ] = None,
    channel: Channel = None,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Map each tumour by three thresholds, without training data."""
    from radloom import ThresholdTree
    from radloom.services.tissue import apply_tissue

    thresholds = {"fat": fat, "adc": adc, "enhancing": enhancing}
    model = ThresholdTree.parse(
        {name: value for name, value in thresholds.items() if value is not None}, "The thresholds"
    )
    with activate_run_context(jobs):
        result = apply_tissue(model, cohort, output, channels=channel or (), overwrite=overwrite)
    print_tissue_result(result.problems, output / "report.html")


@app.command()
def habitats(
    cohort: Cohort,
    output: OutputDirectory,
    channel: Channel = None,
    count: Annotated[int, typer.Option(help="Number of habitats.")] = 3,
    absolute: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="An MR channel whose values compare between patients. May repeat."),
    ] = None,
    smoothing: Smoothing = 0,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Cluster the voxels of a whole cohort into habitats, and map each tumour."""
    from radloom.services.tissue import find_habitats

    with activate_run_context(jobs):
        result = find_habitats(
            cohort,
            output,
            channels=channel or (),
            count=count,
            absolute=absolute or (),
            smoothing=smoothing,
            seed=seed,
            overwrite=overwrite,
        )
    print_tissue_result(result.problems, output / "report.html")


def print_tissue_result(problems: pd.DataFrame, result_path: Path) -> None:
    failed = problems[problems["severity"] == "error"]
    for row in failed.to_dict("records"):
        visit = " ".join(filter(None, (row["patient_id"], row["lesion"], row["timepoint"])))
        print_message(f"Failed: {visit}: {row['cause']}")
    if note_count := len(problems) - len(failed):
        print_message(f"{result_path.with_name('problems.csv')} has {format_count(note_count, 'note')}.")
    print(result_path)
    if len(failed):
        raise typer.Exit(SOME_FAILED)
