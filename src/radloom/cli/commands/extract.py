"""The command that extracts features."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from radloom.cli.console import (
    NOTHING_DONE,
    SOME_FAILED,
    Jobs,
    Scheduler,
    activate_run_context,
    get_exit_status,
    print_message,
    print_table,
)
from radloom.cli.options import Overwrite
from radloom.core.errors import RadloomError

if TYPE_CHECKING:
    from radloom.services.extraction import CohortExtraction

SettingsOption = Annotated[
    str | None,
    typer.Option(metavar="S", help="A preset (ct, pet, mr, generic, ibsi-a, ...) or a YAML file."),
]
Table = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="A .csv, .tsv, .xlsx or .parquet file. [default: standard output]"),
]
FillGaps = Annotated[bool, typer.Option("--fill-gaps", help="Interpolate missing DICOM slices.")]
Threshold = Annotated[float | None, typer.Option(help="For a probability map: inside from this value.")]
_MAX_PRINTED_PROBLEMS = 5


class Parts(StrEnum):
    UNION = "union"
    LARGEST = "largest"
    SPLIT = "split"


def extract(
    source: Annotated[
        Path, typer.Argument(metavar="IMAGE_OR_COHORT", help="An image, a DICOM directory, or a cohort file.")
    ],
    mask: Annotated[Path | None, typer.Argument(help="A label image, RTSTRUCT, SEG or .seg.nrrd.")] = None,
    roi: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A region's name or number, or a union: 1+2, all. May repeat. [default: each region]",
        ),
    ] = None,
    settings: SettingsOption = None,
    output: Table = None,
    series: Annotated[
        str | None, typer.Option(help="The series of a DICOM directory that has several.")
    ] = None,
    volume: Annotated[
        str | None, typer.Option(help="The echo, b-value or phase, if there are several.")
    ] = None,
    suv: Annotated[
        str | None, typer.Option(metavar="KIND", help="bw, lbm, lbm-janma, ibw, bsa or none. [default: bw]")
    ] = None,
    parts: Annotated[Parts, typer.Option(help="How to treat a region's connected components.")] = Parts.UNION,
    threshold: Threshold = None,
    fill_gaps: FillGaps = False,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Extract features: a row for each region of one image, or for each patient of a cohort."""
    from radloom.services.startup import preload_extraction

    preload_extraction(jobs, with_workers=mask is None)
    from radloom.services.extraction import extract_regions, write_cohort_features
    from radloom.services.paths import is_image_source

    if mask is not None:
        with activate_run_context():
            regions = extract_regions(
                source,
                mask,
                settings,
                output,
                roi=roi or (),
                parts=parts.value,
                series=series,
                volume=volume,
                suv=suv,
                threshold=threshold,
                fill_gaps=fill_gaps,
                overwrite=overwrite,
            )
        if output is None and len(regions.table):
            print_table(regions.table)
        failure_count = len(regions.failures)
        raise typer.Exit(get_exit_status(failure_count, failure_count + len(regions.table)))
    if is_image_source(source):
        raise RadloomError(
            f"If {source} is an image, its mask must follow: radloom extract IMAGE MASK. For a folder of "
            "patients, make a cohort file first: radloom scan FOLDER -o cohort.csv."
        )
    if roi or series or volume or fill_gaps or threshold is not None or parts != Parts.UNION:
        raise RadloomError(
            "That option goes with one image and mask. For a cohort, use the columns of its file: roi, "
            "image_series, image_volume, threshold and fill_gaps."
        )
    with activate_run_context(jobs):
        extraction = write_cohort_features(source, output, settings, suv=suv, overwrite=overwrite)
    _print_cohort_extraction(extraction, source, output)


def _print_cohort_extraction(extraction: CohortExtraction, cohort: Path, output: Path | None) -> None:
    from radloom.services.descriptions import describe_channel_settings

    features = extraction.features
    table = features.table
    for line in describe_channel_settings(features):
        print_message(line)
    if output is None and len(table):
        print_table(table)
    failure_count = (features.problems["severity"] == "failed").sum()
    print_message(
        f"{len(table)} patients × {table.shape[1] - 1} features. Cases: {features.n_measured} "
        f"measured ({features.n_cached} from the cache), {failure_count} failed."
    )
    if failure_count:
        print_message(f"Paths start from {cohort.parent.absolute()}.")
    problems = features.problems.sort_values("severity", kind="stable")
    for problem in (problems.head(_MAX_PRINTED_PROBLEMS) if output else problems).itertuples():
        print_message(f"  {problem.patient_id} {problem.channel} ({problem.severity}): {problem.cause}")
    if extraction.problems_path:
        print_message(f"All {len(problems)} problems and notes are in {extraction.problems_path}.")
    if table.empty:
        raise typer.Exit(NOTHING_DONE)
    raise typer.Exit(SOME_FAILED if failure_count else 0)
