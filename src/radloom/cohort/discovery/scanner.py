"""Searching a directory, and converting its scans and masks to the rows of a cohort file."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pandas as pd

from radloom.cohort.discovery.dicom import DicomSearch, read_all_headers, to_relative_path
from radloom.cohort.discovery.image_files import FileSearch
from radloom.cohort.discovery.layouts import LESION_NAME, remove_layout_words
from radloom.cohort.discovery.naming import name_channels, name_masks, name_timepoints
from radloom.cohort.discovery.people import warn_of_changed_ids
from radloom.cohort.discovery.types import DiscoveredMask, DiscoveredScan, Exclusion
from radloom.cohort.patient_ids import find_id_variants
from radloom.cohort.privacy import redact_paths
from radloom.core.diagnostics import emit_warning
from radloom.core.errors import RadloomError, format_list
from radloom.io.dicom.acquisition import ACQUISITION_COLUMNS
from radloom.io.dicom.deidentification.identity import Identity
from radloom.io.dicom.files import iter_files
from radloom.io.images.itk_files import get_image_suffix
from radloom.io.masks.files import ALL_REGIONS
from radloom.io.outputs import Outputs
from radloom.io.tables.output import publish_table
from radloom.runtime.context import RunContext
from radloom.runtime.events import Progress, no_progress

EXCLUSION_COLUMNS = ["patient_id", "path", "cause"]
_COLUMNS = (
    *("patient_id", "modality", "image", "mask", "roi", "roi_alias", "lesion", "timepoint"),
    *("image_series", "image_volume", "mask_series", "fill_gaps", "size", "spacing_mm", *ACQUISITION_COLUMNS),
)
_NAME_IN_PATH_MESSAGE = "Its path, or that of its mask, holds a patient's name or birth date. Rename that."
_LABELS = re.compile(r"\d+(\+\d+)*|all")


@dataclass(frozen=True, eq=False)
class ScannedCohort:
    """`table` is the cohort. `left_out` has each scan, mask or file that is not in it, with the cause."""

    table: pd.DataFrame
    left_out: pd.DataFrame


def scan(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    roi: str | Sequence[str] = (),
    aligned: bool = False,
    fill_gaps: bool = False,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> ScannedCohort:
    """Find the scans and masks under `folder` from their headers, and write the cohort file `output`.

    Parameters
    ----------
    folder : path
        The directory to search, recursively.
    output : path, optional
        The cohort file to write. Paths in the table are relative to its directory or, without it, to
        the working directory.
    roi : str or sequence of str, optional
        Patterns of the region names to keep, such as "GTV*", or labels, such as "1+4".
    aligned : bool, default False
        Whether a scan without a mask uses a mask of another scan in its frame of reference.
    fill_gaps : bool, default False
        Whether to include DICOM series with missing slices, which are then interpolated.
    overwrite : bool, default False
        Whether to replace a cohort file that was edited.
    jobs : int, optional
        The number of workers. By default, as many as the cores and free memory allow.
    progress : callable, optional
        Receives progress updates.

    Returns
    -------
    ScannedCohort
        `table` is the cohort. `left_out` lists each excluded scan, mask or file, with the reason.
    """
    context = RunContext.from_keywords(jobs, progress)
    root = Path(folder).resolve()
    base = (Path(output).parent if output else Path()).resolve()
    if not root.is_dir():
        raise RadloomError(f"{folder} is not a directory. Give the directory that holds the scans.")
    outputs = None if output is None else Outputs.from_paths([Path(output)], "scan", overwrite=overwrite)
    patterns = [roi] if isinstance(roi, str) else list(roi)
    paths = list(iter_files(root))
    headers = read_all_headers([path for path in paths if not get_image_suffix(path)], context)
    dicom = DicomSearch(headers, root, base, aligned)
    files = FileSearch(
        [path for path in paths if get_image_suffix(path)],
        root,
        dicom.scans,
        lambda name: _matches_any(name, patterns),
        aligned,
        context,
    )
    exclusions = dicom.exclusions + files.exclusions
    cohort_identity = Identity([*(file.tags for file in headers.files), *files.patient_tags])
    file_paths = {candidate.path for candidate in files.scans}
    included = []
    for candidate in sorted(
        dicom.scans + files.scans, key=lambda candidate: (candidate.patient_id, candidate.visit)
    ):
        _choose_masks(candidate, patterns)
        reason = _find_exclusion_reason(candidate, patterns, fill_gaps, base)
        reason = reason or _find_name_in_paths(candidate, cohort_identity, root)
        if reason:
            identity = None if candidate.path in file_paths else candidate.identity
            exclusions.append(Exclusion(candidate.patient_id, candidate.path, reason, identity))
        else:
            included.append(candidate)
    table = pd.DataFrame(_build_rows(included, patterns, base), columns=_COLUMNS, dtype=object).fillna("")
    table = table.loc[:, (table != "").any() | table.columns.isin(_COLUMNS[:4])]
    listed_ids = set(table["patient_id"])
    warn_of_changed_ids([person for person in dicom.people if person.patient_id in listed_ids])
    for spellings in find_id_variants(table["patient_id"]):
        message = (
            f"The ids {format_list(spellings)} differ only in case or spaces. In the cohort file, spell one "
            "patient's id one way, or give different patients clearly different ids."
        )
        emit_warning("similar_patient_ids", message)
    if outputs and len(table):
        publish_table(table, outputs)
    exclusion_rows = dict.fromkeys(
        _format_exclusion(candidate, cohort_identity, root, base) for candidate in exclusions
    )
    return ScannedCohort(table, pd.DataFrame(sorted(exclusion_rows), columns=EXCLUSION_COLUMNS))


def _format_exclusion(
    exclusion: Exclusion, cohort_identity: Identity, root: Path, base: Path
) -> tuple[str, ...]:
    reason = redact_paths(exclusion.reason.replace(str(root), to_relative_path(root, base)), cohort_identity)
    path = to_relative_path(exclusion.path, base) if exclusion.path else ""
    # A file with no readable header, or with none of DICOM's, may be anyone's.
    identity = exclusion.identity or cohort_identity
    return identity.redact(exclusion.patient_id), cohort_identity.redact(path), identity.redact(reason)


def _choose_masks(scan: DiscoveredScan, patterns: list[str]) -> None:
    """Keep the scan's masks if they give a region. If not, take the first fallback group that does."""
    for masks in (scan.masks, *scan.fallback_masks):
        if any(_select_regions(mask, patterns, scan) for mask in masks):
            scan.masks = masks
            return


