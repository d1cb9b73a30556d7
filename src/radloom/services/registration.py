"""Registering one scan to another."""

from dataclasses import dataclass
from pathlib import Path

from radloom.core.diagnostics import emit_warning
from radloom.core.volumes import Image, Mask
from radloom.imaging.grid_mapping import resample_to_grid
from radloom.imaging.mask_export import write_mask
from radloom.imaging.registration.alignment import Alignment, Registration, find_alignment
from radloom.io.images.files import ImageSource, read_image, write_image
from radloom.io.masks.files import read_mask
from radloom.io.output_manifest import make_origin
from radloom.io.outputs import Outputs
from radloom.services.paths import get_sibling_path


@dataclass(frozen=True)
class Registered:
    """The moving `image` and its `mask` in the fixed image's frame. `alignment` moves others likewise."""

    image: Image
    mask: Mask | None
    alignment: Alignment


@dataclass(frozen=True)
class RegistrationFiles:
    """The `paths` of the registered image, its mask if it has one, and the overlay."""

    paths: list[Path]
    alignment: Alignment


def register(
    fixed: ImageSource,
    moving: ImageSource,
    *,
    fixed_mask: ImageSource | None = None,
    moving_mask: ImageSource | None = None,
    via: ImageSource | None = None,
    transform: str = "rigid",
    start: str = "auto",
    anchor: bool = True,
) -> Registered:
    """Register `moving`, and its mask, to `fixed` by mutual information.

    Parameters
    ----------
    fixed
        The reference image.
    moving
        The image to register to `fixed`.
    fixed_mask
        A structure on `fixed`.
    moving_mask
        The same structure on `moving`. It is transformed with the image.
    via
        An image aligned with `moving`, such as a PET's CT, which is compared with `fixed` in its place.
    transform
        "rigid" or "affine".
    start
        The initialisation: "auto", "frame", "centres" or "masks".
    anchor
        After initialising from masks, keep their centroids together.

    Returns
    -------
    Registered
        The `image` and `mask` in the fixed image's frame, and the `alignment`.
    """
    settings = Registration.parse({"transform": transform, "start": start, "anchor": anchor}, "Registration")
    fixed = read_image(fixed)
    moving = read_image(moving)
    if fixed.frame_of_reference is not None and fixed.frame_of_reference == moving.frame_of_reference:
        message = (
            f"{moving.source} shares a frame of reference with {fixed.source}. "
            "Unless the patient moved, they need no registration."
        )
        emit_warning("shared_frame_of_reference", message)
    moving_region = None if moving_mask is None else read_mask(moving_mask, like=moving)
    alignment = find_alignment(
        fixed,
        moving,
        settings,
        fixed_mask=None if fixed_mask is None else read_mask(fixed_mask, like=fixed),
        moving_mask=moving_region,
        via=None if via is None else read_image(via),
    )
    return Registered(
        alignment.move_image(moving), moving_region and alignment.move_mask(moving_region), alignment
    )


def write_registration(
    fixed: str | Path,
    moving: str | Path,
    output: str | Path,
    *,
    fixed_mask: str | Path | None = None,
    moving_mask: str | Path | None = None,
    via: str | Path | None = None,
    transform: str = "rigid",
    start: str = "auto",
    anchor: bool = True,
    resample: bool = False,
    fixed_roi: str | None = None,
    moving_roi: str | None = None,
    fixed_series: str | None = None,
    moving_series: str | None = None,
    via_series: str | None = None,
    overwrite: bool = False,
) -> RegistrationFiles:
    """Write the result of `register`, and an overlay for visual review.

    Parameters
    ----------
    fixed
        The reference image.
    moving
        The image to register to `fixed`.
    output
        The registered image. Its mask and the overlay go beside it.
    fixed_mask
        A structure on `fixed`.
    moving_mask
        The same structure on `moving`. It is transformed with the image.
    via
        An image aligned with `moving`, such as a PET's CT, which is compared with `fixed` in its place.
    transform
        "rigid" or "affine".
    start
        The initialisation: "auto", "frame", "centres" or "masks".
    anchor
        After initialising from masks, keep their centroids together.
    resample
        Interpolate the result to the grid of `fixed`.
    fixed_roi
        The region, if `fixed_mask` has several.
    moving_roi
        The region, if `moving_mask` has several.
    fixed_series
        The series, if the DICOM directory `fixed` has several.
    moving_series
        The series, if the DICOM directory `moving` has several.
    via_series
        The series, if the DICOM directory `via` has several.
    overwrite
        Replace files that were edited, or that this call did not write.

    Returns
    -------
    RegistrationFiles
        The files written, and the alignment.
    """
    from radloom.report.figures.registration import draw_registration

    output = Path(output)
    overlay_path = get_sibling_path(output, ".png")
    mask_path = get_sibling_path(output, "_mask" + output.name.removeprefix(overlay_path.stem))
    paths = [output, mask_path, overlay_path] if moving_mask else [output, overlay_path]
    origin = make_origin("register", Path(fixed), fixed_series, Path(moving), moving_series)
    inputs = [Path(path) for path in (fixed, moving, fixed_mask, moving_mask, via) if path is not None]
    outputs = Outputs.from_paths(paths, origin, inputs, overwrite)
    fixed_image = read_image(fixed, series=fixed_series)
    moving_image = read_image(moving, series=moving_series)
    fixed_region = None if fixed_mask is None else read_mask(fixed_mask, fixed_roi, like=fixed_image)
    result = register(
        fixed_image,
        moving_image,
        fixed_mask=fixed_region,
        moving_mask=None if moving_mask is None else read_mask(moving_mask, moving_roi, like=moving_image),
        via=None if via is None else read_image(via, series=via_series),
        transform=transform,
        start=start,
        anchor=anchor,
    )
    image = resample_to_grid(result.image, fixed_image) if resample else result.image
    with outputs.stage() as staging_directory:
        write_image(image, staging_directory / output.name)
        if result.mask is not None:
            write_mask(result.mask, staging_directory / mask_path.name, like=image)
        draw_registration(fixed_image, fixed_region, result, staging_directory / overlay_path.name)
    return RegistrationFiles(paths, result.alignment)
