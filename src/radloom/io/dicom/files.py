"""Finding DICOM files, and reading their headers without their pixels."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from radloom.core.errors import RadloomError
from radloom.io.dicom.sequence_cache import UNDEFINED_LENGTH, SequenceCache, cached_sequences
from radloom.io.dicom.tags import Tags, flatten_dataset, get_tag_dictionary
from radloom.io.errors import translate_read_errors

MASK_MODALITIES = ("RTSTRUCT", "SEG")
MAX_FRAMES = 1_000_000
PIXEL_KEYWORDS = {0x7FE00010: "PixelData", 0x7FE00008: "FloatPixelData", 0x7FE00009: "DoubleFloatPixelData"}
_ROI_CONTOUR_SEQUENCE_TAG = 0x30060039
_PER_FRAME_GROUPS_TAG = 0x52009230
# The sequences that `_read_frame_tags` and `_read_mask_metadata` read.
_REQUIRED_SEQUENCE_TAGS = (_PER_FRAME_GROUPS_TAG, 0x00081115, 0x00620002, 0x30060010, 0x30060020)
_MIN_FILE_AGE_SECONDS = 2


@dataclass(frozen=True, eq=False)
class DicomFile:
    """A header. `frames` has the attributes of each frame; `regions` and `drawn_on` are those of a mask."""

    path: Path
    tags: Tags
    syntax: str
    pixel_keyword: str | None
    pixel_offset: int
    frames: tuple[Tags, ...] = field(default=(), repr=False)
    regions: dict[int, str] = field(default_factory=dict)
    drawn_on: frozenset[str] = frozenset()

    @property
    def series_uid(self) -> str:
        return self.tags.get_text("SeriesInstanceUID")

    @property
    def is_mask(self) -> bool:
        return self.tags.get_text("Modality") in MASK_MODALITIES

    @property
    def is_image(self) -> bool:
        return bool(self.frames) and not self.is_mask


def is_dicom(path: Path) -> bool:
    """Whether a file starts as DICOM does. Exports use any name, and old ones lack the preamble."""
    try:
        with path.open("rb") as file:
            return _has_dicom_prefix(file.read(132))
    except OSError, ValueError:
        return False


def _has_dicom_prefix(start: bytes) -> bool:
    return start[128:] == b"DICM" or (start[:2] in (b"\x08\0", b"\x02\0") and start[3:4] == b"\0")


def iter_files(directory: Path, *, recursive: bool = True) -> Iterator[Path]:
    """Yield every non-hidden file in a fixed order. Symlinks are followed, each directory once."""
    visited = set()
    for parent, subdirectories, names in os.walk(directory, followlinks=True):
        if (real_path := os.path.realpath(parent)) in visited:
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(
            name for name in subdirectories if recursive and not name.startswith((".", "__MACOSX"))
        )
        parent_path = Path(parent)
        yield from (parent_path / name for name in sorted(names) if not name.startswith("."))


def read_header(path: Path) -> DicomFile | None:
    """The header, or `None` for a file that is not DICOM."""
    if not path.is_file():
        return None
    status = path.stat()
    # Timestamps are too coarse to distinguish two changes in quick succession, so a new file is not cached.
    if time.time() - status.st_mtime < _MIN_FILE_AGE_SECONDS:
        return _parse_header(path)
    return _parse_header_cached(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def read_headers(paths: list[Path]) -> tuple[list[DicomFile], list[str]]:
    """The DICOM files among `paths`, and a message for each that is damaged."""
    files = []
    damaged = []
    for path in paths:
        try:
            if file := read_header(path):
                files.append(file)
        except RadloomError as error:
            damaged.append(str(error))
    return files, damaged


@lru_cache(maxsize=50_000)
def _parse_header_cached(path: Path, *version: int) -> DicomFile | None:
    """The cases of a cohort often share a directory. `version` is only part of the cache key."""
    return _parse_header(path)


def clear_header_cache() -> None:
    _parse_header_cached.cache_clear()
    cached_sequences.clear()


def _parse_header(path: Path) -> DicomFile | None:
    from pydicom.filereader import read_partial

    pixel_keyword = None
    offset = 0

    def is_bulk_element(tag: int, value_representation: str | None, length: int) -> bool:
        nonlocal pixel_keyword, offset
        if sequence_cache.pending:
            sequence_cache.store_sequence()
        if (tag := int(tag)) in PIXEL_KEYWORDS:
            pixel_keyword = PIXEL_KEYWORDS[tag]
            offset = file.tell()
            return True
        if tag == _ROI_CONTOUR_SEQUENCE_TAG:
            return True
        if (
            length == UNDEFINED_LENGTH
            and tag not in _REQUIRED_SEQUENCE_TAGS
            and tag not in get_tag_dictionary()
        ):
            sequence_cache.skip(tag, value_representation)
        return False

    with translate_read_errors(path), path.open("rb") as file:
        if not _has_dicom_prefix(file.read(132)):
            return None
        file.seek(0)
        sequence_cache = SequenceCache(file)
        dataset = read_partial(file, is_bulk_element, force=True)
        tags = flatten_dataset(dataset)
        syntax = str(dataset.file_meta.get("TransferSyntaxUID") or "1.2.840.10008.1.2")
        if pixel_keyword is None and _should_have_pixels(dataset, tags):
            raise EOFError("it ends before its pixels")
        frames = _read_frame_tags(dataset, tags) if pixel_keyword else ()
        regions, referenced_series = _read_mask_metadata(dataset, tags)
        return DicomFile(path, tags, syntax, pixel_keyword, offset, frames, regions, referenced_series)


def _should_have_pixels(dataset: Any, tags: Tags) -> bool:
    sop_class_name = getattr(dataset.file_meta.get("MediaStorageSOPClassUID"), "name", "")
    return "Image Storage" in sop_class_name or tags.get_text("Modality") == "SEG" or len(dataset) == 0


def _read_frame_tags(dataset: Any, tags: Tags) -> tuple[Tags, ...]:
    count = tags.get_integer("NumberOfFrames", 1) or 1
    if not 0 < count <= MAX_FRAMES:
        raise ValueError(f"it claims {count:,} frames, and the limit is {MAX_FRAMES:,}")
    if _PER_FRAME_GROUPS_TAG not in dataset:
        return (tags,) * count
    groups = dataset[_PER_FRAME_GROUPS_TAG].value
    if len(groups) != count:
        raise ValueError(f"it has {count} frames but describes {len(groups)}")
    return tuple(Tags(tags | flatten_dataset(group, tags.vendor)) for group in groups)


def _read_mask_metadata(dataset: Any, tags: Tags) -> tuple[dict[int, str], frozenset[str]]:
    """The regions' names by number, and the series that they were drawn on."""
    regions: dict[int, str] = {}
    series: list[Any] = []
    if tags.get_text("Modality") == "SEG":
        regions = {
            int(item.SegmentNumber): str(item.get("SegmentLabel") or "") for item in dataset.SegmentSequence
        }
        if tags.get_text("SegmentationType") == "LABELMAP":
            regions.pop(tags.get_integer("PixelPaddingValue"), None)
            if regions.get(0, "").casefold() == "background":
                del regions[0]
        series = dataset.get("ReferencedSeriesSequence") or []
    elif tags.get_text("Modality") == "RTSTRUCT":
        structures = dataset.get("StructureSetROISequence") or []
        regions = {int(item.ROINumber): str(item.get("ROIName") or "") for item in structures}
        if structures and (frame := structures[0].get("ReferencedFrameOfReferenceUID")):
            tags["FrameOfReferenceUID"] = str(frame)
        series = [
            item
            for frame in dataset.get("ReferencedFrameOfReferenceSequence") or []
            if frame.get("FrameOfReferenceUID") == tags.get("FrameOfReferenceUID")
            or len(dataset.ReferencedFrameOfReferenceSequence) == 1
            for study in frame.get("RTReferencedStudySequence") or []
            for item in study.get("RTReferencedSeriesSequence") or []
        ]
    return regions, frozenset(str(item.SeriesInstanceUID) for item in series if item.get("SeriesInstanceUID"))
