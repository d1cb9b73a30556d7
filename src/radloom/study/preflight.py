"""Quality control of a cohort or a study, before it is run."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from radloom.batch.channel_consistency import choose_unit, find_conflicts
from radloom.batch.channel_loader import list_required_channels
from radloom.batch.operations import ExtractFeatures, list_extraction_operations
from radloom.batch.protocol import ExtractionProtocol
from radloom.batch.quality_checks import ERROR, SEVERITIES, WARNING, CaseInspection, inspect_cases
from radloom.batch.runner import build_extraction_plan, find_missing_channels, pair_with_cases
from radloom.cohort.cases import Case, Cohort
from radloom.cohort.derived_channels import compute_derived_image
from radloom.cohort.manifest import is_cohort, iter_duplicate_cases, read_cohort_as_written
from radloom.cohort.patient_ids import compute_near_match_key, find_id_variants
from radloom.core.diagnostics import suppress_diagnostics
from radloom.core.errors import RadloomError, format_list
from radloom.core.volumes import Image
from radloom.extraction.presets import SettingsSource
from radloom.extraction.settings import Settings
from radloom.io.dicom.series import group_by
from radloom.io.problems import PROBLEM_COLUMNS, DiagnosticLog
from radloom.io.tables.files import IN_MEMORY, read_table
from radloom.runtime.context import RunContext
from radloom.runtime.events import Progress, Stage, no_progress
from radloom.runtime.mapping import Failure, map_items
from radloom.study.config import Study, read_study

MIN_CLASS_SIZE = 20
_MIN_PEER_COUNT = 5
_SPACING_RATIO = 1.9
_ROBUST_DEVIATIONS = 6

ProblemRow = tuple[str, str, str, str]
"""A row of the table of problems."""


@dataclass(frozen=True, eq=False)
class Checked:
    """`problems` has errors, then warnings, then notes. `cases` is sorted by severity."""

    source: Path
    problems: pd.DataFrame
    cases: list[CaseInspection]


def check(
    source: str | os.PathLike[str] | pd.DataFrame | Study,
    settings: SettingsSource | Mapping[str, SettingsSource] | None = None,
    *,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Checked:
    """Inspect every case of a cohort file or DataFrame and, given a study or its file, its outcomes too.

    Parameters
    ----------
    source : str, path, DataFrame or Study
        A cohort file, a cohort as a DataFrame, a study file or a study.
    settings : optional
        The extraction settings: a preset, a file or the settings themselves, or a mapping from channel
        to any of these. By default those of the study, or else each channel's preset.
    jobs : int, optional
        The number of worker processes.
    progress : callable, optional
        Receives the progress of each stage.

    Returns
    -------
    Checked
        `problems` is a table of errors, warnings and notes. `cases` has the inspection of each case.
    """
    context = RunContext.from_keywords(jobs, progress)
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in (".yaml", ".yml"):
        source = read_study(Path(source))
    study = source if isinstance(source, Study) else None
    data = source.data if isinstance(source, Study) else source
    path = IN_MEMORY if isinstance(data, pd.DataFrame) else Path(data)
    problem_rows: list[ProblemRow] = []
    inspections: list[CaseInspection] = []
    if study is None or is_cohort(read_table(path)):
        cohort = read_cohort_as_written(data)
        protocol = study.protocol if study else ExtractionProtocol()
        cohort, channel_settings, protocol = build_extraction_plan(
            cohort, settings or (study and study.settings) or None, protocol
        )
        measured, problem_rows = _select_measured_scans(cohort, channel_settings, protocol)
        inspections = _inspect_all(cohort, measured, channel_settings, protocol, context)
        inspections = _compare_units(cohort, inspections, channel_settings, protocol, context)
        cohort = measured
        _compare_cases(cohort, inspections)
        problem_rows += _find_similar_ids(cohort) + find_missing_channels(cohort, cohort.patients)
    if study is not None:
        problem_rows += _check_outcomes(study, inspections, context)
    problem_rows += [
        (inspection.case.patient_id, inspection.case.channel, *problem)
        for inspection in inspections
        for problem in inspection.problems
    ]
    problem_rows = sorted(dict.fromkeys(problem_rows), key=lambda problem: SEVERITIES.index(problem[2]))
    problems = pd.DataFrame(problem_rows, columns=PROBLEM_COLUMNS)
    return Checked(path, problems, sorted(inspections, key=lambda inspection: inspection.rank))


def _select_measured_scans(
    cohort: Cohort, settings: Mapping[str, Settings], protocol: ExtractionProtocol
) -> tuple[Cohort, list[ProblemRow]]:
    """Return the scans that need a mask, and the errors in the other scans that they depend on."""
    operations = list_extraction_operations(cohort.channels, protocol)
    problem_rows: list[ProblemRow] = []
    for operation, case in pair_with_cases(operations, cohort, settings, protocol):
        try:
            for name in list_required_channels(operation.get_input_channels(protocol), settings, protocol)[
                1:
            ]:
                cohort.find_matching_case(case, name).list_files(protocol.is_diffusion(name))
        except RadloomError as error:
            problem_rows.append(
                (case.patient_id, operation.name, ERROR, cohort.sanitise_message(str(error), case))
            )
    return cohort.select_channels(
        [name for operation in operations for name in operation.get_input_channels(protocol)]
    ), problem_rows


def _read_case_image(
    case: Case, patient_cohort: Cohort, settings: Settings, protocol: ExtractionProtocol
) -> Image:
    if (derived := protocol.maps.get(case.channel)) is None:
        return case.read_image(settings)
    return compute_derived_image(
        derived, [patient_cohort.find_matching_case(case, name) for name in derived.sources]
    )


def _inspect_all(
    cohort: Cohort,
    measured: Cohort,
    settings: Mapping[str, Settings],
    protocol: ExtractionProtocol,
    context: RunContext,
) -> list[CaseInspection]:
    groups = group_by(measured.cases, lambda case: replace(case, roi=None, prefix="", neighbours=()))
    tasks = [
        (
            cases,
            case_settings := settings[cases[0].channel],
            partial(
                _read_case_image,
                cases[0],
                cohort.select_patient(cases[0].patient_id),
                case_settings,
                protocol,
            ),
        )
        for cases in groups
    ]
    results: dict[int, list[CaseInspection]] = {}
    for index, result, _ in map_items(inspect_cases, tasks, context, Stage.CHECK):
        if isinstance(result, Failure):
            results[index] = [CaseInspection(case, [(ERROR, result.message)]) for case in groups[index]]
        else:
            results[index] = result
    inspections = [inspection for index in range(len(tasks)) for inspection in results[index]]
    for inspection in inspections:
        inspection.problems = [
            (severity, cohort.sanitise_message(message, inspection.case))
            for severity, message in inspection.problems
        ]
    return inspections


def _compare_units(
    cohort: Cohort,
    inspections: list[CaseInspection],
    settings: Mapping[str, Settings],
    protocol: ExtractionProtocol,
    context: RunContext,
) -> list[CaseInspection]:
    """Resolve each channel's unit as an extraction would, and inspect the deviating cases again in it."""
    result = list(inspections)
    for operation in list_extraction_operations(cohort.channels, protocol):
        if not isinstance(operation, ExtractFeatures) or operation.fusion:
            continue
        profiles = {
            index: inspection.profile
            for index, inspection in enumerate(inspections)
            if inspection.case.channel == operation.channel and inspection.profile
        }
        unified = settings[operation.channel]
        if operation.channel not in protocol.maps:
            unified = choose_unit(operation.channel, unified, list(profiles.values()))
        deviating = [
            index for index, profile in profiles.items() if profile.find_other_unit(unified.intensity_unit)
        ]
        if deviating and unified is not settings[operation.channel]:
            subset = replace(cohort, cases=tuple(inspections[index].case for index in deviating))
            repeats = _inspect_all(cohort, subset, {operation.channel: unified}, protocol, context)
            for index, repeat in zip(deviating, repeats, strict=True):
                result[index] = repeat
        for index, message in find_conflicts(operation.channel, unified, profiles).items():
            case = result[index].case
            result[index].problems.append(
                (ERROR, cohort.sanitise_message(f"{case.get_path('image')} {message}", case))
            )
    return result


