"""Extracting a cohort's feature table in parallel, with caching and per-case error handling."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radloom.batch.aggregation import build_feature_table, has_both_times
from radloom.batch.case_task import CaseResult, CaseTask, run_groups
from radloom.batch.channel_consistency import choose_unit, find_conflicts
from radloom.batch.channel_loader import list_required_channels
from radloom.batch.default_spacing import fit_default_settings
from radloom.batch.operations import (
    ExtractFeatures,
    Operation,
    list_extraction_operations,
    list_fitting_operations,
)
from radloom.batch.protocol import ExtractionProtocol
from radloom.batch.subregions import inline_protocol_files
from radloom.cohort.cases import Case, Cohort
from radloom.cohort.derived_channels import find_default_derivation
from radloom.cohort.manifest import read_cohort
from radloom.core.errors import RadloomError, format_list
from radloom.extraction.presets import SettingsSource, get_default_settings, load_settings
from radloom.extraction.settings import Settings
from radloom.imaging.intensity.units import ImageProfile, is_convertible
from radloom.io.dicom.series import group_by
from radloom.io.problems import PROBLEM_COLUMNS
from radloom.runtime.context import RunContext
from radloom.runtime.events import Progress, Stage, no_progress
from radloom.runtime.mapping import CRASH_MESSAGE, Failure, map_items
from radloom.runtime.tasks import get_worker_count

MAX_PREVIEWS = 300
# A large cohort is submitted in chunks, or one scheduler could not keep hundreds of workers busy.
_MIN_CHUNK_COUNT = 1000
_MAX_CHUNK_SIZE = 25


@dataclass(frozen=True, eq=False)
class Preview:
    """The largest slice of a case: grey values and mask, with square pixels."""

    patient_id: str
    channel: str
    roi: str | None
    grey: NDArray[np.uint8]
    mask: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class CohortFeatures:
    """`table` has a row for each patient with a measured case. `problems` has failures and notes.

    `previews` are of at most `MAX_PREVIEWS` cases, spread evenly over the cohort.
    """

    table: pd.DataFrame
    problems: pd.DataFrame
    settings: dict[str, Settings]
    previews: list[Preview]
    n_cached: int
    protocol: ExtractionProtocol
    n_measured: int


def resolve_channel_settings(
    channels: list[str], settings: SettingsSource | Mapping[str, SettingsSource] | None
) -> dict[str, Settings]:
    """Return each channel's settings, from one source for all or a mapping by channel, or else its preset."""
    if settings is None:
        settings = {}
    elif not (isinstance(settings, Mapping) and settings.keys() & set(channels)):
        return dict.fromkeys(channels, load_settings(settings))
    if unknown := [name for name in settings if name not in channels]:
        raise RadloomError(
            f"There are settings for {format_list(unknown)}, but the channels are {format_list(channels)}."
        )
    return {
        channel: load_settings(settings.get(channel, get_default_settings(channel))) for channel in channels
    }


