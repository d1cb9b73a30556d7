"""The scans, masks and exclusions that the search of a directory yields."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from radloom.core.geometry import Grid
from radloom.io.dicom.deidentification.identity import Identity

_EMPTY_IDENTITY = Identity([])


@dataclass(frozen=True, eq=False)
class DiscoveredMask:
    """`regions` is empty for a label image, whose header does not list them."""

    path: Path
    regions: dict[int, str] = field(default_factory=dict)
    name: str = ""
    series: str = ""


@dataclass(eq=False)
class DiscoveredScan:
    patient_id: str
    channel: str
    path: Path
    grid: Grid
    visit: str = ""
    """Sorts one patient's visits in time."""
    location: Path = field(kw_only=True)
    """Where its files are. `path` may be a directory above, to hide a name."""
    is_dated: bool = False
    """Whether `visit` is a date, which is not to be shown."""
    series: str = ""
    volume: str = ""
    detail: str = ""
    """What distinguishes it from another scan of the same channel and visit."""
    acquisition: dict[str, Any] = field(default_factory=dict)
    masks: list[DiscoveredMask] = field(default_factory=list)
    fallback_masks: list[list[DiscoveredMask]] = field(default_factory=list)
    """The masks of each aligned scan, the best first. One list is used if `masks` gives no region."""
    missing_slices_error: str = ""
    """The error from reading it without `fill_gaps`, or `""`."""
    identity: Identity = _EMPTY_IDENTITY


@dataclass(frozen=True)
class Exclusion:
    patient_id: str
    path: Path | None
    reason: str
    identity: Identity | None = None
    """`None` if the patient is unknown."""


def set_fallback_masks(
    scan: DiscoveredScan, donors: list[DiscoveredScan], unpaired_masks: list[DiscoveredMask]
) -> None:
    """Set `scan.fallback_masks`: first those that no scan owns, then those of the donors on its grid."""
    ordered_donors = sorted(
        donors, key=lambda donor: (donor.visit != scan.visit, not donor.grid.matches(scan.grid))
    )
    scan.fallback_masks = [unpaired_masks, *(donor.masks for donor in ordered_donors if donor is not scan)]
