"""The time that a PET frame's values refer to, and the decay of the dose until then, by IBSI-SUV 3.1."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from math import expm1, log

import numpy as np
from numpy.typing import NDArray

from radloom.core.diagnostics import emit_warning
from radloom.core.errors import RadloomError
from radloom.io.dicom.tags import Tags
from radloom.io.dicom.times import (
    get_acquisition_datetime,
    get_datetime,
    get_utc_offset,
    is_dated,
    parse_datetime,
    parse_utc_offset,
)

_DAY_SECONDS = 86_400
_ZONE_STEP_SECONDS = 900
# A dynamic scan may start before the injection.
_MIN_UPTAKE_SECONDS = -3600
_CLOCK_TOLERANCE_SECONDS = 120
_MAX_DATED_HALF_LIVES = 2
_MAX_HALF_LIVES = 8
# With a shorter half-life, the scan follows the injection within a day, so the times of day suffice.
_MIN_LONG_HALF_LIFE_SECONDS = 41_400


@dataclass(frozen=True)
class PetHeader:
    """The attributes of a PET volume's frames. `source` names it in messages."""

    frames: list[Tags]
    source: str

    @cached_property
    def tags(self) -> Tags:
        """Those of the first frame, with the radiopharmaceutical that it refers to."""
        tags = self.frames[0]
        agents = tags.get("RadiopharmaceuticalInformationSequence", [])
        number = tags.get_number("RadiopharmaceuticalAgentNumber")
        for agent in agents[1:]:
            if number is not None and agent.get_number("RadiopharmaceuticalAgentNumber") == number:
                return Tags({key: value for key, value in tags.items() if key not in agents[0]} | agent)
        return tags

    def get_positive(self, keyword: str) -> float:
        value = self.tags.get_number(keyword)
        if value is None or value <= 0:
            raise self.build_error(f"it has no {keyword}")
        return value

    def warn(self, assumption: str) -> None:
        emit_warning("suv_assumption", f"SUV of {self.source}: {assumption}.")

    def build_error(
        self, reason: str, remedy: str = "Export it again with the right values in its header"
    ) -> RadloomError:
        return RadloomError(
            f"Cannot work out the SUV of {self.source}: {reason}. {remedy}, or keep its stored unit with "
            "--suv none (`suv: none` in the settings)."
        )


