"""Sorting frames into stacks: one for each series, and for each echo, b-value or phase in it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radloom.io.dicom.diffusion import get_b_value, get_gradient
from radloom.io.dicom.files import DicomFile
from radloom.io.dicom.interleaving import split_interleaved
from radloom.io.dicom.mappings import list_mapped_units
from radloom.io.dicom.tags import Tags
from radloom.io.dicom.times import UNDATED, get_acquisition_datetime, parse_datetime
from radloom.io.dicom.ultrasound import group_regions_by_scale

SAME_SLICE_MM = 0.005
_GEOMETRY_TOLERANCE = 1e-3
_TIME_AND_ANGLE_KEYWORDS = ("FrameTime", "FrameTimeVector", "TimeSliceVector", "AngularViewVector")


class Frame(NamedTuple):
    file: DicomFile
    number: int
    """Its index in the file, from 0."""
    tags: Tags


@dataclass(frozen=True, eq=False)
class Stack:
    """The frames of one volume, in the order of their positions."""

    frames: tuple[Frame, ...] = field(repr=False)
    copies: int = 0
    """How many frames of its series were left out as copies of others."""
    unit: str | None = None
    """The unit of the Real World Value Mapping that gives its values, if one does. PET chooses its own."""
    view_index: int | None = None
    """Which view is read, if an ultrasound image shows several at different scales."""

    @property
    def tags(self) -> Tags:
        return self.frames[0].tags

    @cached_property
    def files(self) -> list[DicomFile]:
        return list(dict.fromkeys(frame.file for frame in self.frames))

    @property
    def placed(self) -> bool:
        return get_position(self.frames[0]) is not None

    @property
    def frame_step(self) -> float:
        """The distance in mm between frames that have no positions, or 0 if the header states none."""
        thickness = self.tags.get_number("SliceThickness") if len(self.frames) > 1 else None
        return abs(self.tags.get_number("SpacingBetweenSlices") or thickness or 0)

    @property
    def is_cine(self) -> bool:
        """Whether its frames are times or projections, or nothing shows that they are slices."""
        if len(self.frames) == 1 or self.placed:
            return False
        # 3D ultrasound is exported with a nominal FrameTime beside its SpacingBetweenSlices.
        is_timed = any(keyword in self.tags for keyword in _TIME_AND_ANGLE_KEYWORDS)
        return not (self.tags.get_number("SpacingBetweenSlices") if is_timed else self.frame_step)


def group_by[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def compute_normal(tags: Tags) -> NDArray:
    a, b, c, d, e, f = tags["ImageOrientationPatient"]
    return np.array([b * f - c * e, c * d - a * f, a * e - b * d])


def get_position(frame: Frame) -> tuple[float, ...] | None:
    """The centre of a frame's first pixel, if the header places it."""
    tags = frame.tags
    corner = tags.get_numbers("ImagePositionPatient", 3)
    if corner is None or tags.get_numbers("ImageOrientationPatient", 6) is None:
        return None
    if len(frame.file.frames) == 1 or tags is not frame.file.tags:
        return corner
    # Dose grids and SPECT place only their first frame.
    if offsets := tags.get_numbers("GridFrameOffsetVector", len(frame.file.frames)):
        return tuple(corner + compute_normal(tags) * (offsets[frame.number] - offsets[0]))
    step = tags.get_number("SpacingBetweenSlices")
    # Gated SPECT repeats its slices for each time slot.
    slice_numbers = tags.get_numbers("SliceVector", len(frame.file.frames))
    index = slice_numbers[frame.number] - slice_numbers[0] if slice_numbers else frame.number
    return tuple(corner + compute_normal(tags) * step * index) if step else None


def get_echo_time(tags: Tags) -> float | None:
    if tags.vendor == "UIH" and "EchoTime" in tags:
        return tags.get_number("EchoTime")  # Its classic files store the echo spacing as EffectiveEchoTime.
    return tags.get_number("EffectiveEchoTime", "EchoTime")


def get_image_type(tags: Tags) -> str:
    return tags.get_text("FrameType", "ImageType")


# Frames that differ in one of these are never one volume, if any of them share a position.
_CONTRASTS: tuple[Callable[[Tags], Hashable], ...] = (
    get_image_type,
    get_echo_time,
    lambda tags: tags.get_text("ComplexImageComponent", "GEComplexComponent"),
    get_b_value,
    get_gradient,
    lambda tags: tags.get("InversionTime"),
    lambda tags: tags.get("StackID"),
    lambda tags: tags.get_number("TemporalPositionIndex", "TemporalPositionIdentifier"),
)


