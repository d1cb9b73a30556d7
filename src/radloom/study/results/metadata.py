"""The metadata that a paper reports: patient flow, acquisition, sample size and versions."""

import platform
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from radloom.batch.channel_loader import list_required_channels
from radloom.batch.protocol import ExtractionProtocol
from radloom.cohort.acquisition import COLUMNS, build_acquisition_table
from radloom.cohort.cases import Cohort
from radloom.extraction.settings import Settings
from radloom.models.evaluation.analysis import Analysis
from radloom.models.evaluation.effective_dimension import estimate_effective_dimension
from radloom.models.evaluation.sample_size import tabulate_sample_sizes
from radloom.runtime.context import RunContext
from radloom.study.config import Study
from radloom.study.dataset import Dataset, StudyInputs
from radloom.study.results.patient_flow import (
    build_characteristics_table,
    build_exclusion_table,
    build_patient_flow,
)

_LIBRARIES = ("NumPy", "SciPy", "Numba", "scikit-learn", "SimpleITK", "PyWavelets", "pydicom", "NiBabel")


@dataclass(frozen=True)
class StudyMetadata:
    flow: pd.DataFrame
    exclusions: pd.DataFrame
    characteristics: pd.DataFrame
    acquisition: pd.DataFrame
    """Empty for a feature table."""
    sample_size: pd.DataFrame
    features: list[str]
    """The candidate columns of the search, without the clinical ones."""
    n_incomplete: int
    """The number of candidate columns with missing values."""
    settings: dict[str, Settings]
    """The settings of the channels of `features`. Empty for a table without an extraction record."""
    protocol: ExtractionProtocol
    from_scans: bool
    has_ids: bool
    learns_in_folds: bool
    """Whether an image preprocessing step was refitted in each fold."""
    versions: dict[str, str]


def build_study_metadata(
    study: Study, inputs: StudyInputs, dataset: Dataset, analysis: Analysis, context: RunContext
) -> StudyMetadata:
    candidate_indices = np.unique(np.concatenate([item.columns for item in analysis.space.sets]))
    names = [analysis.columns[index] for index in candidate_indices]
    features = [name for name in names if name not in inputs.encoded.values]
    values = dataset.columns.predictors[names].to_numpy(dtype=float)
    values = np.where(np.isfinite(values), values, np.nan)
    training_values = values[analysis.order[analysis.validation.rows]]
    counts = {
        "candidate": int((np.fmax.reduce(training_values) > np.fmin.reduce(training_values)).sum()),
        "chosen": int(analysis.chosen["in_model"].sum()),
        "effective": estimate_effective_dimension(training_values, analysis.ids[analysis.validation.rows]),
    }

    settings, protocol = dataset.extraction_record.get_required_settings(features, study.data)
    channel_names = [
        name
        for name in list_required_channels(protocol.named_channels, settings, protocol)
        if name in settings
    ]
    steps: dict[str, dict[str, Any]] = {"maps": protocol.maps, "registration": protocol.registration}
    used_steps = {
        key: {name: item[name] for name in channel_names if name in item} for key, item in steps.items()
    }
    exclusions = build_exclusion_table(inputs, dataset)
    data = inputs.data
    return StudyMetadata(
        flow=build_patient_flow(inputs, analysis, exclusions),
        exclusions=exclusions,
        characteristics=build_characteristics_table(study, inputs, dataset, analysis),
        acquisition=build_acquisition_table(data, channel_names, set(analysis.ids), context)
        if isinstance(data, Cohort)
        else pd.DataFrame(columns=COLUMNS),
        sample_size=tabulate_sample_sizes(analysis.outcome.take_rows(analysis.validation.rows), counts),
        features=features,
        n_incomplete=int(np.isnan(values).any(axis=0).sum()),
        settings={name: item for name, item in settings.items() if name in channel_names},
        protocol=protocol.model_copy(update=used_steps),
        from_scans=isinstance(data, Cohort),
        has_ids=isinstance(data, Cohort) or data.id_column is not None,
        learns_in_folds=dataset.preprocessor is not None,
        versions={"Python": platform.python_version()} | {name: version(name) for name in _LIBRARIES},
    )
