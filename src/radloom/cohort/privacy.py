"""Resolving the rows that hide a directory's name, and keeping the headers' names out of messages."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from radloom.io.dicom.deidentification.identity import Identity
from radloom.io.dicom.files import iter_files
from radloom.io.dicom.series_index import SeriesIndex, read_intact_header
from radloom.io.dicom.tags import Tags
from radloom.io.images.itk_files import get_image_suffix

if TYPE_CHECKING:
    from radloom.cohort.cases import Case

_UID = re.compile(r"\d+(\.\d+)+")


def resolve_series_uids(cases: list[Case]) -> tuple[list[Case], dict[Path, Path]]:
    """Narrow each path that several patients share to the series that its row names by UID.

    `radloom scan` writes such rows where directories are named after patients. Each directory is indexed
    once, instead of once for each case. Returns the cases, and the written path of each narrowed one.
    """
    patient_ids: dict[Path, set[str]] = defaultdict(set)
    for case in cases:
        for path, selector in ((case.image, case.image_series), (case.mask, case.mask_series)):
            if path and selector and _UID.fullmatch(selector):
                patient_ids[path].add(case.patient_id)
    indices = {path: SeriesIndex(path) for path, ids in patient_ids.items() if len(ids) > 1 and path.is_dir()}
    written_paths: dict[Path, Path] = {}
    resolved = []
    for case in cases:
        image = case.image
        mask = case.mask
        if image in indices and (location := indices[image].locate_image(case.image_series or "")):
            written_paths[location] = image
            image = location
        if mask in indices and (location := indices[mask].locate_mask(case.mask_series or "")):
            written_paths[location] = mask
            mask = location
        resolved.append(replace(case, image=image, mask=mask))
    return resolved, written_paths


def read_patient_tags(cases: Iterable[Case]) -> list[Tags]:
    """Return the first header at each DICOM path of `cases`."""
    paths = dict.fromkeys(path for case in cases for path in (case.image, case.mask) if path)
    tags = []
    for path in paths:
        if os.path.isdir(path):  # noqa: PTH112 (never raises)
            candidates: Iterable[Path] = iter_files(path)
        else:
            candidates = [path] if os.path.isfile(path) and not get_image_suffix(path) else []  # noqa: PTH113
        if file := next(filter(None, map(read_intact_header, candidates)), None):
            tags.append(file.tags)
    return tags


def redact_paths(message: str, identity: Identity) -> str:
    """Redact only the words of `message` that are paths."""
    return re.sub(r"\S+", lambda word: identity.redact(word[0]) if os.sep in word[0] else word[0], message)
