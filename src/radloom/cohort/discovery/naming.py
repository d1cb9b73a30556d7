"""Naming channels, time points and masks so that each name means the same thing in every patient."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date

from radloom.cohort.column_prefixes import compute_name_key
from radloom.cohort.discovery.layouts import is_generic_mask_name
from radloom.cohort.discovery.types import DiscoveredMask, DiscoveredScan
from radloom.cohort.modalities import find_matching_name
from radloom.io.dicom.series import group_by

# The first that matches counts.
_CONTRAST_PHASES = {
    "unenhanced": r"unenhanced|non ?contrast|pre ?contrast|nativ\w*|plain",
    "arterial": r"art|arteri\w+",
    "venous": r"ven|venous|ven(oe|ö)s\w*|portal\w*|pvp?",
    "delayed": r"delay\w*|late|equilibrium",
}

RegionsByScan = Mapping[DiscoveredScan, Sequence[tuple[DiscoveredMask, str]]]
"""Each scan's masks, with the name of each region that is kept."""


def name_channels(scans: list[DiscoveredScan]) -> None:
    """Add a suffix to the channel of scans that a patient has several of at one visit."""
    for channel_scans in group_by(scans, lambda scan: scan.channel):
        visits = group_by(channel_scans, lambda scan: (scan.patient_id, scan.visit))
        suffixes = _compute_suffixes(visits, {scan: scan.detail for scan in channel_scans})
        phases = {scan: _find_contrast_phase(scan) for scan in channel_scans}
        # Series are numbered in their order, which says nothing when a patient lacks one phase.
        phased_scans = group_by((scan for scan in channel_scans if phases[scan]), suffixes.__getitem__)
        if any(len({phases[scan] for scan in same_suffix}) > 1 for same_suffix in phased_scans):
            suffixes = {
                scan: "_".join(filter(None, (phases[scan], _format_ordinal(number))))
                for visit in visits
                for same_phase in group_by(visit, phases.__getitem__)
                for number, scan in enumerate(same_phase, 1)
            }
        for scan in channel_scans:
            scan.channel = "_".join(filter(None, (scan.channel, suffixes[scan])))


def _compute_suffixes(
    visits: list[list[DiscoveredScan]], details: Mapping[DiscoveredScan, str]
) -> dict[DiscoveredScan, str]:
    suffixes: dict[DiscoveredScan, str] = {}
    used_details = set()
    for visit in (visit for visit in visits if len(visit) > 1):
        if len({details[scan] for scan in visit}) == len(visit):
            suffixes |= {scan: details[scan] for scan in visit}
            used_details |= {details[scan] for scan in visit}
        else:
            suffixes |= {scan: _format_ordinal(number) for number, scan in enumerate(visit, 1)}
    sole_scans = (visit[0] for visit in visits if len(visit) == 1)
    return suffixes | {scan: details[scan] if details[scan] in used_details else "" for scan in sole_scans}


def _format_ordinal(number: int) -> str:
    return str(number) if number > 1 else ""


def _find_contrast_phase(scan: DiscoveredScan) -> str:
    return find_matching_name(f"{scan.detail} {scan.acquisition.get('description', '')}", _CONTRAST_PHASES)


def name_timepoints(scans: list[DiscoveredScan]) -> dict[DiscoveredScan, str]:
    """Return a time point for each scan of a channel that some patient has had more than once."""
    repeated_channels = {
        history[0].channel
        for history in group_by(scans, lambda scan: (scan.patient_id, scan.channel))
        if len(history) > 1
    }
    timepoints = {}
    repeated_scans = (scan for scan in scans if scan.channel in repeated_channels)
    for patient_scans in group_by(repeated_scans, lambda scan: scan.patient_id):
        histories = group_by(patient_scans, lambda scan: scan.channel)
        longest_history = max(histories, key=len)
        for history in histories:
            for scan, index in zip(history, _match_visits(history, longest_history), strict=True):
                timepoints[scan] = f"visit{index + 1}" if scan.is_dated else scan.visit
    return timepoints


def _match_visits(history: list[DiscoveredScan], longest_history: list[DiscoveredScan]) -> Sequence[int]:
    """Return each scan's visit index. Where a channel missed a visit, the nearest date decides."""
    if len(history) < len(longest_history):
        with suppress(ValueError):
            dates = list(map(_parse_visit_date, longest_history))
            indices = [
                min(range(len(dates)), key=lambda index: abs(dates[index] - scan_date))
                for scan_date in map(_parse_visit_date, history)
            ]
            if len(set(indices)) == len(indices):
                return indices
    return range(len(history))


def _parse_visit_date(scan: DiscoveredScan) -> date:
    return date.fromisoformat(re.sub(r"\D", "", scan.visit.partition(" ")[0]))


def name_masks(regions: RegionsByScan) -> dict[tuple[DiscoveredScan, DiscoveredMask, str], str]:
    """Return a name for each mask of a channel in which two masks of a scan have a region of one name.

    That is so for two readers' masks, and for a file for each lesion.
    """
    names = {}
    for scans in group_by(regions, lambda scan: scan.channel):
        groups = [
            [(scan, mask, region) for mask, region in same_region]
            for scan in scans
            for same_region in group_by(regions[scan], lambda pair: pair[1])
        ]
        clashes = [[mask.name for _, mask, _ in group] for group in groups if len(group) > 1]
        if not clashes:
            continue
        counts = Counter(name for clash in clashes for name in clash)
        keys = set(map(compute_name_key, counts))
        are_named = all(all(clash) and len(set(clash)) == len(clash) for clash in clashes)
        for group in groups:
            for number, (scan, mask, region) in enumerate(group, 1):
                if not are_named:
                    name = f"mask{number}"
                elif compute_name_key(mask.name) not in keys and is_generic_mask_name(mask.name):
                    name = counts.most_common(1)[0][0]
                else:
                    name = mask.name
                names[scan, mask, region] = name
    return names
