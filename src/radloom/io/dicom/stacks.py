"""A stack of frames to an image: its grid from the positions, and its values from the pixels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from radloom.core.diagnostics import emit_warning
from radloom.core.errors import RadloomError
from radloom.core.geometry import Grid, check_voxel_count
from radloom.core.volumes import Image
from radloom.io.dicom.pet.suv import SuvKind
from radloom.io.dicom.pixels import is_lossy
from radloom.io.dicom.series import SAME_SLICE_MM, Stack, compute_normal, get_position
from radloom.io.dicom.spacing import get_pixel_aspect, get_pixel_spacing
from radloom.io.dicom.tags import Tags
from radloom.io.dicom.ultrasound import find_view_pixels
from radloom.io.dicom.values import read_values
from radloom.io.images.pictures import AnnotatedPicture

# As a fraction of the step. Positions rounded to 0.1 mm deviate by this much between slices of 1.25 mm.
POSITION_TOLERANCE_SLICES = 0.08
_TILED_IMAGE_TYPES = ("MOSAIC", "VFRAME")  # Siemens and UIH.


@dataclass(frozen=True, eq=False)
class Layout:
    """A stack's grid, and the slice at which each frame lies: a fraction if it lies between two."""

    grid: Grid
    slice_indices: NDArray


def compute_plane_affine(tags: Tags, source: str) -> NDArray:
    """The affine of a frame at the origin, with slices 1 mm apart."""
    spacing = get_pixel_spacing(tags)
    along_row, down_column = np.reshape(tags["ImageOrientationPatient"], (2, 3))
    normal = compute_normal(tags)
    if spacing is None or abs(np.linalg.norm(normal) - 1) > 0.01:
        raise RadloomError(
            f"{source} has no usable PixelSpacing or ImageOrientationPatient. Export it again."
        )
    affine = np.eye(4)
    axes = [axis / np.linalg.norm(axis) for axis in (normal, down_column, along_row)]
    affine[:3, :3] = np.transpose(axes) * (1, *spacing)
    return affine


def compute_layout(stack: Stack, source: str, fill_gaps: bool = False) -> Layout:
    """Raise if slices are duplicated or, unless `fill_gaps`, missing or unevenly spaced."""
    tags = stack.tags
    frame_count = len(stack.frames)
    size = (tags.get_integer("Rows"), tags.get_integer("Columns"))
    if any(word in tags.get_text(key) for word in _TILED_IMAGE_TYPES for key in ("ImageType", "FrameType")):
        raise RadloomError(f"{source} is a mosaic of slices. Convert it to NIfTI, with dcm2niix for example.")
    if "TotalPixelMatrixRows" in tags and frame_count > 1:
        raise RadloomError(f"{source} holds the tiles of one image. Export the region as a single image.")
    slice_indices = np.arange(frame_count, dtype=float)
    if stack.placed:
        affine = compute_plane_affine(tags, source)
        corners = np.array([get_position(frame) for frame in stack.frames])
        affine[:3, 3] = corners[0]
        if frame_count == 1:
            affine[:3, 0] *= abs(
                tags.get_number("SpacingBetweenSlices") or tags.get_number("SliceThickness") or 1
            )
        else:
            slice_indices = _compute_slice_indices(corners, affine[:3, 0], source, fill_gaps)
            affine[:3, 0] = (corners[-1] - corners[0]) / slice_indices[-1]
            in_plane_offsets = np.linalg.solve(affine[:3, :3], (corners - corners[0]).T)[1:]
            if np.abs(in_plane_offsets).max() > 0.5:
                raise RadloomError(f"The slices of {source} do not lie on one line. Export one stack alone.")
    else:
        spacing = get_pixel_spacing(tags, stack.view_index) or get_pixel_aspect(tags)
        affine = np.diag([*spacing[::-1], stack.frame_step or 1, 1])[:, [2, 1, 0, 3]]
    shape = (round(slice_indices[-1]) + 1, *size)
    check_voxel_count(shape, source, "Export only the part that you need.")
    in_pixels = get_pixel_spacing(tags) is None
    try:
        return Layout(Grid(shape, affine, in_pixels=in_pixels), slice_indices)
    except RadloomError as error:
        raise RadloomError(f"{source}: {error} Export it again.") from None


