"""Finding a series or a mask by its UID in a directory that holds many, with one pass over the headers."""

import os
import time
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from radloom.core.errors import RadloomError
from radloom.io.dicom.files import DicomFile, iter_files, read_header

# Timestamps are too coarse to distinguish two changes in quick succession.
_MIN_DIRECTORY_AGE_SECONDS = 2


class SeriesIndex:
    """The narrowest path below `directory` for each image series' UID and each mask's SOP instance UID."""

    def __init__(self, directory: Path) -> None:
        # For each UID, one file in each directory that holds the series.
        self._image_files: dict[str, dict[Path, Path]] = defaultdict(dict)
        self._mask_files: dict[str, list[Path]] = defaultdict(list)
        self._unplaced_series: set[str] = set()
        for path in iter_files(directory):
            if (file := read_intact_header(path)) is None:
                continue
            if file.is_mask:
                self._mask_files[file.tags.get_text("SOPInstanceUID")].append(path)
            elif file.is_image:
                self._image_files[file.series_uid].setdefault(path.parent, path)
                if "ImagePositionPatient" not in file.frames[0]:
                    self._unplaced_series.add(file.series_uid)

    def locate_image(self, series_uid: str) -> Path | None:
        if not (files := self._image_files.get(series_uid)):
            return None
        # A file stands for its whole series, but a radiograph's file stands for that image alone.
        if len(files) == 1 and series_uid not in self._unplaced_series:
            return next(iter(files.values()))
        return Path(os.path.commonpath(files))

    def locate_mask(self, instance_uid: str) -> Path | None:
        if not (paths := self._mask_files.get(instance_uid)):
            return None
        if len({path.stat().st_size for path in paths}) == 1:
            return paths[0]
        return Path(os.path.commonpath(paths))


def read_intact_header(path: Path) -> DicomFile | None:
    """Return the header, or `None` for a file that is damaged or is not DICOM."""
    try:
        return read_header(path)
    except RadloomError:
        return None


def list_series_candidates(file: DicomFile) -> list[Path]:
    """Return the files beside `file`, without those that are known to belong to another series.

    Without this, each patient of a flat export would read the headers of all the others.
    """
    directory = file.path.parent
    status = directory.stat()
    if time.time() - status.st_mtime > _MIN_DIRECTORY_AGE_SECONDS:
        paths_by_series = _group_paths_by_series(directory, status.st_ino, status.st_mtime_ns)
        # A file that was rewritten in place leaves its directory's time unchanged.
        if file.path in (paths := paths_by_series.get(file.series_uid, [])):
            return sorted(paths + paths_by_series.get(None, []))
    return list(iter_files(directory, recursive=False))


@lru_cache(maxsize=16)
def _group_paths_by_series(directory: Path, *version: int) -> dict[str | None, list[Path]]:
    """`None` has the files with no readable header. `version` is only part of the cache's key."""
    paths_by_series: dict[str | None, list[Path]] = {}
    for path in iter_files(directory, recursive=False):
        file = read_intact_header(path)
        paths_by_series.setdefault(file.series_uid if file else None, []).append(path)
    return paths_by_series
