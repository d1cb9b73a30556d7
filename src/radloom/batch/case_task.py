"""One operation on one case of a cohort, as a cacheable task for a worker."""

from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from radloom.batch.channel_loader import ChannelCache, ChannelLoader, list_required_channels
from radloom.batch.operations import Operation
from radloom.batch.protocol import ExtractionProtocol, RegionConfig
from radloom.batch.subregions import get_region_settings
from radloom.cohort.cases import Case, Cohort
from radloom.core.diagnostics import collect_messages
from radloom.core.environment import get_cache_directory
from radloom.core.errors import RadloomError
from radloom.extraction.plugins import Extensions, get_registered_extensions, install_extensions
from radloom.extraction.settings import Settings
from radloom.imaging.intensity.units import ImageProfile
from radloom.runtime.cache import compute_cache_key, read_cache, write_cache
from radloom.runtime.mapping import describe_failure

_EMPTY_GREY = np.zeros((0, 0), np.uint8)
_EMPTY_MASK = np.zeros((0, 0), bool)


@dataclass(frozen=True, eq=False)
class CaseResult:
    """A row of `values` and a volume for each lesion, the case's warnings (`notes`), and its preview."""

    values: NDArray[np.float64]
    volumes: NDArray[np.float64]
    notes: list[str]
    grey: NDArray[np.uint8]
    mask: NDArray[np.bool_]
    profiles: dict[str, ImageProfile]
    """The profile of each input channel, before any unit conversion."""
    is_cached: bool = False

    def has_units_of(self, settings: Mapping[str, Settings]) -> bool:
        """Whether every image was stored in its channel's unit."""
        return not any(
            profile.find_other_unit(settings[name].intensity_unit) for name, profile in self.profiles.items()
        )