@dataclass(frozen=True)
class DecayTiming(PetHeader):
    def compute_decay_factors(self) -> NDArray:
        """For each frame, the fraction of the dose that remains at its reference time."""
        if self.tags.get_text("DecayCorrection") == "ADMIN":
            return np.ones(len(self.frames))
        times = self.get_reference_times()[1]
        # Only the earliest time is resolved, so that no two frames put the injection on different days.
        earliest = min(times)
        uptake_seconds = self.get_uptake_seconds(earliest)
        delays = np.array([(time - earliest).total_seconds() for time in times])
        if self._half_life < _MIN_LONG_HALF_LIFE_SECONDS and delays.max() > _DAY_SECONDS / 2:
            # The frames span midnight, and their dates were removed or made equal.
            delays = (delays + _DAY_SECONDS / 2) % _DAY_SECONDS - _DAY_SECONDS / 2
        if uptake_seconds < -_CLOCK_TOLERANCE_SECONDS:
            self._check_acquired_after(earliest - timedelta(seconds=uptake_seconds), earliest)
        return 0.5 ** ((uptake_seconds + delays) / self._half_life)

    @cached_property
    def _half_life(self) -> float:
        return self.get_positive("RadionuclideHalfLife")

    def get_reference_times(self) -> tuple[str, list[datetime]]:
        """A description of the time that the values are corrected to, and that time for each frame."""
        tags = self.tags
        correction = tags.get_text("DecayCorrection")
        if correction == "NONE" or tags.get_text("DecayCorrected") == "NO":
            return "each frame's time", [
                get_datetime(frame, "FrameReferenceDateTime") or self._get_mean_activity_time(frame)
                for frame in self.frames
            ]
        stated_times = [get_datetime(frame, "DecayCorrectionDateTime") for frame in self.frames]
        if all(stated_times):
            return "decay correction time", list(filter(None, stated_times))
        if correction != "START":
            keyword = "DecayCorrectionDateTime" if "DecayCorrected" in tags else "DecayCorrection"
            raise self.build_error(f"its {keyword} is {correction or 'not given'}")
        for vendor, keyword in (("Siemens", "SiemensDecayDateTime"), ("GE", "GEScanDateTime")):
            if scan_time := get_datetime(tags, keyword):
                return f"{vendor} scan time", [
                    get_datetime(frame, keyword) or scan_time for frame in self.frames
                ]
        if not self._series_start and (start := self._get_only_acquisition_time()):
            self.warn("its series time is missing or later than its acquisition time, which was used instead")
            return "acquisition time", [start] * len(self.frames)
        description = "series time" if self._series_start else "frame reference time"
        return description, [self._get_scan_start(frame) for frame in self.frames]

    @cached_property
    def _series_start(self) -> datetime | None:
        """The series time, if a frame's acquisition confirms it. Post-processing may have rewritten it."""
        return next(
            (get_acquisition_datetime(frame) for frame in self.frames if _starts_with_series(frame)), None
        )

    def _get_only_acquisition_time(self) -> datetime | None:
        """The start of a scan with one acquisition and no FrameReferenceTime, unless the series is older."""
        starts = set(map(get_acquisition_datetime, self.frames))
        if len(starts) > 1 or any("FrameReferenceTime" in frame for frame in self.frames):
            return None
        start = starts.pop()
        series_time = parse_datetime(
            self.tags.get_text("SeriesDate", "AcquisitionDate"), self.tags.get_text("SeriesTime")
        )
        return start if start and (series_time is None or series_time > start) else None

    def _get_scan_start(self, frame: Tags) -> datetime:
        start = get_acquisition_datetime(frame)
        if start and _starts_with_series(frame):
            return start
        offset_ms = frame.get_number("FrameReferenceTime")
        is_ge = frame.vendor == "GE"
        if start and offset_ms is not None and (is_ge or _get_duration_seconds(frame) > 0):
            # GE measures FrameReferenceTime to a frame's start, and others to its time of mean activity.
            frame_time = start if is_ge else self._get_mean_activity_time(frame)
            return frame_time - timedelta(milliseconds=offset_ms)
        if self._series_start:
            return self._series_start
        if start is None:
            raise self.build_error("a slice has no AcquisitionTime")
        keyword = "FrameReferenceTime" if offset_ms is None else "ActualFrameDuration"
        raise self.build_error(f"its SeriesTime is not its AcquisitionTime, and a slice has no {keyword}")

    def _get_mean_activity_time(self, frame: Tags) -> datetime:
        """When a frame's activity equals its mean over the frame."""
        start = get_acquisition_datetime(frame)
        duration = _get_duration_seconds(frame)
        if start is None or duration <= 0:
            raise self.build_error("a slice has no AcquisitionTime or ActualFrameDuration")
        rate = log(2) / self._half_life
        return start + timedelta(seconds=log(rate * duration / -expm1(-rate * duration)) / rate)

    def get_uptake_seconds(self, time: datetime) -> float:
        """Seconds from the injection to `time`."""
        clock_time = parse_datetime("", self.tags.get_text("RadiopharmaceuticalStartTime"))
        date_time = self._get_injection_datetime(clock_time)
        injection = clock_time or date_time
        if injection is None:
            raise self.build_error("it has no RadiopharmaceuticalStartTime")
        dated_seconds = None
        if date_time and is_dated(date_time) and is_dated(time):
            dated_seconds = (time - date_time).total_seconds()
            if _MIN_UPTAKE_SECONDS <= dated_seconds <= _MAX_DATED_HALF_LIVES * self._half_life:
                return dated_seconds
        if self._half_life >= _MIN_LONG_HALF_LIFE_SECONDS:
            reason = "are not both given"
            if dated_seconds is not None:
                reason = "do not fit each other: the scan must follow within two half-lives"
            raise self.build_error(f"its tracer lasts for days, and the dates of injection and scan {reason}")
        seconds = (time - datetime.combine(time.date(), injection.time())).total_seconds()
        seconds = (seconds - _MIN_UPTAKE_SECONDS) % _DAY_SECONDS + _MIN_UPTAKE_SECONDS
        if seconds > _MAX_HALF_LIVES * self._half_life:
            raise self._build_order_error(injection, time)
        if dated_seconds is not None and abs(dated_seconds - seconds) > _CLOCK_TOLERANCE_SECONDS:
            self.warn("the dates of injection and scan do not fit each other, so only their times were used")
        elif dated_seconds is None and seconds > 0 and time.time() < injection.time():
            self.warn("the injection was taken to be on the day before the scan")
        return seconds

    def _get_injection_datetime(self, clock_time: datetime | None) -> datetime | None:
        keyword = "RadiopharmaceuticalStartDateTime"
        date_time = get_datetime(self.tags, keyword)
        has_explicit_offset = parse_utc_offset(self.tags.get_text(keyword)) is not None
        if date_time and clock_time and has_explicit_offset and get_utc_offset(self.tags) is None:
            # The header states no time zone, but RadiopharmaceuticalStartTime is in local time.
            shift = (clock_time - date_time).total_seconds()
            shift = (shift + _DAY_SECONDS / 2) % _DAY_SECONDS - _DAY_SECONDS / 2
            return date_time + timedelta(seconds=round(shift / _ZONE_STEP_SECONDS) * _ZONE_STEP_SECONDS)
        return date_time

    def _check_acquired_after(self, injection: datetime, reference_time: datetime) -> None:
        """Only a dynamic series has frames that end before the injection. In any other, a clock is wrong."""
        if any("DYNAMIC" in self.tags.get_text(key) for key in ("SeriesType", "ImageType", "FrameType")):
            return
        for frame in self.frames:
            start = get_acquisition_datetime(frame) or reference_time
            if start + timedelta(seconds=_get_duration_seconds(frame)) < injection:
                raise self._build_order_error(injection, start)

    def _build_order_error(self, injection: datetime, scan: datetime) -> RadloomError:
        return self.build_error(f"an injection at {injection:%H:%M} does not fit a scan at {scan:%H:%M}")


def _starts_with_series(frame: Tags) -> bool:
    start = get_acquisition_datetime(frame)
    series_time = parse_datetime("", frame.get_text("SeriesTime"))
    if start is None or series_time is None:
        return False
    return abs(start - datetime.combine(start.date(), series_time.time())) < timedelta(seconds=1)


def _get_duration_seconds(frame: Tags) -> float:
    return (frame.get_number("ActualFrameDuration", "FrameAcquisitionDuration") or 0) / 1000
