"""Image preprocessing that is fitted to training patients: Nyúl's standard scale, and habitats."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from numpy.typing import NDArray

from radloom.batch.operations import (
    ComputePercentiles,
    Operation,
    SampleHabitatVoxels,
    list_fitting_operations,
)
from radloom.batch.protocol import ExtractionProtocol, Tissue
from radloom.batch.runner import (
    CohortFeatures,
    build_extraction_plan,
    pair_with_cases,
    run_extraction,
    run_operations,
)
from radloom.cohort.cases import Cohort
from radloom.core.errors import RadloomError
from radloom.extraction.presets import SettingsSource
from radloom.extraction.settings import Settings
from radloom.imaging.intensity.histogram_landmarks import fit_landmarks
from radloom.runtime.context import RunContext
from radloom.tissue.habitats import fit_habitats, group_samples_by_patient


@dataclass(frozen=True, eq=False)
class CohortPreprocessor:
    """`samples` has each patient's input to each fitted step. None depends on another patient."""

    cohort: Cohort
    settings: Mapping[str, Settings]
    protocol: ExtractionProtocol
    samples: Mapping[Operation, list[tuple[str, NDArray]]]
    context: RunContext

    @classmethod
    def from_cohort(
        cls,
        cohort: Cohort,
        settings: Mapping[str, SettingsSource],
        protocol: ExtractionProtocol,
        context: RunContext,
    ) -> CohortPreprocessor:
        full_cohort, channel_settings, protocol = build_extraction_plan(cohort, settings or None, protocol)
        samples: dict[Operation, list[tuple[str, NDArray]]] = {}
        for operation in list_fitting_operations(full_cohort.channels, channel_settings, protocol):
            requests = pair_with_cases([operation], full_cohort, channel_settings, protocol)
            results, _ = run_operations(requests, full_cohort, channel_settings, protocol, context)
            pairs = zip(requests, results, strict=True)
            samples[operation] = [
                (case.patient_id, result.values) for (_, case), result in pairs if not isinstance(result, str)
            ]
            if not samples[operation]:
                raise RadloomError(
                    f"No {operation.channel} of {cohort.path} can be used to fit the preprocessing. "
                    f"The first error: {results[0]}"
                )
        return cls(cohort, channel_settings, protocol, samples, context)

    def extract(self, training: Collection[str]) -> CohortFeatures:
        """Return every patient's features, with each step fitted to the `training` patients only."""
        settings = dict(self.settings)
        protocol = self.protocol
        training = set(training)
        for operation, all_samples in self.samples.items():
            samples = group_samples_by_patient(sample for sample in all_samples if sample[0] in training)
            if not samples:
                raise RadloomError(
                    f"Too few patients of {self.cohort.path} have a usable {operation.channel} to fit the "
                    "preprocessing."
                )
            if isinstance(operation, ComputePercentiles):
                settings[operation.channel] = settings[operation.channel].with_landmarks(
                    fit_landmarks([row for patient_samples in samples for row in patient_samples])
                )
            elif (
                isinstance(operation, SampleHabitatVoxels) and (tissue := protocol.tissue) and tissue.habitats
            ):
                fitted_tissue = Tissue(
                    model=fit_habitats(tissue.habitats, samples).to_document(), smoothing=tissue.smoothing
                )
                protocol = protocol.model_copy(update={"tissue": fitted_tissue})
        return run_extraction(self.cohort, settings, protocol, self.context)
