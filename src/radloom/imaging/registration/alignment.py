"""Bringing one scan into the frame of another, by a rigid or an affine transform."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from radloom.core.diagnostics import emit_warning, suppress_diagnostics
from radloom.core.errors import RadloomError
from radloom.core.geometry import Grid
from radloom.core.volumes import Image, Mask, Volume
from radloom.imaging.grid_mapping import map_mask_to_image, remove_shear
from radloom.io.yaml_files import ConfigModel

_MIN_DICE = 0.5
_MAX_EXTENT_RATIO = 2.0
_MAX_PLAUSIBLE_DEGREES = 20


class Registration(ConfigModel):
    """How to register. In a study, `to` and `via` name the channels that are `fixed` and `via`.

    After a start from masks, `anchor` keeps their centres together, so that the images decide only the rest.
    """

    to: str | None = None
    transform: Literal["rigid", "affine"] = "rigid"
    start: Literal["auto", "frame", "centres", "masks"] = "auto"
    anchor: bool = True
    via: str | None = None


@dataclass(frozen=True, eq=False)
class Alignment:
    """`matrix` takes a point of the moving image to the fixed image, in LPS millimetres.

    `start` is the one that was used, and `dice` the overlap of the two masks afterwards, if both were given.
    `frame_of_reference` and `placed` are those of the fixed image.
    """

    matrix: NDArray[np.float64]
    frame_of_reference: str | None = None
    start: str = "frame"
    dice: float | None = None
    placed: bool = True

    def move_image(self, image: Image) -> Image:
        """The same voxels on the transformed grid. A sheared result is resampled to an orthogonal grid."""
        moved = replace(
            image,
            grid=self._transform_grid(image.grid),
            frame_of_reference=self.frame_of_reference,
            placed=self.placed,
            series_uid=None,
            filled=tuple(map(self._transform_grid, image.filled)),
        )
        with suppress_diagnostics():
            return remove_shear(moved)

    def move_mask(self, mask: Mask) -> Mask:
        """The same voxels on the transformed grid."""
        return replace(
            mask,
            grid=self._transform_grid(mask.grid),
            frame_of_reference=self.frame_of_reference,
            placed=self.placed,
        )

    @property
    def degrees(self) -> float:
        """The rotation angle."""
        from scipy.linalg import polar

        rotation = polar(self.matrix[:3, :3])[0]
        return float(np.degrees(np.arccos(np.clip((np.trace(rotation) - 1) / 2, -1, 1))))

    def describe(self) -> str:
        volume = np.linalg.det(self.matrix[:3, :3])
        text = f"Started from the {self.start} and turned by {self.degrees:.1f} degrees."
        text += f" Volumes change by {volume - 1:+.1%}." if abs(volume - 1) > 1e-6 else ""
        return text if self.dice is None else f"{text} The masks' Dice is {self.dice:.2f}."

    def _transform_grid(self, grid: Grid) -> Grid:
        return Grid(grid.shape, self.matrix @ grid.affine)


def find_alignment(
    fixed: Image,
    moving: Image,
    settings: Registration,
    *,
    fixed_mask: Mask | None = None,
    moving_mask: Mask | None = None,
    via: Image | None = None,
) -> Alignment:
    """Find where `moving` lies in the frame of `fixed`. The two masks outline the same structure.

    `via` is compared with `fixed` in place of `moving`, with which it is aligned already, as a PET's CT is.
    """
    from radloom.imaging.registration.mutual_information import maximise_information

    fixed = fixed.upright()
    moving = moving.upright()
    masks = None if fixed_mask is None or moving_mask is None else (fixed_mask, moving_mask)
    if via is not None and not _is_same_space(via, moving):
        raise RadloomError(
            f"{via.source} is not aligned with {moving.source}, so it cannot stand in for it. "
            "As `via`, give a scan of the same session, such as the PET's own CT."
        )
    start = settings.start
    if start == "auto":
        if masks:
            start = "masks"
        elif _is_same_space(fixed, moving):
            start = "frame"
        else:
            start = "centres"
            _check_similar_extents(fixed, moving)
    target = source = np.zeros(3)
    if start == "centres":
        target = get_grid_centre(fixed.grid)
        source = get_grid_centre(moving.grid)
    elif start == "masks":
        if masks is None:
            raise RadloomError(f"To start from masks, give one on {fixed.source} and one on {moving.source}.")
        target = compute_mask_centroid(masks[0], fixed)
        source = compute_mask_centroid(masks[1], moving)
    matrix = np.eye(4)
    matrix[:3, 3] = target - source
    compared = moving if via is None else via.upright()
    matrix = maximise_information(fixed, compared, matrix, settings.transform == "affine")
    if start == "masks" and settings.anchor:
        matrix[:3, 3] = target - matrix[:3, :3] @ source
    alignment = Alignment(matrix, fixed.frame_of_reference, start, placed=fixed.placed)
    if masks is not None:
        alignment = replace(alignment, dice=_compute_dice(masks[0], alignment.move_mask(masks[1])))
    if warning := _get_quality_warning(alignment, {fixed.modality, compared.modality}):
        message = (
            f"Registering {moving.source} to {fixed.source}: {warning} `radloom register` draws the fit."
        )
        emit_warning("doubtful_registration", message)
    return alignment


def _get_quality_warning(alignment: Alignment, modalities: set[str | None]) -> str | None:
    if alignment.dice is not None:
        message = f"the masks' Dice is only {alignment.dice:.2f}. Check that they outline the same structure."
        return message if alignment.dice < _MIN_DICE else None
    if "PT" in modalities and len(modalities) > 1:
        return "PET alone shows too little anatomy for a reliable fit. Give both masks, or its CT as `via`."
    if alignment.degrees > _MAX_PLAUSIBLE_DEGREES:
        return f"a rotation of {alignment.degrees:.0f} degrees may be a misregistration. Give both masks."
    return None


def _check_similar_extents(fixed: Image, moving: Image) -> None:
    """Reject a start from centres for very different extents, such as a whole body and one limb."""
    ratios = (fixed.grid.shape * fixed.grid.spacing) / (moving.grid.shape * moving.grid.spacing)
    if max(*ratios, *1 / ratios) > _MAX_EXTENT_RATIO:
        raise RadloomError(
            f"{fixed.source} and {moving.source} differ in both place and extent, so nothing says where to "
            "start. Give a mask of one structure on each or, if their middles match, start from `centres`."
        )


def get_grid_centre(grid: Grid) -> NDArray[np.float64]:
    return (grid.affine @ grid.corners().mean(axis=1))[:3]


def compute_mask_centroid(mask: Mask, image: Image) -> NDArray[np.float64]:
    """The centre of mass of the mask on its image, in patient space."""
    inside, box = map_mask_to_image(mask.upright(), image)
    return image.grid.cropped(box).points_of(np.argwhere(inside).mean(axis=0))


def _is_same_space(first: Volume, second: Volume) -> bool:
    """Whether their frames of reference do not conflict, and the centre of either lies in the other."""
    if len({first.frame_of_reference, second.frame_of_reference} - {None}) > 1:
        return False
    pairs = ((first.grid, second.grid), (second.grid, first.grid))
    return any(outer.holds(outer.indices_of(get_grid_centre(inner))) for inner, outer in pairs)


def _compute_dice(first: Mask, second: Mask) -> float:
    return min(2 * first.shared_volume(second) / (first.volume + second.volume), 1)
