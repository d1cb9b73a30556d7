"""Quality checks of the cases of one image: whether they can be measured, and their voxel statistics."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from radloom.cohort.cases import Case
from radloom.core.diagnostics import collect_messages
from radloom.core.errors import RadloomError
from radloom.core.volumes import Image
from radloom.extraction.extractor import FEW_GREY_LEVELS
from radloom.extraction.settings import Settings
from radloom.imaging.grid_mapping import MIN_MEASURED_FRACTION, map_mask_to_image, remove_shear
from radloom.imaging.intensity.units import ImageProfile, compute_profile, convert_to_unit
from radloom.imaging.preview import extract_largest_slice
from radloom.imaging.region import Region
from radloom.io.masks.connected_components import describe_components
from radloom.io.masks.files import ALL_REGIONS, Segmentation
from radloom.runtime.mapping import describe_failure

ERROR, WARNING, NOTE = SEVERITIES = ("error", "warning", "note")
_MIN_TEXTURE_VOXELS = 27
_AIR_HU = -950


@dataclass(eq=False)
class CaseInspection:
    """`findings` are pairs of severity and message. Other fields are set as far as the case was read."""

    case: Case
    problems: list[tuple[str, str]] = field(default_factory=list)
    digest: str | None = None
    spacing: tuple[float, ...] | None = None
    profile: ImageProfile | None = None
    voxels: int = 0
    millilitres: float = 0
    median: float | None = None
    thumbnail: tuple[NDArray[np.uint8], NDArray[np.bool_]] | None = None

    @property
    def rank(self) -> int:
        """0 with an error, 1 with a warning, 2 with a note, 3 with none."""
        return min((SEVERITIES.index(severity) for severity, _ in self.problems), default=len(SEVERITIES))


def inspect_cases(task: tuple[list[Case], Settings, Callable[[], Image]]) -> list[CaseInspection]:
    """The cases share their image and mask files, which are read once."""
    cases, settings, read_image = task
    inspections = [CaseInspection(case) for case in cases]
    try:
        with collect_messages() as notes:
            image = read_image()
            profile = compute_profile(image)
            for inspection in inspections:
                inspection.profile = profile
            image = convert_to_unit(image, settings.intensity_unit)
            canonical = image.upright()
            digest = hashlib.sha256()
            for plane in canonical.array:
                digest.update(np.ascontiguousarray(plane, np.float32).data)
            for inspection in inspections:
                inspection.digest = digest.hexdigest()
                inspection.spacing = tuple(np.sort(image.grid.spacing).tolist())
            regions = cases[0].read_regions(image, settings)
            unsheared = remove_shear(canonical)
    except Exception as error:
        for inspection in inspections:
            inspection.problems.append((ERROR, describe_failure(error, inspection.case.image)))
        return inspections
    for inspection in inspections:
        try:
            with collect_messages() as case_notes:
                _inspect_case(inspection, unsheared, regions, settings)
            inspection.problems += [(WARNING, note) for note in notes + case_notes]
        except Exception as error:
            inspection.problems.append((ERROR, describe_failure(error, inspection.case.image)))
    return inspections


def _inspect_case(
    inspection: CaseInspection, image: Image, regions: Segmentation, settings: Settings
) -> None:
    mask = regions.mask(inspection.case.roi or settings.default_roi).upright()
    inside, box = map_mask_to_image(mask, image, min_fraction=MIN_MEASURED_FRACTION)
    inspection.thumbnail = extract_largest_slice(image, mask)
    values = image.array[box][inside]
    values = values[np.isfinite(values)]
    inspection.voxels = int(inside.sum())
    inspection.millilitres = inside.sum() * image.grid.voxel_volume / 1000
    if not values.size:
        raise RadloomError(f"{image.source} has no value in the region. Check the image and its mask.")
    inspection.median = float(np.median(values))
    inspection.problems += [
        (WARNING, message) for message in _list_region_warnings(image, values, inspection.median)
    ]
    normalise = settings.normalise
    # Bins cannot be checked if normalisation depends on another image, another region or the cohort.
    is_self_contained = not (
        normalise and (normalise.partner or normalise.tissue or normalise.needs_landmarks)
    )
    if is_self_contained and inspection.voxels >= _MIN_TEXTURE_VOXELS and values.min() < values.max():
        if normalise is not None:
            image = normalise.apply(image, inside, box)
        region = settings.resegment.apply(Region(image, box, inside, inside, image.grid.slice_axis))
        inspection.problems += [
            (WARNING, message) for message in _list_discretisation_warnings(region, settings, len(values))
        ]
    if mask.name == ALL_REGIONS and len(regions.names) > 1:
        inspection.problems.append(
            (NOTE, f"The labels {', '.join(regions.names)} are measured as one region.")
        )
    inspection.problems += [(NOTE, note) for note in describe_components(mask)]


def _list_region_warnings(image: Image, values: NDArray, median: float) -> list[str]:
    messages = []
    if values.size < _MIN_TEXTURE_VOXELS:
        messages.append(f"The region has only {values.size} voxels, too few for texture.")
    elif values.min() == values.max():
        messages.append(f"Every voxel of the region is {median:.4g}. Is the mask misplaced?")
    elif median == np.nanmin(image.array) or (image.unit == "HU" and median < _AIR_HU):
        messages.append(
            f"Most of the region lies in background or air ({median:.4g}). Is the mask misplaced?"
        )
    if values.size > 0.95 * image.array.size:
        messages.append("The region fills nearly the whole image. Is the mask inverted, or an image itself?")
    return messages


def _list_discretisation_warnings(region: Region, settings: Settings, voxel_count: int) -> list[str]:
    """Check the bins on the image's native grid, since resampling changes the range of values little."""
    values = region.values
    messages = []
    if len(values) < voxel_count / 2:
        messages.append(
            "Over half of the region is outside the settings' range. Is the image in another unit?"
        )
    lower = settings.resegment.fixed_range[0]
    bins = settings.discretise.fit_bins(values.min(), values.max(), lower, region.image.source)
    if (count := len(np.unique(bins.to_levels(np.unique(values))))) < FEW_GREY_LEVELS:
        noun = "levels" if count > 1 else "level"
        messages.append(
            f"The region fills only {count} grey {noun}, so its texture says little. "
            "If most cases do, choose narrower bins."
        )
    return messages
