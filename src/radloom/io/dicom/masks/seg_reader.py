"""DICOM SEG: binary, fractional and label-map segmentations, each frame placed by its position."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from radloom.core.errors import RadloomError
from radloom.core.geometry import Grid, check_voxel_count
from radloom.core.volumes import Image
from radloom.io.dicom.files import DicomFile
from radloom.io.dicom.pixels import iter_stored_frames
from radloom.io.dicom.series import SAME_SLICE_MM
from radloom.io.dicom.stacks import POSITION_TOLERANCE_SLICES, compute_plane_affine
from radloom.io.errors import translate_read_errors
from radloom.io.masks.base import THRESHOLD_REMEDY, MaskSource, apply_threshold


class Segments(MaskSource):
    def __init__(self, file: DicomFile, source: str, like: Image | None, threshold: float | None) -> None:
        super().__init__(source, file.regions, file.tags.get("FrameOfReferenceUID"), file.drawn_on)
        self._file = file
        self._threshold = threshold
        self._segmentation_type = file.tags.get_text("SegmentationType")
        if file.tags.get_integer("SamplesPerPixel", 1) != 1:
            raise RadloomError(f"{source} stores its segments in colour. Export it again.")
        self.placed = "ImagePositionPatient" in file.frames[0]
        self._grid, self._corners = compute_segment_layout(file, source, like.grid if like else None)
        self._segment_numbers = [tags.get_integer("ReferencedSegmentNumber") for tags in file.frames]
        if self._segmentation_type != "LABELMAP" and not set(self._segment_numbers) <= self.names.keys():
            raise RadloomError(f"{source} has frames that belong to no segment. Export it again.")
        self.unusable = dict.fromkeys(self.names.keys() - find_segments_with_frames(file), "has no frames")

    def rasterise(self, numbers: Sequence[int]) -> tuple[NDArray[np.bool_], Grid]:
        is_label_map = self._segmentation_type == "LABELMAP"
        indices = [
            index
            for index, segment_number in enumerate(self._segment_numbers)
            if is_label_map or segment_number in numbers
        ]
        inside = np.zeros(self._grid.shape, bool)
        for index, frame in zip(indices, iter_stored_frames(self._file, indices), strict=True):
            slice_index, top, left = self._corners[index]
            window = inside[slice_index, top : top + frame.shape[0], left : left + frame.shape[1]]
            window |= np.isin(frame, numbers) if is_label_map else self._threshold_frame(frame)
        return inside, self._grid

    def _threshold_frame(self, frame: NDArray) -> NDArray[np.bool_]:
        if self._segmentation_type != "FRACTIONAL":
            return frame != 0
        tags = self._file.tags
        threshold = self._threshold
        fractions = frame / (tags.get_integer("MaximumFractionalValue") or 255)
        is_probability = tags.get_text("SegmentationFractionalType") != "OCCUPANCY"
        if threshold is None and is_probability and ((fractions > 0) & (fractions < 1)).any():
            raise RadloomError(f"{self.source} holds probabilities. {THRESHOLD_REMEDY}")
        return apply_threshold(fractions, 0.5 if threshold is None else threshold)


def find_segments_with_frames(file: DicomFile) -> set[int]:
    if file.tags.get_text("SegmentationType") == "LABELMAP":
        return set(file.regions)
    return {tags.get_integer("ReferencedSegmentNumber") for tags in file.frames}


def compute_segment_layout(file: DicomFile, source: str, image: Grid | None) -> tuple[Grid, NDArray]:
    """A grid that holds every frame, and the index of each frame's first pixel in it."""
    tags = file.frames[0]
    size = (tags.get_integer("Rows"), tags.get_integer("Columns"))
    with translate_read_errors(source):
        if "ImagePositionPatient" not in tags and image is not None and image.shape == (1, *size):
            return image, np.zeros((len(file.frames), 3), int)  # It was drawn on a radiograph.
        corners = [frame.get_numbers("ImagePositionPatient", 3) for frame in file.frames]
        orientations = [frame.get_numbers("ImageOrientationPatient", 6) for frame in file.frames]
        if None in corners or None in orientations or np.ptp(np.array(orientations), axis=0).max() > 1e-3:
            raise RadloomError(f"{source} does not place its frames in one stack. Export it again.")
        points = np.array(corners)
        affine = compute_plane_affine(tags, source)
        heights = points @ affine[:3, 0]
        affine[:3, 3] = points[heights.argmin()]
        for step in _list_candidate_steps(file, affine, points, image):
            affine[:3, 0] = step
            indices = np.linalg.solve(affine[:3, :3], (points - affine[:3, 3]).T).T
            if (np.abs(indices - indices.round()) <= (2 * POSITION_TOLERANCE_SLICES, 0.25, 0.25)).all():
                break
        else:
            raise RadloomError(f"The frames of {source} are unevenly spaced. Give the image that it is for.")
        first = indices.min(axis=0).round()
        indices = (indices - indices.min(axis=0)).round().astype(int)
        shape = tuple((indices.max(axis=0) + np.array([1, *size])).tolist())
        check_voxel_count(shape, source, "Export it again.")
        grid = Grid(shape, affine).sampled(shape, first)
    if image is not None and grid.shares_lattice(image):
        to_image = grid.index_map(image).round().astype(int)
        offset = to_image[:3, 3]
        if (
            (to_image[:3, :3] == np.eye(3)).all()
            and offset.min() >= 0
            and (offset + shape <= image.shape).all()
        ):
            return image, indices + offset
    return grid, indices


def _list_candidate_steps(
    file: DicomFile, affine: NDArray, points: NDArray, image: Grid | None
) -> list[NDArray]:
    """The possible vectors from one slice to the next. Writers often omit empty frames."""
    tags = file.frames[0]
    normal = affine[:3, 0].copy()
    heights = points @ normal
    distances = np.diff(np.sort(heights))
    distances = distances[distances > SAME_SLICE_MM]
    stated_spacing, thickness = (
        abs(tags.get_number(keyword) or 0) for keyword in ("SpacingBetweenSlices", "SliceThickness")
    )
    steps = [normal * stated_spacing] if stated_spacing and (distances.size or image is None) else []
    if image is not None:
        normal_components = image.affine[:3, :3].T @ normal
        axis = int(np.abs(normal_components).argmax())
        slice_indices = np.linalg.solve(image.affine[:3, :3], (points - image.affine[:3, 3]).T)[axis]
        is_parallel = np.abs(np.delete(normal_components / image.spacing, axis)).max() < 0.01
        if (
            is_parallel
            and np.abs(slice_indices - slice_indices.round()).max() <= 2 * POSITION_TOLERANCE_SLICES
        ):
            steps.append(image.affine[:3, axis] * np.sign(normal_components[axis]))
    if not distances.size:
        return [*steps, normal * (stated_spacing or thickness or 1)]
    # Tilted slices step along the line through their corners.
    line = (points[heights.argmax()] - points[heights.argmin()]) / np.ptp(heights)
    lengths = [length for length in (stated_spacing, distances.min(), thickness) if length]
    counts = [max(round(np.ptp(heights) / length), 1) for length in lengths]
    return steps + [direction * np.ptp(heights) / count for count in counts for direction in (line, normal)]
