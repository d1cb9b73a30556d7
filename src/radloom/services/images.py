"""Writing derived images: feature maps, preprocessed images and fused images."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from radloom.core.volumes import Volume
from radloom.extraction.feature_maps import feature_maps, prepared_images
from radloom.extraction.presets import SettingsSource
from radloom.io.images.files import write_image
from radloom.io.output_manifest import make_origin
from radloom.io.outputs import Outputs
from radloom.runtime.events import Progress, no_progress


def write_feature_maps(
    image: str | Path,
    mask: str | Path,
    output: str | Path,
    settings: SettingsSource = "generic",
    *,
    features: str | Sequence[str] = (),
    radius: int | None = None,
    masked: bool | None = None,
    roi: str | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> list[Path]:
    """Write the result of `feature_maps` as NIfTI files.

    Parameters
    ----------
    image
        An image file or DICOM directory.
    mask
        A label image, RTSTRUCT, SEG or .seg.nrrd file.
    output
        The output directory.
    settings
        A preset's name, a settings file, or `Settings`.
    features
        Feature tags. By default, all that the settings have.
    radius
        The radius of the sliding window, in voxels.
    masked
        Exclude voxels outside the region from the windows.
    roi
        The region, if the mask has several.
    overwrite
        Replace files that were edited, or that this call did not write.
    progress
        Called with a stage's label, its finished item count and its total.

    Returns
    -------
    list[Path]
        The files written.
    """
    inputs = [Path(image), Path(mask)]
    maps = feature_maps(
        image, mask, settings, features=features, radius=radius, masked=masked, roi=roi, progress=progress
    )
    return _write_volumes(maps, Path(output), make_origin("map", *inputs, roi), inputs, overwrite)


def write_prepared_images(
    image: str | Path,
    mask: str | Path,
    output: str | Path,
    settings: SettingsSource = "generic",
    *,
    roi: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write the result of `prepared_images` as NIfTI files.

    Parameters
    ----------
    image
        An image file or DICOM directory.
    mask
        A label image, RTSTRUCT, SEG or .seg.nrrd file.
    output
        The output directory.
    settings
        A preset's name, a settings file, or `Settings`.
    roi
        The region, if the mask has several.
    overwrite
        Replace files that were edited, or that this call did not write.

    Returns
    -------
    list[Path]
        The files written.
    """
    inputs = [Path(image), Path(mask)]
    images = prepared_images(image, mask, settings, roi=roi)
    volumes = {f"prepared_{name}": volume for name, volume in images.items()}
    return _write_volumes(volumes, Path(output), make_origin("prepare", *inputs, roi), inputs, overwrite)


def write_fused_image(
    first: str | Path,
    second: str | Path,
    mask: str | Path,
    output: str | Path,
    *,
    weight: float = 0.5,
    rule: Literal["sum", "outlier", "detail"] = "sum",
    invert: bool = False,
    settings: tuple[SettingsSource, SettingsSource] = ("generic", "generic"),
    roi: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write the result of `fuse` as an image file.

    Parameters
    ----------
    first
        The image whose grid the result has.
    second
        An image co-registered with `first`.
    mask
        The region in which both are rescaled to 0..255.
    output
        The fused image.
    weight
        The weight of `second`, from 0 to 1.
    rule
        The fusion rule for the wavelet sub-bands.
    invert
        Invert the intensities of `second` first.
    settings
        The preprocessing of `first` and of `second`.
    roi
        The region, if the mask has several.
    overwrite
        Replace files that were edited, or that this call did not write.

    Returns
    -------
    Path
        The file written.
    """
    from radloom.batch.fusion import fuse

    output = Path(output)
    inputs = [Path(first), Path(second), Path(mask)]
    outputs = Outputs.from_paths([output], make_origin("fuse", *inputs, roi), inputs, overwrite)
    fused = fuse(first, second, mask, weight=weight, rule=rule, invert=invert, settings=settings, roi=roi)
    with outputs.stage() as staging_directory:
        write_image(fused, staging_directory / output.name)
    return output


def _write_volumes(
    volumes: Mapping[str, Volume], output_directory: Path, origin: str, inputs: list[Path], overwrite: bool
) -> list[Path]:
    files = {f"{name}.nii.gz": volume for name, volume in volumes.items()}
    with Outputs(output_directory, list(files), origin, inputs, overwrite).stage() as staging_directory:
        for name, volume in files.items():
            write_image(volume, staging_directory / name)
    return [output_directory / name for name in files]