def _compare_cases(cohort: Cohort, inspections: list[CaseInspection]) -> None:
    """Add the problems that need a comparison of cases: duplicates, and outliers in spacing or intensity."""
    duplicate_messages = {
        (case.patient_id, case.prefix, case.lesion): message for case, message in iter_duplicate_cases(cohort)
    }
    for inspection in inspections:
        if message := duplicate_messages.get(
            (inspection.case.patient_id, inspection.case.prefix, inspection.case.lesion)
        ):
            inspection.problems.append((ERROR, message))
    for group in group_by(
        (inspection for inspection in inspections if inspection.digest), lambda inspection: inspection.digest
    ):
        patients = dict.fromkeys(inspection.case.patient_id for inspection in group)
        channels = dict.fromkeys(inspection.case.channel for inspection in group)
        for inspection in group:
            if len(patients) > 1:
                message = (
                    f"The same image is listed for {format_list(patients)}. "
                    "If that is one patient, use one id."
                )
                inspection.problems.append((ERROR, message))
            elif len(channels) > 1:
                inspection.problems.append((WARNING, f"The same image is listed as {format_list(channels)}."))
    readable = [inspection for inspection in inspections if inspection.median is not None]
    for peers in group_by(readable, lambda inspection: inspection.case.prefix):
        if len(peers) >= _MIN_PEER_COUNT:
            _flag_spacings(peers)
            _flag_intensities(peers)