def _find_exclusion_reason(scan: DiscoveredScan, patterns: list[str], fill_gaps: bool, base: Path) -> str:
    masks = scan.masks or [mask for group in scan.fallback_masks for mask in group]
    if not masks:
        return f"No mask was found for this {scan.channel}."
    if scan.missing_slices_error and not fill_gaps:
        return scan.missing_slices_error
    paths = (scan.path, *(mask.path for mask in masks))
    if any(scan.identity.is_in(to_relative_path(path, base)) for path in paths):
        return _NAME_IN_PATH_MESSAGE
    if not any(_select_regions(mask, patterns, scan) for mask in scan.masks):
        names = (name for mask in masks for name in mask.regions.values())
        return (
            f"No region of this {scan.channel} fits {format_list(patterns)}. "
            f"It has {format_list(names, max_count=30)}."
        )
    return ""


def _find_name_in_paths(scan: DiscoveredScan, cohort_identity: Identity, root: Path) -> str:
    """Return the exclusion reason if a path below `root` holds a name or birth date, or else `""`."""
    paths = (path for path in (scan.path, *(mask.path for mask in scan.masks)) if root in path.parents)
    # One patient called Post must not exclude every other patient's directory `post`.
    texts = (remove_layout_words(path.relative_to(root)) for path in paths)
    return _NAME_IN_PATH_MESSAGE if any(map(cohort_identity.is_in, texts)) else ""


def _select_regions(mask: DiscoveredMask, patterns: list[str], scan: DiscoveredScan) -> list[str]:
    if not mask.regions:
        if labels := [pattern for pattern in patterns if _LABELS.fullmatch(pattern)]:
            return labels
        return [ALL_REGIONS] if not patterns or _matches_any(mask.name, patterns) else []
    if ALL_REGIONS in patterns:
        return [ALL_REGIONS]
    return [
        str(number) if scan.identity.is_in(name) else name
        for number, name in mask.regions.items()
        if not patterns or _matches_any(name, patterns) or str(number) in patterns
    ]


def _matches_any(name: str, patterns: list[str]) -> bool:
    return any(name == pattern or fnmatchcase(name.casefold(), pattern.casefold()) for pattern in patterns)


def _compute_aliases(mask: DiscoveredMask, identity: Identity) -> dict[str, str]:
    """Return, by region number, what is left of each name that holds the patient's name or birth date."""
    aliases = {
        str(number): "_".join(re.findall(r"[^\W_]+", identity.redact(name)))
        for number, name in mask.regions.items()
        if identity.is_in(name)
    }
    counts = Counter([*aliases.values(), *mask.regions.values()])
    return {number: alias for number, alias in aliases.items() if counts[alias] == 1}


def _build_rows(scans: list[DiscoveredScan], patterns: list[str], base: Path) -> list[dict[str, Any]]:
    name_channels(scans)
    timepoints = name_timepoints(scans)
    lesions = {}
    for scan in timepoints:
        if match := re.fullmatch(rf"(?i)(?:(.*) )?({LESION_NAME.pattern})", timepoints[scan]):
            lesions[scan] = match[2]
            timepoints[scan] = match[1] or ""
    regions = {
        scan: [(mask, roi) for mask in scan.masks for roi in _select_regions(mask, patterns, scan)]
        for scan in scans
    }
    aliases = {mask: _compute_aliases(mask, scan.identity) for scan in scans for mask in scan.masks}
    mask_names = name_masks(
        {scan: [(mask, aliases[mask].get(roi) or roi) for mask, roi in regions[scan]] for scan in scans}
    )
    return [
        {
            **{
                name: scan.identity.redact(value) if isinstance(value, str) else value
                for name, value in scan.acquisition.items()
            },
            "patient_id": scan.patient_id,
            "modality": scan.channel,
            "image": to_relative_path(scan.path, base),
            "mask": to_relative_path(mask.path, base),
            "roi": roi,
            "roi_alias": aliases[mask].get(roi, ""),
            "lesion": " ".join(
                filter(None, (lesions.get(scan), mask_names.get((scan, mask, aliases[mask].get(roi) or roi))))
            ),
            "timepoint": timepoints.get(scan, ""),
            "image_series": scan.series,
            "image_volume": scan.volume,
            "mask_series": mask.series,
            "fill_gaps": "yes" if scan.missing_slices_error else "",
            "size": " x ".join(map(str, scan.grid.shape[::-1])),
            "spacing_mm": " x ".join(f"{step:.4g}" for step in scan.grid.spacing[::-1]),
        }
        for scan in scans
        for mask, roi in regions[scan]
    ]