def _compute_slice_indices(corners: NDArray, normal: NDArray, source: str, fill_gaps: bool) -> NDArray:
    heights = corners @ normal
    steps = np.diff(heights)
    axis = int(np.abs(normal).argmax())

    def format_positions(selected_heights: NDArray) -> str:
        preview = ", ".join(
            f"{round(x, 2):g}" for x in np.interp(selected_heights[:6], heights, corners[:, axis])
        )
        return f"{'xyz'[axis]} = {preview} mm" + (
            f" and {len(selected_heights) - 6} more" if len(selected_heights) > 6 else ""
        )

    if (steps <= SAME_SLICE_MM).any():
        duplicated_heights = np.unique(heights[1:][steps <= SAME_SLICE_MM])
        raise RadloomError(
            f"{source} has several slices at {format_positions(duplicated_heights)}, and "
            "nothing tells them apart. Remove the files that do not belong, or export the series again."
        )
    step = np.median(steps[steps < 1.25 * steps.min()])
    step_count = round((heights[-1] - heights[0]) / step)
    check_voxel_count((step_count, 64, 64), f"With steps of {step:.3g} mm, {source}", "Export it again.")
    lattice_indices = np.append(0, np.cumsum(np.rint(steps / step)))
    fractions = (heights - heights[0]) / (heights[-1] - heights[0])
    is_on_lattice = (
        np.abs(fractions * lattice_indices[-1] - lattice_indices).max() <= POSITION_TOLERANCE_SLICES
    )
    if fill_gaps or (is_on_lattice and lattice_indices[-1] == len(steps)):
        return lattice_indices if is_on_lattice else fractions * step_count
    if is_on_lattice:
        missing = np.interp(
            np.setdiff1d(np.arange(lattice_indices[-1]), lattice_indices), lattice_indices, heights
        )
        reason = f"has slices {step:.3g} mm apart, but none at {format_positions(missing)}"
    else:
        reason = f"has uneven steps between its slices, from {steps.min():.3g} to {steps.max():.3g} mm"
    raise RadloomError(
        f"{source} {reason}. Export the whole series again, or interpolate with --fill-gaps "
        "(`fill_gaps` in a cohort file or in Python)."
    )


def read_stack(
    stack: Stack, source: str, *, suv: SuvKind = "bw", fill_gaps: bool = False, keep_padding: bool = False
) -> Image:
    tags = stack.tags
    layout = compute_layout(stack, source, fill_gaps)
    values = read_values(stack, source, suv, keep_padding)
    array = values.array
    if stack.view_index is not None:
        array = np.where(find_view_pixels(tags, stack.view_index), array, np.float32(np.nan))
    filled: tuple[Grid, ...] = ()
    if not np.array_equal(layout.slice_indices, np.arange(layout.grid.shape[0])):
        array, filled = _interpolate_missing_slices(array, layout)
        _emit_stack_warning(
            f"{len(filled)} of the {len(array)} slices of {source} were filled in by interpolation."
        )
    if any(map(is_lossy, stack.files)):
        _emit_stack_warning(
            f"{source} was compressed with loss, which changes its texture. Prefer the original."
        )
    if stack.copies:
        _emit_stack_warning(f"{source} holds {stack.copies} of its slices twice. The copies were left out.")
    if layout.grid.in_pixels:
        _emit_stack_warning(
            f"{source} does not give its pixels' size in the patient, so lengths are in pixels."
        )
    elif stack.is_cine:
        step = layout.grid.spacing[0]
        _emit_stack_warning(
            f"{source} gives no distance between its frames, so {step:g} mm was assumed. Use the preset 2d."
        )
    image_class = AnnotatedPicture if values.has_coloured_pixels else Image
    return image_class(
        array,
        layout.grid,
        source,
        frame_of_reference=tags.get("FrameOfReferenceUID"),
        placed=stack.placed,
        modality=tags.get_text("Modality") or None,
        unit=values.unit or None,
        signal_scale=values.signal_scale,
        series_uid=tags.get("SeriesInstanceUID"),
        filled=filled,
    )


def _emit_stack_warning(message: str) -> None:
    emit_warning("dicom_stack", message)


def _interpolate_missing_slices(array: NDArray, layout: Layout) -> tuple[NDArray, tuple[Grid, ...]]:
    grid = layout.grid
    filled = []
    result = np.empty(grid.shape)
    for index, position in enumerate(np.interp(range(len(result)), layout.slice_indices, range(len(array)))):
        lower_index = min(int(position), len(array) - 2)
        fraction = position - lower_index
        if fraction in (0, 1):  # A weight of 0 would still copy the neighbour's NaN.
            result[index] = array[lower_index + int(fraction)]
        else:
            result[index] = array[lower_index] * (1 - fraction) + array[lower_index + 1] * fraction
        if np.abs(layout.slice_indices - index).min() > POSITION_TOLERANCE_SLICES:
            filled.append(grid.sampled((1, *grid.shape[1:]), (index, 0, 0)))
    return result, tuple(filled)