def _flag_spacings(inspections: list[CaseInspection]) -> None:
    spacings = np.array([inspection.spacing for inspection in inspections])
    median_spacing = np.median(spacings, axis=0)
    for inspection, spacing in zip(inspections, spacings, strict=True):
        if np.maximum(spacing / median_spacing, median_spacing / spacing).max() > _SPACING_RATIO:
            case_text, median_text = (
                " × ".join(f"{step:.3g}" for step in steps) for steps in (spacing, median_spacing)
            )
            inspection.problems.append(
                (WARNING, f"Its voxels are {case_text} mm, but most are near {median_text} mm.")
            )


def _flag_intensities(inspections: list[CaseInspection]) -> None:
    medians = np.array([inspection.median for inspection in inspections], dtype=float)
    # Uptake and MR signal vary by factors, and Hounsfield units by differences.
    values = np.log(medians) if medians.min() > 0 else medians
    distances = np.abs(values - np.median(values))
    min_distance = np.log(3) if medians.min() > 0 else 0.2 * abs(np.median(values))
    limit = max(_ROBUST_DEVIATIONS * 1.4826 * np.median(distances), min_distance)
    for inspection, distance in zip(inspections, distances, strict=True):
        if distance > limit:
            message = (
                f"The region's median is {inspection.median:.4g}, "
                f"but most are near {np.median(medians):.4g}. "
                "Check the image's unit and the mask's position."
            )
            inspection.problems.append((WARNING, message))


def _find_similar_ids(cohort: Cohort) -> list[ProblemRow]:
    # A study refuses ids that differ only in case or spaces.
    rejected_ids = {patient for group in find_id_variants(cohort.patients) for patient in group}
    return [
        (
            group[0],
            "",
            ERROR if rejected_ids.intersection(group) else WARNING,
            f"The ids {format_list(group)} count as different patients. Are they one?",
        )
        for group in group_by(cohort.patients, compute_near_match_key)
        if len(group) > 1
    ]


def _check_outcomes(study: Study, inspections: list[CaseInspection], context: RunContext) -> list[ProblemRow]:
    from radloom.study.dataset import build_dataset, load_inputs

    diagnostics = DiagnosticLog()
    problem_rows: list[ProblemRow] = []
    try:
        with suppress_diagnostics():
            inputs = load_inputs(study, diagnostics)
            if not inspections:
                build_dataset(study, inputs, diagnostics, context)
    except RadloomError as error:
        if not any(str(error) == message for inspection in inspections for _, message in inspection.problems):
            problem_rows.append(("", "", ERROR, str(error)))
    else:
        labels = inputs.outcome_values.iloc[:, 0].dropna().groupby(level=0).first()
        if inspections:
            labels = labels[
                labels.index.isin(
                    [inspection.case.patient_id for inspection in inspections if inspection.rank > 0]
                )
            ]
        counts = labels.value_counts()
        if (
            not study.time
            and len(counts) <= 2
            and (minority_count := counts.min() if len(counts) == 2 else 0) < MIN_CLASS_SIZE
        ):
            message = (
                f"Only {minority_count} of the {len(labels)} usable patients are in the smaller class of "
                f"{study.target!r}. With fewer than {MIN_CLASS_SIZE}, expect a very wide confidence interval."
            )
            problem_rows.append(("", "", WARNING, message))
    return problem_rows + [("", "", WARNING, warning) for warning in diagnostics.warnings]
