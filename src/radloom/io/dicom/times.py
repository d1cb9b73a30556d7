"""DICOM's dates and times."""

import re
from datetime import datetime, timedelta

from radloom.io.dicom.tags import Tags

UNDATED = datetime(1, 1, 2)
"""The day of a moment whose date is not known."""
_TIME = re.compile(r"([01]\d|2[0-3]):?([0-5]\d)(?::?([0-6]\d(?:\.\d*)?))?([+-]\d{4})?")
_UTC_OFFSET = re.compile(r"([+-])([01]\d)([0-5]\d)$")
_SCANNER_DATETIMES = (
    "AcquisitionDateTime",
    "FrameAcquisitionDateTime",
    "DecayCorrectionDateTime",
    "SiemensDecayDateTime",
    "GEScanDateTime",
)


def parse_datetime(date: str, time: str) -> datetime | None:
    """Local time, or `None` without a time of day."""
    if not (clock := _TIME.fullmatch(time)):
        return None
    try:
        day = datetime(int(date[:4]), int(date[4:6]), int(date[6:]))
    except ValueError:
        day = UNDATED
    return day + timedelta(hours=int(clock[1]), minutes=int(clock[2]), seconds=float(clock[3] or 0))


def parse_utc_offset(text: str) -> timedelta | None:
    if not (match := _UTC_OFFSET.search(text)):
        return None
    return int(f"{match[1]}1") * timedelta(hours=int(match[2]), minutes=int(match[3]))


def get_utc_offset(tags: Tags) -> timedelta | None:
    """The offset of the header's local time, in which every time without an offset of its own is given."""
    offsets = (parse_utc_offset(tags.get_text(key)) for key in ("TimezoneOffsetFromUTC", *_SCANNER_DATETIMES))
    return next((offset for offset in offsets if offset is not None), None)


def get_datetime(tags: Tags, keyword: str) -> datetime | None:
    """A DT attribute, converted from its own UTC offset to the header's local time."""
    if keyword not in tags:
        return None
    text = tags.get_text(keyword)
    value = parse_datetime(text[:8], text[8:])
    value_offset = parse_utc_offset(text)
    if value is None or value_offset is None or (local_offset := get_utc_offset(tags)) is None:
        return value
    return value + (local_offset - value_offset)


def is_dated(timestamp: datetime) -> bool:
    return timestamp.year > UNDATED.year


def get_acquisition_datetime(tags: Tags) -> datetime | None:
    """When a frame's acquisition began."""
    return (
        get_datetime(tags, "FrameAcquisitionDateTime")
        or parse_datetime(tags.get_text("AcquisitionDate", "SeriesDate"), tags.get_text("AcquisitionTime"))
        or get_datetime(tags, "AcquisitionDateTime")
    )
