"""The command that grows lesions from points."""

from pathlib import Path
from typing import Annotated

import typer

from radloom.cli.console import (
    Jobs,
    Scheduler,
    activate_run_context,
    get_exit_status,
    print_message,
)
from radloom.cli.options import Overwrite
from radloom.core.errors import RadloomError


def segment(
    source: Annotated[Path, typer.Argument(help="An image, or a table of points.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The mask; for a table, a directory.")],
    seed: Annotated[
        str | None, typer.Option(metavar="X,Y,Z", help="A point near the lesion's centre, in LPS mm.")
    ] = None,
    diameter: Annotated[
        float | None, typer.Option(metavar="MM", help="The lesion's longest diameter on that slice.")
    ] = None,
    series: Annotated[
        str | None, typer.Option(help="The series of a DICOM directory that has several.")
    ] = None,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Segment a lesion by region growing from a seed point, and draw an overlay."""
    from radloom.services.paths import is_image_source
    from radloom.services.segmentation import segment_points, write_segmentation

    if seed is None and diameter is None and not is_image_source(source):
        if series is not None:
            raise RadloomError(f"--series is for one image. In {source}, give a column image_series.")
        with activate_run_context(jobs):
            lesions = segment_points(source, output, overwrite=overwrite)
        count = len(lesions.table)
        print_message(f"Segmented {count - lesions.failure_count} of {count} lesions. See {lesions.path}.")
        raise typer.Exit(get_exit_status(lesions.failure_count, count))
    if seed is None or diameter is None:
        raise RadloomError(f"To segment {source}, give both --seed X,Y,Z and --diameter MM.")
    try:
        point = [float(value) for value in seed.split(",")]
    except ValueError:
        raise RadloomError(f"--seed is {seed!r}. Give three numbers, as in --seed 12.5,-40,103.") from None
    with activate_run_context():
        lesion = write_segmentation(source, point, diameter, output, series=series, overwrite=overwrite)
    print_message(f"Wrote {output} ({lesion.volume_ml:.3g} ml) and its overlay. {lesion.describe_stops()}")
