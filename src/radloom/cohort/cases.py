"""A cohort: which images and masks belong to which patient, and what their columns are called."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from radloom.cohort.column_prefixes import ModelWords, assign_prefixes, compute_region_key
from radloom.cohort.privacy import read_patient_tags, redact_paths
from radloom.core.errors import RadloomError, format_list
from radloom.core.volumes import Image
from radloom.extraction.settings import Settings
from radloom.io.dicom.deidentification.identity import REDACTED, Identity
from radloom.io.dicom.series import group_by
from radloom.io.dicom.tags import Tags
from radloom.io.images.files import list_source_files, read_image
from radloom.io.masks.files import Segmentation, list_mask_files

if TYPE_CHECKING:  # Workers import this module, and do not need pandas.
    import pandas as pd


@dataclass(frozen=True)
class Case:
    """One region in one image: a row of the cohort file. `prefix` goes in front of its feature names."""

    patient_id: str
    channel: str
    roi: str | None
    image: Path | None
    mask: Path | None
    prefix: str = ""
    lesion: str | None = None
    timepoint: str | None = None
    image_series: str | None = None
    image_volume: str | None = None
    mask_series: str | None = None
    threshold: float | None = None
    fill_gaps: bool = False
    neighbours: tuple[Case, ...] = ()
    roi_alias: str | None = field(default=None, compare=False)
    """Names the columns instead of `roi`."""
    written_channel: str | None = field(default=None, compare=False)
    written_timepoint: str | None = field(default=None, compare=False)
    written_lesion: str | None = field(default=None, compare=False)
    """As the row has them. `channel`, `timepoint` and `lesion` have the whole cohort's spelling."""

    @property
    def region_name(self) -> str | None:
        return self.roi_alias or self.roi

    def get_path(self, part: Literal["image", "mask"]) -> Path:
        if (path := self.image if part == "image" else self.mask) is None:
            raise RadloomError(f"The cohort names no {part} here. Fill it in.")
        return path.absolute()

    def with_absolute_paths(self) -> Case:
        """Return the case with absolute paths, for a worker with another working directory."""
        return replace(
            self,
            image=self.get_path("image"),
            mask=self.mask and self.get_path("mask"),
            neighbours=tuple(map(Case.with_absolute_paths, self.neighbours)),
        )

    @property
    def without_roi(self) -> Case:
        """The case without its region, which is equal for all cases of one image and mask file."""
        return replace(self, roi=None, prefix="", lesion=None, neighbours=())

    @property
    def read_options(self) -> list[object]:
        """The options that, with the content of its files, determine the case's values."""
        return [
            self.roi,
            self.image_series,
            self.image_volume,
            self.mask_series,
            self.threshold,
            self.fill_gaps,
            *(neighbour.read_options for neighbour in self.neighbours),
        ]

    @property
    def tail(self) -> str:
        """The prefix without the channel."""
        return self.prefix.removeprefix(f"{self.channel}__") if self.channel else self.prefix

    def list_files(self, every_volume: bool = False) -> list[Path]:
        """Return every file that determines the case's values."""
        images = list_source_files(
            self.get_path("image"), self.image_series, self.image_volume, every_volume=every_volume
        )
        masked = (case for case in (self, *self.neighbours) if case.mask)
        return images + [
            file for case in masked for file in list_mask_files(case.get_path("mask"), case.mask_series)
        ]

    def read_image(self, settings: Settings) -> Image:
        return read_image(
            self.get_path("image"),
            series=self.image_series,
            volume=self.image_volume,
            fill_gaps=self.fill_gaps,
            suv=settings.suv,
            as_itk=settings.as_itk,
        )

    def read_regions(self, image: Image, settings: Settings) -> Segmentation:
        return Segmentation(
            self.get_path("mask"),
            like=image,
            series=self.mask_series,
            threshold=self.threshold,
            as_itk=settings.as_itk,
        )