def extract_cohort(
    cohort: Cohort | pd.DataFrame | str | os.PathLike[str],
    settings: SettingsSource | Mapping[str, SettingsSource] | None = None,
    protocol: ExtractionProtocol | Mapping[str, Any] | None = None,
    *,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> CohortFeatures:
    """Extract the features of every case of a cohort file or DataFrame.

    Parameters
    ----------
    cohort : path or DataFrame
        The cohort, with the columns `patient_id`, `modality`, `image` and `mask`.
    settings : settings or mapping, optional
        A preset's name, a file, a mapping or `Settings` for all channels, or a mapping from channel to
        one of those. Each channel defaults to its modality's preset.
    protocol : mapping, optional
        The keys of a study file that `docs/channels.md` explains, such as `regions` and `fuse`.
    jobs : int, optional
        The number of workers. By default, as many as the cores and free memory allow.
    progress : callable, optional
        Receives progress updates.

    Returns
    -------
    CohortFeatures
        `table` has a row for each patient with a measured case. `problems` lists the failed cases and
        the warnings.
    """
    return run_extraction(
        cohort if isinstance(cohort, Cohort) else read_cohort(cohort),
        settings,
        ExtractionProtocol.parse(protocol or {}, "The protocol"),
        RunContext.from_keywords(jobs, progress),
    )


def run_extraction(
    cohort: Cohort,
    settings: SettingsSource | Mapping[str, SettingsSource] | None,
    protocol: ExtractionProtocol,
    context: RunContext,
) -> CohortFeatures:
    cohort, channel_settings, protocol = build_extraction_plan(cohort, settings, protocol)
    for operation in list_fitting_operations(cohort.channels, channel_settings, protocol):
        raise RadloomError(
            f"The habitats or Nyúl's scale of {operation.channel} would be fitted to all patients, "
            "including test patients. Run a study, which fits them in each fold; or give a tissue `model`, "
            "or `references` under `normalise`."
        )
    requests = pair_with_cases(
        list_extraction_operations(cohort.channels, protocol), cohort, channel_settings, protocol
    )
    columns = {
        operation: operation.get_columns(channel_settings, protocol)
        for operation in dict.fromkeys(operation for operation, _ in requests)
    }
    results, _ = run_operations(requests, cohort, channel_settings, protocol, context)
    results, channel_settings = _unify_channels(
        requests, results, cohort, channel_settings, protocol, context
    )
    cached_count = _count_cached(results)

    problems = []
    previews = []
    for (operation, case), result in zip(requests, results, strict=True):
        if isinstance(result, str):
            messages = [("failed", result)]
        else:
            messages = [("note", note) for note in result.notes]
        problems += [
            (case.patient_id, operation.name, severity, cohort.sanitise_message(message, case))
            for severity, message in messages
        ]
        if isinstance(result, CaseResult) and result.grey.size:
            previews.append(Preview(case.patient_id, case.channel, case.roi, result.grey, result.mask))
    table = build_feature_table(requests, results, columns, protocol)
    table = table.loc[[patient for patient in cohort.patients if patient in table.index]]
    ids = pd.Series(table.index, dtype=str, name="patient_id")
    measured_channels = [operation.channel for operation in columns]
    problems += find_missing_channels(cohort.select_channels(measured_channels), cohort.patients)
    problem_table = pd.DataFrame(problems, columns=PROBLEM_COLUMNS)
    # A fusion repeats the problems of its channels.
    is_duplicate = problem_table.duplicated(["patient_id", "cause"]) & ~problem_table["channel"].isin(
        cohort.channels
    )
    return CohortFeatures(
        pd.concat([ids, table.reset_index(drop=True)], axis=1),
        problem_table[~is_duplicate].reset_index(drop=True),
        channel_settings,
        previews,
        cached_count,
        protocol,
        sum(isinstance(results[index], CaseResult) for index in _list_previewable_indices(requests)),
    )


def _unify_channels(
    requests: list[tuple[Operation, Case]],
    results: list[CaseResult | str],
    cohort: Cohort,
    settings: dict[str, Settings],
    protocol: ExtractionProtocol,
    context: RunContext,
) -> tuple[list[CaseResult | str], dict[str, Settings]]:
    """Choose each channel's unit from its images, and convert or fail the cases that deviate."""
    results = list(results)
    unified = dict(settings)
    for name, profiles in _collect_profiles(requests, results).items():
        if name not in protocol.maps:
            unified[name] = choose_unit(name, settings[name], list(profiles.values()))
    changed = {name for name in settings if unified[name] is not settings[name]}

    def should_repeat(operation: Operation, result: CaseResult | str) -> bool:
        names = changed.intersection(operation.channels) if isinstance(operation, ExtractFeatures) else set()
        if isinstance(result, CaseResult):
            return bool(names) and not result.has_units_of(unified)
        # Under a range or bins of fixed width, the case may have failed only for its unit.
        return result != CRASH_MESSAGE and any(is_convertible(unified[name].intensity_unit) for name in names)

    repeat_indices = [
        index for index, (operation, _) in enumerate(requests) if should_repeat(operation, results[index])
    ]
    if repeat_indices:
        repeat_results, _ = run_operations(
            [requests[index] for index in repeat_indices], cohort, unified, protocol, context
        )
        for index, result in zip(repeat_indices, repeat_results, strict=True):
            results[index] = result
    for name, profiles in _collect_profiles(requests, results).items():
        for index, message in find_conflicts(name, unified[name], profiles).items():
            case = cohort.find_matching_case(requests[index][1], name)
            results[index] = f"{case.get_path('image')} {message}"
    return results, unified


def _collect_profiles(
    requests: list[tuple[Operation, Case]], results: list[CaseResult | str]
) -> dict[str, dict[int, ImageProfile]]:
    """For each measured channel, its image's profile by index in `requests`."""
    profiles: dict[str, dict[int, ImageProfile]] = {}
    for index, ((operation, _), result) in enumerate(zip(requests, results, strict=True)):
        if isinstance(operation, ExtractFeatures) and isinstance(result, CaseResult):
            for name in operation.channels:
                profiles.setdefault(name, {})[index] = result.profiles[name]
    return profiles


def _count_cached(results: Iterable[CaseResult | str]) -> int:
    return sum(isinstance(result, CaseResult) and result.is_cached for result in results)


def build_extraction_plan(
    cohort: Cohort,
    settings: SettingsSource | Mapping[str, SettingsSource] | None,
    protocol: ExtractionProtocol,
) -> tuple[Cohort, dict[str, Settings], ExtractionProtocol]:
    """The cohort with its maps as channels, each channel's settings, and the protocol in full."""
    protocol = inline_protocol_files(protocol)
    missing = [name for name in protocol.named_channels if name not in cohort.channels]
    default_maps = {
        name: derived for name in missing if (derived := find_default_derivation(name, cohort.channels))
    }
    protocol = protocol.model_copy(update={"maps": default_maps | protocol.maps})
    cohort = cohort.with_lesions_pooled() if protocol.lesions else cohort
    if protocol.lesions and not protocol.lesions.split:
        cohort.check_lesions_named()
    cohort = cohort.with_masks_shared(protocol.mask_sharing_channels)
    cohort = cohort.with_neighbours() if any(regions.ring for regions in protocol.regions) else cohort
    for name, derived in protocol.maps.items():
        if name not in cohort.channels:
            cohort = cohort.with_channel(name, like=derived.sources[0])
        elif derived.sources != (name,):
            raise RadloomError(f"{cohort.path} has a channel {name!r} already. Give the map another name.")
    channel_settings = resolve_channel_settings(cohort.channels, settings)
    fitted = {name: fit_default_settings(channel_settings[name], cohort, name) for name in channel_settings}
    return cohort, fitted, protocol


def pair_with_cases(
    operations: list[Operation],
    cohort: Cohort,
    settings: Mapping[str, Settings],
    protocol: ExtractionProtocol,
) -> list[tuple[Operation, Case]]:
    """Pair each operation with its cases. Raise once, not for each case, if `cohort` lacks a channel."""
    named = [
        *protocol.named_channels,
        *protocol.maps,
        *protocol.registration,
        *(operation.channel for operation in operations),
    ]
    required = list_required_channels(named, settings, protocol)
    if missing := [name for name in required if name not in cohort.channels]:
        raise RadloomError(
            f"The channel {format_list(missing)} is needed, but {cohort.path} has "
            f"{format_list(cohort.channels)}. Add those scans, or spell the names the same."
        )
    if change := protocol.change:
        channel_cases = (cohort.select_channels([operation.channel]).cases for operation in operations)
        if not any(has_both_times(cases, change) for cases in channel_cases):
            raise RadloomError(
                f"No patient of {cohort.path} has one channel at both time points {change.before!r} and "
                f"{change.after!r}. Name them so in its column timepoint."
            )
    return [
        (operation, case)
        for case in cohort.cases
        for operation in operations
        if operation.channel == case.channel
    ]


def run_operations(
    requests: list[tuple[Operation, Case]],
    cohort: Cohort,
    settings: Mapping[str, Settings],
    protocol: ExtractionProtocol,
    context: RunContext,
) -> tuple[list[CaseResult | str], int]:
    """Return the result or error message of each request, and the number of cache hits."""
    results: dict[int, CaseResult | str] = {}
    tasks: dict[int, CaseTask] = {}
    preview_indices = _sample_preview_indices(requests)
    for index, (operation, case) in enumerate(requests):
        try:
            tasks[index] = CaseTask.from_case(
                operation, case, cohort, settings, protocol, include_preview=index in preview_indices
            )
        except RadloomError as error:
            results[index] = str(error)
    has_shared_scans = any(len(task.cases) > 1 for task in tasks.values())

    def get_group_key(index: int) -> object:
        case = requests[index][1]
        return (case.patient_id, case.timepoint, case.lesion) if has_shared_scans else case.without_roi

    groups = group_by(tasks, get_group_key)
    min_chunk_count = max(_MIN_CHUNK_COUNT, 4 * get_worker_count(context.jobs))
    chunk_size = min(len(groups) // min_chunk_count, _MAX_CHUNK_SIZE) or 1
    chunks = [groups[start : start + chunk_size] for start in range(0, len(groups), chunk_size)]
    with context.track_stage(Stage.EXTRACT, len(requests), len(results)) as advance:
        while chunks:
            # The workers hash the files and read the cache, so that this process opens no scan.
            task_chunks = [[[tasks[index] for index in group] for group in chunk] for chunk in chunks]
            retry_chunks = []
            for chunk_index, chunk_results, _ in map_items(run_groups, task_chunks, context):
                indices = [index for group in chunks[chunk_index] for index in group]
                if not isinstance(chunk_results, Failure):
                    results.update(zip(indices, chunk_results, strict=True))
                elif len(indices) == 1:
                    results[indices[0]] = chunk_results.message
                else:
                    # Retry the tasks one by one, to isolate the one that failed.
                    retry_chunks += [[[index]] for index in indices]
                    continue
                advance(len(indices))
            chunks = retry_chunks
    return [results[index] for index in range(len(requests))], _count_cached(results.values())


def _sample_preview_indices(requests: list[tuple[Operation, Case]]) -> set[int]:
    """Return the indices of up to `MAX_PREVIEWS` evenly spaced requests that have a preview."""
    if not (indices := _list_previewable_indices(requests)):
        return set()
    return {indices[step * len(indices) // MAX_PREVIEWS] for step in range(MAX_PREVIEWS)}


def _list_previewable_indices(requests: list[tuple[Operation, Case]]) -> list[int]:
    """Return the indices of the requests for single channels, without fusions and tissue fractions."""
    return [
        index
        for index, (operation, _) in enumerate(requests)
        if isinstance(operation, ExtractFeatures) and not operation.fusion
    ]


def find_missing_channels(cohort: Cohort, patients: list[str]) -> list[tuple[str, str, str, str]]:
    listed = {(case.patient_id, case.channel) for case in cohort.cases}
    channels = cohort.channels
    return [
        (
            patient,
            channel,
            "note",
            f"{cohort.path.name} lists no {channel} for this patient: its features are blank.",
        )
        for patient in patients
        for channel in channels
        if (patient, channel) not in listed
    ]
