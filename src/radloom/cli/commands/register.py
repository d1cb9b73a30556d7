"""The command that registers one image to another."""

from pathlib import Path
from typing import Annotated

import typer

from radloom.cli.console import activate_run_context, print_message
from radloom.cli.options import Overwrite

app = typer.Typer()

Roi = Annotated[str | None, typer.Option(metavar="NAME", help="The region, if that mask has several.")]
Series = Annotated[
    str | None, typer.Option(metavar="S", help="The series, if that DICOM directory has several.")
]


@app.command()
def register(
    fixed: Annotated[Path, typer.Argument(help="The fixed (reference) image.")],
    moving: Annotated[Path, typer.Argument(help="The moving image.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The registered image.")],
    fixed_mask: Annotated[Path | None, typer.Option(help="A structure on the fixed image.")] = None,
    moving_mask: Annotated[
        Path | None, typer.Option(help="The same structure on the moving image. It is transformed too.")
    ] = None,
    via: Annotated[
        Path | None, typer.Option(help="A scan aligned with the moving one, such as a PET's CT, to compare.")
    ] = None,
    transform: Annotated[
        str, typer.Option(metavar="rigid|affine", help="The transformation model.")
    ] = "rigid",
    start: Annotated[
        str, typer.Option(metavar="auto|frame|centres|masks", help="The initialisation.")
    ] = "auto",
    anchor: Annotated[
        bool, typer.Option(help="After initialising from masks, keep their centroids together.")
    ] = True,
    resample: Annotated[
        bool, typer.Option("--resample", help="Interpolate the result to the fixed image's grid.")
    ] = False,
    fixed_roi: Roi = None,
    moving_roi: Roi = None,
    fixed_series: Series = None,
    moving_series: Series = None,
    via_series: Series = None,
    overwrite: Overwrite = False,
) -> None:
    """Register one scan and its mask to another by mutual information, and draw an overlay."""
    from radloom.services.registration import write_registration

    with activate_run_context():
        result = write_registration(
            fixed,
            moving,
            output,
            fixed_mask=fixed_mask,
            moving_mask=moving_mask,
            via=via,
            transform=transform,
            start=start,
            anchor=anchor,
            resample=resample,
            fixed_roi=fixed_roi,
            moving_roi=moving_roi,
            fixed_series=fixed_series,
            moving_series=moving_series,
            via_series=via_series,
            overwrite=overwrite,
        )
    for row in result.alignment.matrix:
        print(*(f"{value:.8f}" for value in row))
    paths = ", ".join(map(str, result.paths))
    print_message(f"Wrote {paths}. {result.alignment.describe()} Review the alignment in the overlay.")
