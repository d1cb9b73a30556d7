"""Commands that make a cohort file and check it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from radloom.cli.commands.extract import FillGaps, SettingsOption
from radloom.cli.console import (
    NOTHING_DONE,
    SOME_FAILED,
    Jobs,
    Scheduler,
    activate_run_context,
    format_count,
    print_message,
    print_table,
)
from radloom.cli.options import Overwrite
from radloom.core.errors import format_list

if TYPE_CHECKING:
    from radloom.services.scanning import ScanResult

_MAX_PRINTED_EXCLUSIONS = 10


def scan(
    folder: Annotated[Path, typer.Argument(help="A DICOM export, or a tree of NIfTI files.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The cohort file. [default: standard output]")
    ] = None,
    roi: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN", help="Regions to keep, such as 'GTV*', or labels, such as 1+4. May repeat."
        ),
    ] = None,
    aligned: Annotated[
        bool,
        typer.Option("--aligned", help="Apply a mask to the scans in its frame of reference that have none."),
    ] = False,
    fill_gaps: FillGaps = False,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Find the patients, scans and masks in a directory, and write a cohort file."""
    from radloom.services import scanning

    with activate_run_context(jobs):
        result = scanning.scan(
            folder, output, roi=roi or (), aligned=aligned, fill_gaps=fill_gaps, overwrite=overwrite
        )
    _print_exclusions(result)
    if result.table.empty:
        print_message(
            f"Error: no scan with a mask was found in {folder}. docs/scan.md lists the layouts known."
        )
        raise typer.Exit(NOTHING_DONE)
    if output is None:
        print_table(result.table)
    table = result.table
    patients = table["patient_id"].unique()
    print_message(
        f"{format_count(len(table), 'case')} of {format_count(len(patients), 'patient')}: "
        f"{format_list(patients, 3)}."
    )
    for channel, rows in table.groupby("modality", sort=False):
        regions = format_list(rows["roi"].unique(), 6).replace("'all'", "all of the mask")
        print_message(f"  {channel}: {format_count(rows['patient_id'].nunique(), 'patient')}; {regions}")
    if not roi and table["roi"].nunique() > 1:
        print_message(
            "Each region's name makes its own columns. To keep some only, give --roi, as in --roi 'GTV*'."
        )
    if output is not None:
        print_message(f"Wrote {output}. Next: radloom check {output}")


def _print_exclusions(result: ScanResult) -> None:
    exclusions = result.exclusions
    if exclusions.empty:
        return
    print_message("Left out:")
    for row in (
        exclusions.head(_MAX_PRINTED_EXCLUSIONS) if result.left_out_path else exclusions
    ).itertuples():
        print_message(f"  {row.cause}" if row.path in row.cause else f"  {row.path}: {row.cause}")
    if result.left_out_path:
        print_message(f"All {len(exclusions)} are listed in {result.left_out_path}.")


def check(
    source: Annotated[Path, typer.Argument(metavar="COHORT_OR_STUDY", help="A cohort file or a study file.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The contact sheet. [default: NAME.check.html, here]"),
    ] = None,
    settings: SettingsOption = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Run quality control on a cohort or study, and overlay every mask on its image."""
    from radloom.services import checking

    output = output or Path(f"{source.name.partition('.')[0]}.check.html")
    with activate_run_context(jobs):
        result = checking.check(source, settings, output=output, overwrite=overwrite)
    problems = result.problems
    for row in problems[problems["severity"] != "note"].itertuples():
        print(" ".join(filter(None, (row.severity, row.patient_id, row.channel))) + f": {row.cause}")
    counts = problems["severity"].value_counts()
    error_count, warning_count, note_count = (
        counts.get(severity, 0) for severity in ("error", "warning", "note")
    )
    print_message(
        f"Cases: {len(result.cases)}. Errors: {error_count}. Warnings: {warning_count}. Notes: {note_count}."
    )
    if error_count:
        print_message(f"Paths start from {result.source.parent.absolute()}.")
    print_message(f"The overlays and notes are in {output}.")
    raise typer.Exit(SOME_FAILED if error_count else 0)
