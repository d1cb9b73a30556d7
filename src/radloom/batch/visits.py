"""A cohort as visits: one lesion of one patient at one time point, with its channels read together."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from radloom.cohort.cases import Case, Cohort
from radloom.cohort.derived_channels import (
    DEFAULT_SOURCES,
    DerivedChannel,
    compute_derived_image,
    find_channel_case,
    find_default_derivation,
    read_scan,
)
from radloom.cohort.manifest import read_cohort
from radloom.cohort.timepoints import sort_timepoints
from radloom.core.errors import RadloomError, format_list
from radloom.core.volumes import Image, Mask
from radloom.imaging.parameter_maps import find_quantity
from radloom.io.dicom.series import group_by
from radloom.io.masks.files import Segmentation
from radloom.runtime.context import RunContext
from radloom.runtime.events import Stage
from radloom.runtime.mapping import Failure, map_items
from radloom.tissue.base import CHANNELS
from radloom.tissue.composition import VISIT_COLUMNS

ChannelDerivations = Mapping[str, DerivedChannel | None]
"""How each channel is derived. With `None`, it is found among each visit's scans by its name."""


@dataclass(frozen=True)
class Visit:
    patient_id: str
    lesion: str
    timepoint: str
    cases: tuple[Case, ...]
    name: str
    """Unique within the cohort, and valid as a file name."""

    @property
    def key(self) -> dict[str, str]:
        return {column: getattr(self, column) for column in VISIT_COLUMNS}

    def get_derivation(self, channel: str, channels: ChannelDerivations) -> DerivedChannel | None:
        return channels[channel] or find_default_derivation(
            channel, [case.channel for case in self.cases if case.image]
        )

    def load_images(self, channels: ChannelDerivations) -> dict[str, Image]:
        images = {}
        for channel in channels:
            if derived := self.get_derivation(channel, channels):
                images[channel] = compute_derived_image(derived, self.cases)
            elif find_quantity(channel):
                raise RadloomError(
                    _describe_missing_channel(channel, [case.channel for case in self.cases if case.image])
                )
            else:
                images[channel] = read_scan(find_channel_case(channel, self.cases))
        return images

    def load_mask(self, images: Mapping[str, Image], channels: ChannelDerivations) -> Mask:
        """Return the mask of the first channel whose scans have one, or else that of any row."""
        for channel, image in images.items():
            derived = self.get_derivation(channel, channels)
            for case in self.cases:
                if case.mask and case.channel in (derived.sources if derived else [channel]):
                    is_on_image_grid = (
                        not derived or case.channel == derived.sources[0] or derived.kind == "adc"
                    )
                    return _read_mask(case, image if is_on_image_grid else read_scan(case))
        for case in self.cases:
            if case.mask:
                return _read_mask(case, read_scan(case) if case.image else None)
        raise RadloomError("The cohort names no mask of the tumour here. Fill it in.")


def _read_mask(case: Case, like: Image | None) -> Mask:
    return Segmentation(case.mask, like=like, series=case.mask_series, threshold=case.threshold).mask(
        case.roi
    )


def _describe_missing_channel(channel: str, available: Sequence[str]) -> str:
    message = f"There is no channel {channel!r} among {format_list(available, max_count=16)}."
    if quantity := find_quantity(channel):
        default_sources = DEFAULT_SOURCES[quantity.kind]
        option = f"--channel {channel}={','.join(default_sources)}"
        return f"{message} Add it or {format_list(default_sources)}, or name its scans as in {option}."
    return f"{message} Choose from those."


def parse_channels(specifications: Sequence[str] | ChannelDerivations) -> dict[str, DerivedChannel | None]:
    """Parse channel specifications such as `PET`, `ADC`, `EF=T1,T1C` and `ADC=MAP*0.01`."""
    if isinstance(specifications, Mapping):
        return dict(specifications)
    channels: dict[str, DerivedChannel | None] = {}
    for text in [specifications] if isinstance(specifications, str) else specifications:
        name, _, expression = (part.strip() for part in text.partition("="))
        if name in channels:
            raise RadloomError(f"The channel {name!r} is named twice. Name it once.")
        channels[name] = None
        if not expression:
            continue
        if (quantity := find_quantity(name)) is None:
            raise RadloomError(f"Only ADC, FF and EF are made from other channels, and {name!r} is not.")
        names, _, scale = expression.partition("*")
        sources = [source.strip() for source in names.split(",")]
        ready = bool(scale) or (len(sources) == 1 and (quantity.kind != "adc" or "ADC" in names.upper()))
        document = {"kind": quantity.kind, "sources": sources, "ready": ready, "scale": scale or None}
        channels[name] = DerivedChannel.parse(document, f"The channel {text!r}")
    return channels