@dataclass(frozen=True)
class CaseTask:
    """`cases` and `settings` have an entry for every channel that `operation` reads."""

    operation: Operation
    cases: Mapping[str, Case]
    settings: Mapping[str, Settings]
    protocol: ExtractionProtocol
    include_preview: bool = False
    """Whether `run` returns the preview. The cache entry always includes it."""
    cache: Path = field(default_factory=get_cache_directory)
    extensions: Extensions = field(default_factory=get_registered_extensions)

    @classmethod
    def from_case(
        cls,
        operation: Operation,
        case: Case,
        cohort: Cohort,
        settings: Mapping[str, Settings],
        protocol: ExtractionProtocol,
        include_preview: bool,
    ) -> CaseTask:
        names = list_required_channels(operation.get_input_channels(protocol), settings, protocol)
        cases = {name: cohort.find_matching_case(case, name).with_absolute_paths() for name in names}
        return cls(operation, cases, {name: settings[name] for name in names}, protocol, include_preview)

    @cached_property
    def key(self) -> str:
        """The cache key of unconverted values, valid for any `intensity_unit` that needs no conversion."""
        try:
            with collect_messages() as notes:  # Such as a damaged file in the series' directory.
                files = [
                    case.list_files(self.protocol.is_diffusion(name)) for name, case in self.cases.items()
                ]
            scans = [
                [
                    case.read_options,
                    self.settings[name].model_dump(mode="json", exclude={"intensity_unit"}),
                    len(case_files),
                ]
                for (name, case), case_files in zip(self.cases.items(), files, strict=True)
            ]
            request = [repr(self.operation), self.protocol.get_case_level_keys(list(self.cases))]
            return compute_cache_key(
                [request, scans, notes], (path for case_files in files for path in case_files)
            )
        except OSError as error:
            raise RadloomError(
                f"Cannot read {error.filename}: {error.strerror}. Check its permissions."
            ) from None

    @property
    def _path_placeholders(self) -> list[tuple[str, str]]:
        """Identical files may be read from other paths, so cached notes hold placeholders for paths."""
        paths = [str(path) for case in self.cases.values() for path in (case.mask, case.image) if path]
        return sorted(
            ((path, f"\0{index}\0") for index, path in enumerate(paths)), key=lambda pair: -len(pair[0])
        )

    @property
    def _converted_key(self) -> str:
        return compute_cache_key([self.key, [settings.intensity_unit for settings in self.settings.values()]])

    def _read_cached_result(self) -> CaseResult | None:
        result = self._read_entry(self.key)
        if result and result.has_units_of(self.settings):
            return result
        return self._read_entry(self._converted_key)

    def _read_entry(self, key: str) -> CaseResult | None:
        if (entry := read_cache(self.cache, key)) is None:
            return None
        grey, mask = np.frombuffer(b64decode(entry["preview"]), np.uint8).reshape(2, *entry["shape"])
        notes = entry["notes"]
        for path, placeholder in self._path_placeholders:
            notes = [note.replace(placeholder, path) for note in notes]
        profiles = {name: ImageProfile(**fields) for name, fields in entry["profiles"].items()}
        return CaseResult(
            np.array(entry["values"]),
            np.array(entry["volumes"]),
            notes,
            grey,
            mask.view(bool),
            profiles,
            is_cached=True,
        )

    def run(self, channel_cache: ChannelCache) -> CaseResult | str:
        """Return the cached or newly computed result, or the error message of a failure."""
        try:
            result = self._read_cached_result() or self._compute_result(channel_cache)
        except Exception as error:  # No error in one case, even a bug, may abort the cohort's run.
            return describe_failure(error, self.cases[self.operation.channel].image)
        return result if self.include_preview else replace(result, grey=_EMPTY_GREY, mask=_EMPTY_MASK)

    def _compute_result(self, channel_cache: ChannelCache) -> CaseResult:
        with collect_messages() as notes:
            install_extensions(self.extensions)
            channels = ChannelLoader(self.cases, self.settings, self.protocol, channel_cache)
            values, volumes = self.operation.run(channels)
            preview = self.operation.render_preview(channels)
            profiles = {
                name: channels.get_profile(name) for name in self.operation.get_input_channels(self.protocol)
            }
        result = CaseResult(values, volumes, notes, *preview, profiles)
        # The key covers neither extension code nor a file that was modified during the computation.
        if not self._uses_extensions and self.key == replace(self).key:
            self._write_cached_result(result)
        return result

    @property
    def _uses_extensions(self) -> bool:
        channel_settings = self.settings[self.operation.channel]
        return any(
            get_region_settings(regions, channel_settings).uses_extensions
            for regions in self.protocol.regions or [RegionConfig()]
        )

    def _write_cached_result(self, result: CaseResult) -> None:
        notes = result.notes
        for path, placeholder in self._path_placeholders:
            notes = [note.replace(path, placeholder) for note in notes]
        entry = {
            "values": result.values.tolist(),
            "volumes": result.volumes.tolist(),
            "notes": notes,
            "preview": b64encode(result.grey.tobytes() + result.mask.tobytes()).decode(),
            "shape": result.grey.shape,
            "profiles": {name: asdict(profile) for name, profile in result.profiles.items()},
        }
        write_cache(
            self.cache, self.key if result.has_units_of(self.settings) else self._converted_key, entry
        )


def run_groups(groups: Sequence[Sequence[CaseTask]]) -> list[CaseResult | str]:
    return [result for tasks in groups for result in _run_group(tasks)]


def _run_group(tasks: Sequence[CaseTask]) -> list[CaseResult | str]:
    """Run `tasks` with one channel cache, so that each scan is read, aligned and corrected once."""
    channel_cache: ChannelCache = {}
    # Compute all keys before any scan is read. A later key could hash newer content than is cached.
    for task in tasks:
        with suppress(Exception):  # `run` raises the same error again, and reports it.
            _ = task.key
    last_use = {case: task for task in tasks for case in task.cases.values()}
    results = []
    for task in tasks:
        results.append(task.run(channel_cache))
        # Evict each region after its last use, since its mask is as large as the whole image.
        for key in [key for key in channel_cache if key[1].roi is not None and last_use.get(key[1]) is task]:
            del channel_cache[key]
    channel_cache.clear()  # Break the reference cycle with its scans, to free them immediately.
    return results
