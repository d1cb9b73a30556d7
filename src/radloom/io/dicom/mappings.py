"""The mappings from a frame's stored values to its real values: the rescale, and Real World Values."""

from dataclasses import dataclass
from math import inf, isclose

import numpy as np
from numpy.typing import NDArray

from radloom.core.errors import RadloomError
from radloom.io.dicom.tags import Tags

UNITLESS = "1"
HOUNSFIELD = "[hnsf'U]"


@dataclass(frozen=True)
class ValueMapping:
    """Maps the stored values from `first` to `last`, through `table` if there is one, or else linearly."""

    slope: float = 1
    intercept: float = 0
    first: float = -inf
    last: float = inf
    table: tuple[float, ...] | None = None

    def apply(self, stored: NDArray) -> NDArray[np.float64]:
        if self.table is None:
            return stored * np.float64(self.slope) + self.intercept
        return np.array(self.table)[stored.astype(int) - int(self.first)]


def get_rescale(tags: Tags, source: object) -> ValueMapping:
    slope = tags.get("DoseGridScaling") or tags.get("RescaleSlope", (1,))
    intercept = tags.get("RescaleIntercept", (0,))
    if isinstance(slope, str) or isinstance(intercept, str):
        raise RadloomError(f"{source}: its rescale is not a number. Export it again.")
    return ValueMapping(slope[0], intercept[0])


def get_mappings_by_unit(tags: Tags) -> dict[str, list[ValueMapping]]:
    """The Real World Value Mappings by UCUM code. Several of one unit cover different stored values."""
    mappings: dict[str, list[ValueMapping]] = {}
    for item in tags.get("RealWorldValueMappingSequence", []):
        if mapping := _parse_mapping(item, tags):
            mappings.setdefault(item.get_text("CodeValue", "LongCodeValue") or UNITLESS, []).append(mapping)
    return mappings


def _parse_mapping(item: Tags, tags: Tags) -> ValueMapping | None:
    first = item.get_stored_value("RealWorldValueFirstValueMapped", tags)
    last = item.get_stored_value("RealWorldValueLastValueMapped", tags)
    slope = item.get_number("RealWorldValueSlope")
    intercept = item.get_number("RealWorldValueIntercept") or 0
    if not slope:
        table = item.get("RealWorldValueLUTData")
        if first is None or not isinstance(table, tuple):
            return None
        return ValueMapping(first=first, last=first + len(table) - 1, table=table)
    # The rescale holds for every stored value, and 16-bit limits cannot describe wider pixels.
    is_rescale = isclose(slope, tags.get_number("RescaleSlope") or 1, rel_tol=1e-5) and isclose(
        intercept, tags.get_number("RescaleIntercept") or 0, rel_tol=1e-5
    )
    is_single = len(tags["RealWorldValueMappingSequence"]) == 1
    if first is None or last is None or first >= last or tags.get_integer("BitsAllocated") > 16:
        return ValueMapping(slope, intercept)
    if is_rescale and is_single:
        return ValueMapping(slope, intercept)
    return ValueMapping(slope, intercept, first, last)


def list_mapped_units(tags: Tags) -> list[str]:
    """The units in which a frame can be read. Empty if its rescale gives its values, and for PET."""
    modality = tags.get_text("Modality")
    if "RealWorldValueMappingSequence" not in tags or modality == "PT":
        return []
    units = list(get_mappings_by_unit(tags))
    if modality == "CT" and HOUNSFIELD in units:
        return [HOUNSFIELD]
    # The rescale of an original CT image gives HU, unless RescaleType says otherwise.
    is_original = (
        tags.get_text("FrameType", "ImageType").startswith("ORIGINAL") and "RescaleIntercept" in tags
    )
    if modality == "CT" and tags.get("RescaleType", "HU" if is_original else "") == "HU":
        return []
    return [unit for unit in units if unit != UNITLESS] or units


def apply_mappings(stored: NDArray, mappings: list[ValueMapping]) -> NDArray[np.float64]:
    """NaN where no mapping covers the stored value."""
    values = np.full(stored.shape, np.nan)
    for mapping in reversed(mappings):
        is_mapped = (stored >= mapping.first) & (stored <= mapping.last)
        values[is_mapped] = mapping.apply(stored[is_mapped])
    return values