@dataclass(frozen=True)
class Cohort:
    path: Path
    cases: tuple[Case, ...]
    model_words: ModelWords = field(default_factory=dict, compare=False)
    """The parts of a model's column names, which stay in the prefixes even if they are redundant."""
    source_table: pd.DataFrame | None = field(default=None, compare=False, repr=False)
    written_paths: Mapping[Path, Path] = field(default_factory=dict, compare=False, repr=False)
    """For each path that was found by its UID, the directory that the row names."""
    are_lesions_pooled: bool = False

    @property
    def table(self) -> pd.DataFrame:
        """The cells that the cohort was read from, with the columns that no case holds, such as `scanner`."""
        assert self.source_table is not None
        return self.source_table

    @property
    def channels(self) -> list[str]:
        return list(dict.fromkeys(case.channel for case in self.cases))

    @property
    def patients(self) -> list[str]:
        return list(dict.fromkeys(case.patient_id for case in self.cases))

    def select_channels(self, channels: Collection[str]) -> Cohort:
        return replace(self, cases=tuple(case for case in self.cases if case.channel in channels))

    @cached_property
    def _cases_by_patient(self) -> dict[str, list[Case]]:
        return {cases[0].patient_id: cases for cases in group_by(self.cases, lambda case: case.patient_id)}

    def select_patient(self, patient: str) -> Cohort:
        """With the cases only, since each patient's cohort is sent to a worker."""
        return Cohort(self.path, tuple(self._cases_by_patient[patient]))

    def find_matching_case(self, case: Case, channel: str) -> Case:
        """The patient's case of that channel, at the same time point, and of the same lesion and region."""
        if channel == case.channel:
            return case
        candidates = [
            candidate for candidate in self._cases_by_patient[case.patient_id] if candidate.channel == channel
        ]
        for attribute in ("timepoint", "lesion"):
            value = getattr(case, attribute)
            candidates = [
                candidate
                for candidate in candidates
                if value is None or getattr(candidate, attribute) in (value, None)
            ]
        # Each channel may have its own name for its only region.
        region_key = compute_region_key(case.region_name or "", case.channel)
        candidates = (
            [candidate for candidate in candidates if candidate.region_name == case.region_name]
            or [
                candidate
                for candidate in candidates
                if compute_region_key(candidate.region_name or "", channel) == region_key
            ]
            or candidates
        )
        if len(candidates) != 1:
            raise RadloomError(
                f"{self.path.name} lists {len(candidates) or 'no'} rows of {channel} to go with this "
                f"{case.channel}. Give it one, with the same timepoint, lesion and roi."
            )
        return candidates[0]

    def with_channel(self, name: str, like: str) -> Cohort:
        """Return the cohort with a new channel `name`, such as a map, that copies the cases of `like`."""
        added = (
            replace(case, channel=name, written_channel=name, prefix=f"{name}__{case.tail}")
            for case in self.cases
            if case.channel == like
        )
        return replace(self, cases=(*self.cases, *added))

    def with_lesions_pooled(self) -> Cohort:
        """The cohort in which a patient's lesions share columns, as do `Tumor_1` and `Tumor_2`."""
        if self.are_lesions_pooled:
            return self
        cases = assign_prefixes(self.cases, self.model_words, pool_lesions=True)
        return replace(self, cases=cases, are_lesions_pooled=True)

    def check_lesions_named(self) -> None:
        """Raise if there is nothing to pool but regions, which may or may not be lesions."""
        if self.model_words or any(case.lesion for case in self.cases):
            return
        for cases in group_by(self.cases, lambda case: (case.patient_id, case.channel, case.timepoint)):
            if len(cases) > 1:
                raise RadloomError(
                    f"`lesions` has nothing to combine: {self.path.name} names no lesion, and the regions "
                    f"{format_list(case.region_name for case in cases)} of patient {cases[0].patient_id!r} "
                    "are not numbered. If they are lesions, name each in the column lesion. If not, remove "
                    "`lesions`."
                )

    def with_model_prefixes(self, words: ModelWords) -> Cohort:
        """Return the cohort with a model's column prefixes. `words` has their parts, by channel."""
        cohort = replace(
            self, cases=assign_prefixes(self.cases, words, pool_lesions=False), model_words=words
        )
        # Masks are shared by lesion, so the lesions must be known first, as they were in training.
        is_pooled = any(word.startswith("lesions-") for word in words.get("", ()))
        return cohort.with_lesions_pooled() if is_pooled else cohort

    def with_neighbours(self) -> Cohort:
        """Return the cohort with `Case.neighbours` set to the patient's other lesions in the same image."""

        def iter_neighbours(case: Case) -> Iterator[Case]:
            for other in self._cases_by_patient[case.patient_id]:
                is_same_image = all(
                    getattr(other, key) == getattr(case, key)
                    for key in ("channel", "timepoint", "image", "image_series")
                )
                if is_same_image and other.mask and other.lesion != case.lesion:
                    yield other

        return replace(
            self, cases=tuple(replace(case, neighbours=tuple(iter_neighbours(case))) for case in self.cases)
        )

    def with_masks_shared(self, channels: Collection[str]) -> Cohort:
        """Give each case of `channels` that has no mask the first mask of its lesion and time point."""

        def assign_masks(case: Case) -> list[Case]:
            if case.mask or case.channel not in channels:
                return [case]
            donors: dict[str | None, Case] = {}
            for other in self._cases_by_patient[case.patient_id]:
                if other.mask and other.timepoint == case.timepoint:
                    donors.setdefault(other.lesion, other)
            if case.lesion in donors:
                lesions = [case.lesion]
            else:
                # A row that names no lesion serves all of those that share its columns.
                lesions = list(donors) if self.are_lesions_pooled and case.lesion is None else []
            fields = ("mask", "roi", "roi_alias", "mask_series", "threshold", "lesion")
            shared = [
                replace(case, **{key: getattr(donors[name], key) for key in fields}) for name in lesions
            ]
            return shared or [case]

        return replace(self, cases=tuple(shared for case in self.cases for shared in assign_masks(case)))

    @cached_property
    def _patient_tags(self) -> dict[str, list[Tags]]:
        return {patient_id: read_patient_tags(cases) for patient_id, cases in self._cases_by_patient.items()}

    @cached_property
    def _identity(self) -> Identity:
        return Identity(tags for patient_tags in self._patient_tags.values() for tags in patient_tags)

    def sanitise_message(self, message: str, case: Case) -> str:
        """`message` with paths relative to the cohort file, and with no name or birth date from a header."""
        for other in self._cases_by_patient.get(case.patient_id, ()):
            message = self._hide_resolved_paths(message, other)
        message = self._make_paths_relative(message, case)
        message = Identity(self._patient_tags.get(case.patient_id, ())).redact(message)
        # In a shared directory, a message may name another patient's file.
        return redact_paths(message, self._identity)

    def _hide_resolved_paths(self, message: str, case: Case) -> str:
        for path in (case.image, case.mask):
            if path and (written_path := self.written_paths.get(path)):
                directory = path if path.is_dir() else path.parent
                pattern = rf"{re.escape(str(directory.absolute()))}(?![\w-])"
                if directory != written_path:
                    message = str(written_path.absolute() / REDACTED).join(re.split(pattern, message))
        return message

    def _make_paths_relative(self, message: str, case: Case) -> str:
        directory = self.path.parent.absolute()
        for case_path in filter(None, (case.image, case.mask)):
            path = self.written_paths.get(case_path, case_path)
            if not path.absolute().is_relative_to(directory) and path.anchor == directory.anchor:
                relative = os.path.relpath(path.parent, directory).replace("\\", r"\\")
                message = re.sub(rf"(?<![\w.]){re.escape(str(path.parent))}", relative, message)
        if directory == directory.parent:
            return message
        return re.sub(rf"(?<!\S){re.escape(str(directory) + os.sep)}", "", message)
