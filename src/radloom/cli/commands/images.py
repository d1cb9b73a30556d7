"""Commands that write images to look at, and the one that lists the features."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from radloom.cli.console import activate_run_context, format_count, print_message
from radloom.cli.options import Overwrite

ImagePath = Annotated[Path, typer.Argument(help="An image.")]
MaskPath = Annotated[Path, typer.Argument(help="Its mask.")]
ImageDirectory = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="A directory for the NIfTI files.")
]
Roi = Annotated[str | None, typer.Option(metavar="NAME", help="The region, if the mask has several.")]
Settings = Annotated[str, typer.Option(metavar="S", help="A preset, or a YAML or PyRadiomics file.")]


def map_features(
    image: ImagePath,
    mask: MaskPath,
    output: ImageDirectory,
    feature: Annotated[
        list[str] | None,
        typer.Option(metavar="TAG", help="A tag from `radloom features`. May repeat. [default: all]"),
    ] = None,
    radius: Annotated[
        int | None, typer.Option(help="Radius of the sliding window, in voxels. [default: 1]")
    ] = None,
    masked: Annotated[
        bool | None, typer.Option(help="Keep voxels outside the region out of the windows. [default: masked]")
    ] = None,
    roi: Roi = None,
    settings: Settings = "generic",
    overwrite: Overwrite = False,
) -> None:
    """Map features: their value in a sliding window around each voxel of a region."""
    from radloom.services.images import write_feature_maps

    with activate_run_context():
        paths = write_feature_maps(
            image,
            mask,
            output,
            settings,
            features=feature or (),
            radius=radius,
            masked=masked,
            roi=roi,
            overwrite=overwrite,
        )
    _print_image_paths(paths, output)


def prepare(
    image: ImagePath,
    mask: MaskPath,
    output: ImageDirectory,
    roi: Roi = None,
    settings: Settings = "generic",
    overwrite: Overwrite = False,
) -> None:
    """Save the preprocessing: the image, its masks and grey levels, and each filter's response."""
    from radloom.services.images import write_prepared_images

    with activate_run_context():
        paths = write_prepared_images(image, mask, output, settings, roi=roi, overwrite=overwrite)
    _print_image_paths(paths, output)


def _print_image_paths(paths: list[Path], output_directory: Path) -> None:
    for path in paths:
        print(path)
    print_message(f"Wrote {format_count(len(paths), 'image')} in {output_directory}.")


def fuse(
    first: Annotated[Path, typer.Argument(help="The image whose grid the result has, such as PET.")],
    second: Annotated[Path, typer.Argument(help="An image co-registered with it, such as MR.")],
    mask: Annotated[Path, typer.Argument(help="The region in which both are scaled to 0..255.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The fused image.")],
    weight: Annotated[float, typer.Option(min=0, max=1, help="The weight of the second image.")] = 0.5,
    rule: Annotated[
        Literal["sum", "outlier", "detail"], typer.Option(help="The fusion rule for the wavelet sub-bands.")
    ] = "sum",
    invert: Annotated[bool, typer.Option("--invert", help="Invert the second image first.")] = False,
    roi: Roi = None,
    settings: Annotated[str, typer.Option(metavar="S", help="Preprocessing of the first image.")] = "generic",
    second_settings: Annotated[
        str, typer.Option(metavar="S", help="Preprocessing of the second.")
    ] = "generic",
    overwrite: Overwrite = False,
) -> None:
    """Fuse two images around a region, in the wavelet domain."""
    from radloom.services.images import write_fused_image

    with activate_run_context():
        write_fused_image(
            first,
            second,
            mask,
            output,
            weight=weight,
            rule=rule,
            invert=invert,
            settings=(settings, second_settings),
            roi=roi,
            overwrite=overwrite,
        )
    print_message(f"Wrote {output}.")


def features(
    search: Annotated[
        str, typer.Argument(help="A family such as cm, or part of a tag, name, code or PyRadiomics name.")
    ] = "",
    settings: Annotated[
        str | None, typer.Option(metavar="S", help="List the columns that these settings give.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write a table, with formulas.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """List the features, with their IBSI codes and PyRadiomics names."""
    from radloom.services.catalogue import list_features

    matches = list_features(search, settings, output, overwrite=overwrite)
    if output is not None:
        return
    width = max(map(len, matches))
    for column, feature in matches.items():
        pyradiomics_name = f" [{feature.pyradiomics}]" if feature.pyradiomics else ""
        print(f"{column:{width}}  {feature.code or '-':4}  {feature.name}{pyradiomics_name}")