def to_safe_file_name(text: str) -> str:
    """Return a file name that is valid on every platform. Windows reserves a few names for devices."""
    name = re.sub(r"[^\w-]+", "_", text)[:60]
    return f"{name}_" if re.fullmatch(r"(?i)con|prn|aux|nul|(com|lpt)[0-9¹²³]", name) else name


@dataclass
class Visits:
    """A cohort's visits, in chronological order for each lesion, and the problems met in processing them."""

    cohort: Cohort
    visits: list[Visit]
    context: RunContext
    _problems: dict[tuple[str, ...], None] = field(default_factory=dict)

    @classmethod
    def read(cls, path: str | Path, context: RunContext) -> Visits:
        cohort = read_cohort(Path(path).absolute())
        used_names = set()
        visits: list[Visit] = []
        for cases in group_by(cohort.cases, lambda case: (case.patient_id, case.lesion)):
            patient = cases[0].patient_id
            lesion = cases[0].lesion or ""
            for timepoint in sort_timepoints([case.timepoint or "" for case in cases]):
                visit_cases = tuple(case for case in cases if (case.timepoint or "") == timepoint)
                if len({case.channel for case in visit_cases}) < len(visit_cases):
                    raise RadloomError(
                        f"{path} lists several regions of {patient!r}. Name each in the column lesion."
                    )
                name = to_safe_file_name("_".join(filter(None, (patient, lesion, timepoint))))
                while name.casefold() in used_names:
                    name += f"_{len(visits)}"
                used_names.add(name.casefold())
                visits.append(Visit(patient, lesion, timepoint, visit_cases, name))
        return cls(cohort, visits, context)

    @property
    def files(self) -> list[Path]:
        named = (path for case in self.cohort.cases for path in (case.image, case.mask))
        return [self.cohort.path, *filter(None, named)]

    @property
    def problems(self) -> pd.DataFrame:
        return pd.DataFrame(list(self._problems), columns=[*VISIT_COLUMNS, "severity", "cause"])

    def find_possible_maps(self) -> dict[str, DerivedChannel]:
        """Return the parameter maps that can be derived from channels with the default names."""
        derivations = {name: find_default_derivation(name, self.cohort.channels) for name in CHANNELS}
        return {name: derived for name, derived in derivations.items() if derived}

    def get_default_channels(self) -> list[str]:
        """Return the derivable maps, and every channel that is not the source of one."""
        maps = self.find_possible_maps()
        used = {source for derived in maps.values() for source in derived.sources}
        return [*maps, *(name for name in self.cohort.channels if name not in used)]

    def check(self, channels: ChannelDerivations) -> None:
        """Raise if one of `channels` is available for no visit."""
        available = self.cohort.channels
        for channel, derived in channels.items():
            for source in derived.sources if derived else ():
                if source not in available:
                    raise RadloomError(f"{self.cohort.path}: {_describe_missing_channel(source, available)}")
            is_derivable = any(visit.get_derivation(channel, channels) for visit in self.visits)
            if not is_derivable and channel not in available:
                raise RadloomError(f"{self.cohort.path}: {_describe_missing_channel(channel, available)}")

    def map_visits[Result](
        self, stage: Stage, function: Callable[[Visit], Result], visits: Sequence[Visit] | None = None
    ) -> dict[Visit, Result]:
        """Return the result of `function` for each visit where it succeeded. Raise if it failed for all."""
        visits = self.visits if visits is None else visits
        sources = [visit.cases[0].image for visit in visits]
        item_results = sorted(
            map_items(function, visits, self.context, stage, sources),
            key=lambda item_result: item_result.item_index,
        )
        results = {}
        failures = []
        for visit, (_, value, diagnostics) in zip(visits, item_results, strict=True):
            for diagnostic in diagnostics:
                self.record(visit, "note", diagnostic.message)
            if isinstance(value, Failure):
                self.record(visit, "error", value.message)
                failures.append(value)
            else:
                results[visit] = value
        if not results:
            raise RadloomError(f"No patient could be read. {visits[0].patient_id}: {failures[0].message}")
        return results

    def record(self, visit: Visit, severity: str, message: str) -> None:
        for case in visit.cases:
            message = self.cohort.sanitise_message(message, case)
        self._problems[(*visit.key.values(), severity, message)] = None

    def iter_timepoint_pairs(self) -> Iterator[tuple[str, str, str, str]]:
        """Each lesion's first time point with each later one."""
        for first, *later in group_by(self.visits, lambda visit: (visit.patient_id, visit.lesion)):
            yield from ((first.patient_id, first.lesion, first.timepoint, visit.timepoint) for visit in later)
