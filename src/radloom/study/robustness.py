"""Repeated measurements for feature stability: perturbed copies, retests and second observers."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import override

import pandas as pd

from radloom.batch.aggregation import build_feature_table
from radloom.batch.channel_loader import Channel, ChannelLoader
from radloom.batch.operations import Operation, Rows, list_extraction_operations
from radloom.batch.protocol import ExtractionProtocol
from radloom.batch.provenance import check_same_settings
from radloom.batch.runner import (
    CohortFeatures,
    build_extraction_plan,
    pair_with_cases,
    run_extraction,
    run_operations,
)
from radloom.cohort.cases import Cohort
from radloom.cohort.manifest import is_cohort, read_cohort
from radloom.core.errors import RadloomError, format_list
from radloom.core.volumes import Image, Mask
from radloom.extraction.settings import Settings
from radloom.imaging.perturbation import Perturbations, perturb_case
from radloom.io.problems import DiagnosticLog
from radloom.io.tables.files import find_column, read_table, to_numbers
from radloom.runtime.context import RunContext
from radloom.study.config import Study
from radloom.study.dataset import Dataset, StudyInputs, require_some_case
from radloom.tabular.layouts import to_wide_layout
from radloom.tabular.patient_table import index_by_patient

MIN_REPEATED_PATIENT_COUNT = 10


@dataclass(frozen=True, eq=False, kw_only=True)
class _PerturbedChannels(ChannelLoader):
    """The channels of `source`, with the same perturbation applied after intensity correction."""

    source: ChannelLoader
    perturbations: Perturbations
    seed: tuple[int, ...]

    @override
    def _load_corrected(self, name: str) -> Channel:
        channel = self.source[name]
        image, mask = perturb_case(channel.image, channel.mask, self.perturbations, self.seed)
        return replace(channel, image=image, mask=mask)

    def get_tissue_inputs(self) -> tuple[dict[str, Image], Mask]:
        images, mask = self.source.get_tissue_inputs()
        perturbed = {
            name: perturb_case(image, mask, self.perturbations, self.seed) for name, image in images.items()
        }
        return {name: image for name, (image, _) in perturbed.items()}, next(iter(perturbed.values()))[1]


@dataclass(frozen=True)
class PerturbedOperation(Operation):
    """Runs `operation` on one randomly perturbed copy of the case."""

    operation: Operation
    perturbations: Perturbations
    seed: tuple[int, int]

    def get_input_channels(self, protocol: ExtractionProtocol) -> tuple[str, ...]:
        return self.operation.get_input_channels(protocol)

    def get_columns(
        self, settings: Mapping[str, Settings], protocol: ExtractionProtocol
    ) -> list[tuple[str, str]]:
        return self.operation.get_columns(settings, protocol)

    def run(self, channels: ChannelLoader) -> Rows:
        # The cache key of a case is its content, so the seed depends on that and not on its id.
        content_hash = zlib.crc32(channels[self.channel].image.array.tobytes())
        perturbed = _PerturbedChannels(
            channels.cases,
            channels.settings,
            channels.protocol,
            source=channels,
            perturbations=self.perturbations,
            seed=(*self.seed, content_hash),
        )
        return self.operation.run(perturbed)


def _extract_perturbed_tables(
    cohort: Cohort,
    extracted: CohortFeatures,
    perturbations: Perturbations,
    seed: int,
    diagnostics: DiagnosticLog,
    context: RunContext,
) -> list[pd.DataFrame]:
    cohort, settings, protocol = build_extraction_plan(cohort, extracted.settings, extracted.protocol)
    base_tasks = pair_with_cases(
        list_extraction_operations(cohort.channels, protocol), cohort, settings, protocol
    )
    measured_ids = set(extracted.table["patient_id"])
    base_tasks = [(operation, case) for operation, case in base_tasks if case.patient_id in measured_ids]
    columns = {operation: operation.get_columns(settings, protocol) for operation in dict(base_tasks)}
    # A copy does not depend on how many there are, so more of them reuse the cache.
    single_copy_config = perturbations.model_copy(update={"count": 2})
    tasks = [
        (PerturbedOperation(operation.channel, operation, single_copy_config, (seed, copy)), case)
        for operation, case in base_tasks
        for copy in range(perturbations.count)
    ]
    results, _ = run_operations([*tasks], cohort, settings, protocol, context)
    diagnostics.rows += dict.fromkeys(
        (
            case.patient_id,
            operation.operation.name,
            "note",
            f"A perturbed copy failed. {cohort.sanitise_message(result, case)}",
        )
        for (operation, case), result in zip(tasks, results, strict=True)
        if isinstance(result, str)
    )
    return [
        build_feature_table(base_tasks, results[copy :: perturbations.count], columns, protocol)
        for copy in range(perturbations.count)
    ]


def _load_repeat_table(
    path: Path,
    names: list[str],
    study: Study,
    dataset: Dataset,
    diagnostics: DiagnosticLog,
    context: RunContext,
) -> pd.DataFrame:
    table = to_wide_layout(read_table(path), path, study.id)
    primary = dataset.extracted
    if is_table := not is_cohort(table):
        check_same_settings(dataset.extraction_record, names, path, table, diagnostics)
        table = index_by_patient(
            table, path, study.id and find_column(table, study.id), trust=study.trust
        ).table
    elif primary is None:
        raise RadloomError(
            f"{path} lists scans, but {study.data} is a feature table. "
            "Give a table extracted in the same way."
        )
    else:
        cohort = read_cohort(path)
        settings = {
            name: channel_settings
            for name, channel_settings in primary.settings.items()
            if name in (*cohort.channels, *primary.protocol.maps)
        }
        extracted = run_extraction(cohort, settings, primary.protocol, context)
        require_some_case(extracted, cohort)
        diagnostics.add_problems(
            extracted.problems.assign(cause=f"In {path.name}: " + extracted.problems["cause"])
        )
        table = extracted.table.set_index("patient_id")
    if missing := [name for name in names if name not in table.columns]:
        raise RadloomError(
            f"{path} does not repeat {len(missing)} of the features: {format_list(missing)}. Add them, with "
            "the same channels and regions, or leave them out with --ignore."
        )
    numbers = to_numbers(table[names], path)[0] if is_table else table[names]
    if (
        shared_count := numbers.index.unique().isin(dataset.columns.predictors.index).sum()
    ) < MIN_REPEATED_PATIENT_COUNT:
        raise RadloomError(
            f"{path} repeats {shared_count} of the study's patients, "
            f"and an ICC needs {MIN_REPEATED_PATIENT_COUNT}. Its ids "
            f"are {format_list(numbers.index.unique(), 3)}: they must match exactly."
        )
    return numbers.groupby(level=0).mean()


def load_repeated_features(
    study: Study,
    inputs: StudyInputs,
    dataset: Dataset,
    diagnostics: DiagnosticLog,
    context: RunContext,
) -> list[pd.DataFrame]:
    """Each measurement of the features, by patient. Perturbed copies are compared only with each other."""
    assert study.robustness is not None
    measured = dataset.columns.predictors.drop(columns=inputs.encoded.values.columns)
    if study.robustness.perturb is None:
        return [measured.groupby(level=0).mean()] + [
            _load_repeat_table(path, list(measured), study, dataset, diagnostics, context)
            for path in study.robustness.repeats
        ]
    assert isinstance(inputs.data, Cohort) and dataset.extracted
    perturbations = study.robustness.perturb
    return _extract_perturbed_tables(
        inputs.data, dataset.extracted, perturbations, study.seed, diagnostics, context
    )