def build_stacks(files: list[DicomFile]) -> list[Stack]:
    """The volumes of one series, in the order of their acquisition. Of two copies, the first counts."""
    frames = [Frame(file, number, tags) for file in files for number, tags in enumerate(file.frames)]
    distinct = [group[0] for group in group_by(frames, _get_identity_key)]
    # Some scanners put the scout view among the slices.
    slices = [frame for frame in distinct if "LOCALIZER" not in get_image_type(frame.tags)] or distinct
    placed = [frame for frame in slices if get_position(frame)]
    volumes = group_by((frame for frame in slices if not get_position(frame)), _get_view_key)
    for geometry_group in _group_by_geometry(placed):
        volumes += _split_volumes(geometry_group, _locate_slices(geometry_group))
    if len(volumes) > 1:
        volumes.sort(key=lambda volume: min(map(_get_acquisition_order_key, volume)))
    return [
        Stack(tuple(volume), len(frames) - len(distinct), unit, view_index)
        for volume in volumes
        for unit in tuple(list_mapped_units(volume[0].tags)) or (None,)
        for view_index in _list_view_indices(volume[0])
    ]


def _list_view_indices(frame: Frame) -> list[int | None]:
    view_count = len(group_regions_by_scale(frame.tags))
    return [*range(view_count)] if view_count > 1 and not get_position(frame) else [None]


def _get_view_key(frame: Frame) -> Hashable:
    """Planar NM stores the views of all detectors and energy windows in one file."""
    count = len(frame.file.frames)
    vectors = (frame.tags.get_numbers(keyword, count) for keyword in ("EnergyWindowVector", "DetectorVector"))
    return frame.file, *(vector[frame.number] for vector in vectors if vector)


def _get_identity_key(frame: Frame) -> Hashable:
    tags = frame.tags
    instance = tags.get("SOPInstanceUID") or frame.file
    return instance, frame.number, tags.get("InstanceNumber"), tags.get("ImagePositionPatient")


def _get_acquisition_order_key(frame: Frame) -> tuple:
    tags = frame.tags
    return (
        tags.get_integer("TemporalPositionIndex") or tags.get_integer("TemporalPositionIdentifier"),
        get_acquisition_datetime(tags) or UNDATED,
        tags.get_number("TriggerTime") or 0,
        tags.get_integer("InstanceNumber"),
        parse_datetime(tags.get_text("ContentDate"), tags.get_text("ContentTime")) or UNDATED,
        frame.number,
    )


def _group_by_geometry(frames: list[Frame]) -> list[list[Frame]]:
    """Group by size, spacing and direction, allowing for rounding."""
    keywords = ("FrameOfReferenceUID", "Rows", "Columns", "PixelSpacing", "ImageOrientationPatient")
    groups: list[tuple[list, NDArray, list[Frame]]] = []
    for group in group_by(frames, lambda frame: tuple(map(frame.tags.get, keywords))):
        tags = group[0].tags
        exact = [tags.get(keyword) for keyword in keywords[:3]]
        rounded = np.array(tags["ImageOrientationPatient"] + (tags.get_numbers("PixelSpacing", 2) or (0, 0)))
        for group_exact, group_rounded, group_frames in groups:
            if exact == group_exact and np.abs(rounded - group_rounded).max() < _GEOMETRY_TOLERANCE:
                group_frames += group
                break
        else:
            groups.append((exact, rounded, group))
    return [group_frames for _, _, group_frames in groups]


def compute_slice_ranks(heights: NDArray) -> NDArray:
    """The dense rank of each height, from 0. Heights within `SAME_SLICE_MM` share a rank."""
    order = np.argsort(heights)
    levels = np.zeros(len(heights), int)
    levels[order[1:]] = np.cumsum(np.diff(heights[order]) > SAME_SLICE_MM)
    return levels


def _locate_slices(frames: list[Frame]) -> Callable[[Frame], float]:
    """Each frame's position along the normal in mm. Frames of one slice get exactly the same value."""
    heights = np.array([get_position(frame) for frame in frames]) @ compute_normal(frames[0].tags)
    levels = compute_slice_ranks(heights)
    first_indices = np.unique(levels, return_index=True)[1]
    locations = dict(zip(map(id, frames), heights[first_indices][levels].tolist(), strict=True))
    return lambda frame: locations[id(frame)]


def _split_volumes(frames: list[Frame], get_location: Callable[[Frame], float]) -> list[list[Frame]]:
    frames = sorted(frames, key=get_location)
    parts = _split_repeated(frames, get_location)
    if not parts:
        groups = split_interleaved(
            [frame.tags for frame in frames], list(map(get_location, frames)), _CONTRASTS
        )
        parts = [[frames[index] for index in indices] for indices in groups]
    # If slices are still repeated, reading the volume will name them.
    return [volume for part in parts for volume in _split_volumes(part, get_location)] or [frames]


def _split_repeated(frames: list[Frame], get_location: Callable[[Frame], float]) -> list[list[Frame]]:
    """Separate frames that share positions. Empty if none do, or if nothing separates them."""
    counts = Counter(map(get_location, frames))
    if len(counts) == len(frames):
        return []
    for contrast in _CONTRASTS:
        parts = group_by(frames, lambda frame: contrast(frame.tags))  # noqa: B023 (used at once)
        if 1 < len(parts) <= max(counts.values()):
            return parts
    if len(set(counts.values())) > 1:
        return []
    repeats = [sorted(group, key=_get_acquisition_order_key) for group in group_by(frames, get_location)]
    return [list(volume) for volume in zip(*repeats, strict=True)]
