"""Separating acquisitions of one series that cover the same range without sharing every slice position."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from radloom.io.dicom.tags import Tags
from radloom.io.dicom.times import get_acquisition_datetime

_MIN_PAUSE_SECONDS = 5
# A package of interleaved slices has steps of at least twice the nominal one.
_MAX_RELATIVE_STEP = 1.75
_MIN_OVERLAP_FRACTION = 0.5


def split_interleaved(
    frames: Sequence[Tags], locations: Sequence[float], contrasts: Sequence[Callable[[Tags], Hashable]]
) -> list[list[int]]:
    """The frame indices of each acquisition, or an empty list if the frames are one volume.

    `locations` are in mm along the normal, in ascending order. Groups of frames are separate volumes if two
    of them cover the same range and each does so without gaps. Consecutive table positions fail the first
    condition, and MR's packages of odd and even slices fail the second.
    """
    for keys in _generate_keys(frames, contrasts):
        groups = defaultdict(list)
        for index, key in enumerate(keys):
            groups[key].append(index)
        if not 1 < len(groups) <= len(frames) / 2:
            continue
        slabs = [np.unique([locations[index] for index in indices]) for indices in groups.values()]
        slabs = [slab for slab in slabs if len(slab) > 1]
        if _has_overlap(slabs) and all(_is_contiguous(slab, frames[0]) for slab in slabs):
            return list(groups.values())
    return []


def _generate_keys(
    frames: Sequence[Tags], contrasts: Sequence[Callable[[Tags], Hashable]]
) -> Iterator[Sequence[Hashable]]:
    """For each criterion that may separate acquisitions, every frame's value."""
    for contrast in contrasts:
        yield [contrast(tags) for tags in frames]
    numbers = [tags.get_number("FrameAcquisitionNumber", "AcquisitionNumber") for tags in frames]
    # An axial scan numbers each table position, and a slow one pauses between them: the fewer groups win.
    yield from sorted([numbers, _count_pauses(frames)], key=lambda keys: len(set(keys)))


def _count_pauses(frames: Sequence[Tags]) -> Sequence[Hashable]:
    """For each frame, the number of pauses in the acquisition before it. Empty if a time is missing."""
    times = [time for tags in frames if (time := get_acquisition_datetime(tags))]
    if len(times) < len(frames):
        return []
    seconds, indices = np.unique([(time - times[0]).total_seconds() for time in times], return_inverse=True)
    return np.append(0, np.cumsum(np.diff(seconds) > _MIN_PAUSE_SECONDS))[indices].tolist()


def _has_overlap(slabs: list[NDArray]) -> bool:
    slabs = sorted(slabs, key=lambda slab: slab[0])
    furthest = 0
    for index, slab in enumerate(slabs[1:], 1):
        earlier = slabs[furthest]
        # An earlier slab whose gap `slab` fills has no slices in their common range.
        shared = earlier[(earlier >= slab[0]) & (earlier <= slab[-1])]
        overlap = len(shared) * np.median(np.diff(earlier))
        if overlap > _MIN_OVERLAP_FRACTION * min(np.ptp(earlier), np.ptp(slab)):
            return True
        if slab[-1] > earlier[-1]:
            furthest = index
    return False


def _is_contiguous(slab: NDArray, tags: Tags) -> bool:
    is_mr = tags.get_text("Modality") == "MR"
    # Only MR is required to give the distance between slice centres as SpacingBetweenSlices.
    keywords = ("SpacingBetweenSlices", "SliceThickness") if is_mr else ("SliceThickness",)
    if not (nominal_step := abs(tags.get_number(*keywords) or 0)):
        return not is_mr
    return bool(np.median(np.diff(slab)) < _MAX_RELATIVE_STEP * nominal_step)
