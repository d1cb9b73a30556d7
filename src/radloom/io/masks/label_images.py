"""Label images, and 3D Slicer's `.seg.nrrd` with its names and layers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from radloom.core.errors import RadloomError
from radloom.core.geometry import Grid, find_bounding_box
from radloom.core.volumes import Image
from radloom.io.errors import translate_read_errors
from radloom.io.images.formats import read_file, read_itk_geometry
from radloom.io.images.itk_files import NIFTI_SUFFIXES, get_image_suffix, open_itk_reader
from radloom.io.images.nifti import get_label_names, read_nifti_header
from radloom.io.masks.base import THRESHOLD_REMEDY, MaskSource, apply_threshold

MAX_LABELS = 1000
_WHOLE_NUMBER_TOLERANCE = 0.01
MIN_FULL_SCALE = 100
"""Probabilities and opacities that are stored as integers run to 100, 255 or more."""


class Labels(MaskSource):
    """Each value but 0 is a region, named by `names` or else by its number."""

    def __init__(self, image: Image, threshold: float | None, names: Mapping[int, str] | None = None) -> None:
        if threshold is not None:
            names = None
            image = replace(image, array=apply_threshold(image.array, threshold))
        self._labels = _round_to_labels(image.array, image.source)
        self._grid = image.grid
        labels = _list_labels(self._labels, image.source)
        if not names and labels[-1] >= MIN_FULL_SCALE and len(labels) >= 8 and has_soft_edges(self._labels):
            raise RadloomError(
                f"{image.source} has {len(labels)} values up to {labels[-1]}, most of which fill no area, so "
                "they are not labels. If it is a scan, image and mask are swapped. Is it a probability map, "
                f"or was it interpolated? {THRESHOLD_REMEDY}"
            )
        present = {label: (names or {}).get(label, "") for label in labels}
        super().__init__(image.source, present, image.frame_of_reference)
        self.placed = image.placed

    def rasterise(self, numbers: Sequence[int]) -> tuple[NDArray[np.bool_], Grid]:
        if len(numbers) == len(self.names):
            return self._labels != 0, self._grid
        inside = self._labels == numbers[0]
        for number in numbers[1:]:
            inside |= self._labels == number
        return inside, self._grid


class SlicerSegments(MaskSource):
    """Segments that overlap lie in different layers, and may share a label value."""

    def __init__(self, path: Path) -> None:
        import SimpleITK as sitk

        self._segments = read_slicer_segments(path)
        super().__init__(str(path), {number: name for number, (name, _, _) in self._segments.items()})
        with translate_read_errors(path):
            image = open_itk_reader(path).Execute()
            self._grid = read_itk_geometry(image, path).build_grid(str(path))
            self._layers = sitk.GetArrayFromImage(image).reshape(*self._grid.shape, -1)
            for number, (_, layer, label) in self._segments.items():
                if not (self._layers[..., layer] == label).any():
                    self.unusable[number] = "is empty"

    def rasterise(self, numbers: Sequence[int]) -> tuple[NDArray[np.bool_], Grid]:
        inside = np.zeros(self._grid.shape, bool)
        for _, layer, label in (self._segments[number] for number in numbers):
            inside |= self._layers[..., layer] == label
        return inside, self._grid


def read_slicer_segments(path: Path) -> dict[int, tuple[str, int, int]]:
    """The name, layer and label value of each segment; none if the file is not one of Slicer's.

    A segment's number is its label value or, where layers repeat those, its 1-based index in the list.
    """
    if path.suffix.lower() not in (".nrrd", ".nhdr") or not path.is_file():
        return {}
    with translate_read_errors(path):
        reader = open_itk_reader(path)
        fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
        indices = sorted(
            int(match[1]) for key in fields if (match := re.fullmatch(r"Segment(\d+)_Name", key))
        )
        segments = [
            (
                fields[f"Segment{index}_Name"],
                int(fields.get(f"Segment{index}_Layer", index)),
                int(fields.get(f"Segment{index}_LabelValue", 1)),
            )
            for index in indices
        ]
    by_label = {segment[2]: segment for segment in segments}
    return by_label if len(by_label) == len(segments) else dict(enumerate(segments, 1))


def read_label_table(path: Path) -> dict[int, str]:
    """The label names in a NIfTI file's header, including those of labels that no voxel has."""
    if get_image_suffix(path) not in NIFTI_SUFFIXES:
        return {}
    with translate_read_errors(path):
        return get_label_names(read_nifti_header(path))


def read_region_names(path: Path) -> dict[int, str]:
    """The named regions of a non-DICOM mask by number, or nothing if its header names none."""
    if table := read_label_table(path):
        return Labels(read_file(path), None, table).names
    return {number: name for number, (name, _, _) in read_slicer_segments(path).items()}


def has_soft_edges(array: NDArray, min_top_label: int = MIN_FULL_SCALE) -> bool:
    """Whether the values are the levels of a smoothed edge: most never fill a square of 2 × 2 voxels."""
    if array.max() < min_top_label or (box := find_bounding_box(array != 0)) is None:
        return False
    array = array[box]
    labels = np.unique(array[array != 0])
    if len(labels) < 3:
        return False
    thin = labels
    for axes in combinations((2, 1, 0), 2):
        plane = np.moveaxis(array, axes, (0, 1))
        corner = plane[:-1, :-1]
        is_solid = (corner == plane[1:, :-1]) & (corner == plane[:-1, 1:]) & (corner == plane[1:, 1:])
        thin = np.setdiff1d(thin, corner[is_solid & (corner != 0)])
        if 2 * len(thin) <= len(labels):
            return False
    return True


def _round_to_labels(array: NDArray, source: str) -> NDArray:
    if array.dtype.kind != "f":
        return array.view(np.uint8) if array.dtype == bool else array
    # Most of a mask is background, which needs neither a check nor a copy.
    is_foreground = array != 0
    values = np.nan_to_num(array[is_foreground])
    rounded = np.rint(values)
    if (np.abs(values - rounded) > _WHOLE_NUMBER_TOLERANCE).any():
        array = np.nan_to_num(array)
        raise RadloomError(
            f"{source} holds fractions between {array.min():.4g} and {array.max():.4g}, not labels. "
            f"If it is a scan, image and mask are swapped. Is it a probability map? {THRESHOLD_REMEDY}"
        )
    if not np.array_equal(rounded, array[is_foreground]):
        array = array.copy()
        array[is_foreground] = rounded
    return array


def _list_labels(array: NDArray, source: str) -> list[int]:
    if array.max() == 1 and (array.dtype.kind == "u" or array.min() >= 0):
        return [1]
    flat = array.ravel("K")
    labels = np.unique(flat[flat != 0])
    if not labels.size:
        raise RadloomError(f"{source} is empty: every voxel is 0. Export the segmentation again.")
    if labels.size > MAX_LABELS or labels[0] < 0 < labels.size - 1:
        raise RadloomError(
            f"{source} has {labels.size:,} distinct values from {labels[0]:g} to {labels[-1]:g}, so it "
            f"is no mask (the limit is {MAX_LABELS:,} labels, none negative). Are image and mask swapped?"
        )
    return [int(label) for label in labels]
