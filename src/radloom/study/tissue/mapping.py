"""Making the parameter maps, habitats and tissue maps of every visit of a cohort."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radloom.batch.visits import ChannelDerivations, Visit, Visits, to_safe_file_name
from radloom.core.diagnostics import emit_warning
from radloom.core.repr_html import render_notebook_html
from radloom.imaging.mask_export import write_mask
from radloom.io.images.files import write_image
from radloom.io.masks.slicer import write_named_labels
from radloom.runtime.events import Stage
from radloom.tissue.base import UNMEASURED, Labeller, get_class_colours
from radloom.tissue.composition import VISIT_COLUMNS, compute_changes, compute_composition
from radloom.tissue.habitats import (
    HabitatPlan,
    Habitats,
    fit_habitats,
    group_samples_by_patient,
    sample_habitat_voxels,
)
from radloom.tissue.model import TissueModel
from radloom.tissue.views import DecisionPlane, SliceView, build_slice_view, compute_decision_planes
from radloom.tissue.voxels import subsample_rows

_MAX_EXAMPLE_COUNT = 600


@dataclass(frozen=True, eq=False, repr=False)
class TissueMaps:
    """`volumes` has a row for each visit and class, and `changes` one for each later visit and class."""

    model: Labeller
    smoothing: float
    volumes: pd.DataFrame
    changes: pd.DataFrame
    views: dict[Visit, SliceView]
    planes: list[DecisionPlane]
    problems: pd.DataFrame

    def _repr_html_(self) -> str:
        tables = {"volumes": self.volumes, "changes": self.changes, "problems": self.problems}
        return render_notebook_html(f"Tissue maps of {len(self.views):,} visits.", tables)


def list_parameter_map_files(visit: Visit, channels: ChannelDerivations) -> list[str]:
    """Each channel's file, then the mask's."""
    has_mask = any(case.mask for case in visit.cases)
    names = [*channels, "mask"] if has_mask else list(channels)
    return [f"maps/{visit.name}/{to_safe_file_name(name)}.nii.gz" for name in names]


def write_parameter_maps(
    channels: ChannelDerivations, output_directory: Path, visit: Visit
) -> list[dict[str, str]]:
    """Write the visit's maps and mask, and return the cohort file rows that list them."""
    images = visit.load_images(channels)
    names = list_parameter_map_files(visit, channels)
    for image, name in zip(images.values(), names, strict=False):
        write_image(replace(image, array=image.array.astype(np.float32)), output_directory / name)
    mask = "".join(names[len(images) :])
    if mask:
        write_mask(visit.load_mask(images, channels), output_directory / mask)
    return [
        visit.key | {"modality": channel, "image": name, "mask": mask}
        for channel, name in zip(images, names, strict=False)
    ]


def _sample_visit_voxels(plan: HabitatPlan, channels: ChannelDerivations, visit: Visit) -> NDArray:
    images = visit.load_images(channels)
    return sample_habitat_voxels(plan, images, visit.load_mask(images, channels))


def fit_cohort_habitats(visits: Visits, plan: HabitatPlan, channels: ChannelDerivations) -> Habitats:
    samples = visits.map_visits(Stage.SAMPLE_VOXELS, partial(_sample_visit_voxels, plan, channels))
    return fit_habitats(
        plan, group_samples_by_patient((visit.patient_id, sample) for visit, sample in samples.items())
    )


def list_tissue_map_files(visit: Visit, model: Labeller) -> list[str]:
    """The label map, then each class's probabilities."""
    classes = enumerate(model.classes if model.gives_probabilities else (), 1)
    names = [
        "tissue.seg.nrrd",
        *(f"probability_{index}_{to_safe_file_name(name)}.nii.gz" for index, name in classes),
    ]
    return [f"maps/{visit.name}/{name}" for name in names]


def _map_visit(
    model: Labeller,
    smoothing: float,
    channels: ChannelDerivations,
    output_directory: Path | None,
    visit: Visit,
) -> tuple[pd.DataFrame, SliceView, NDArray]:
    images = visit.load_images(channels)
    tissue_map = model.classify(images, visit.load_mask(images, channels), smoothing)
    if unmeasured := np.mean(tissue_map.labels == 0):
        message = f"{unmeasured:.1%} of the tumour lacks a value in some channel, and is left unmeasured."
        emit_warning("unmeasured_voxels", message)
    if output_directory:
        label_path, *probability_paths = (
            output_directory / name for name in list_tissue_map_files(visit, model)
        )
        write_named_labels(
            tissue_map.to_label_image(), model.classes, get_class_colours(model.classes), label_path
        )
        for name, path in zip(model.classes, probability_paths, strict=False):
            write_image(tissue_map.to_probability_image(name), path)
    inputs = subsample_rows(
        model.inputs(tissue_map.voxels)[tissue_map.labels > 0], _MAX_EXAMPLE_COUNT, np.random.default_rng(0)
    )
    return compute_composition(tissue_map), build_slice_view(images, tissue_map), inputs


def map_cohort(
    visits: Visits,
    model: Labeller,
    smoothing: float,
    channels: ChannelDerivations,
    output_directory: Path | None,
) -> TissueMaps:
    """The maps go into `output_directory` as they are made, so that a large cohort needs no more memory."""
    mapped = visits.map_visits(
        Stage.MAP_TISSUE, partial(_map_visit, model, smoothing, channels, output_directory)
    )
    volumes = pd.concat([table.assign(**visit.key) for visit, (table, *_) in mapped.items()])
    volumes = volumes[[*VISIT_COLUMNS, *volumes.columns.drop(VISIT_COLUMNS)]]
    unmeasured = volumes["class"] == UNMEASURED
    volumes = volumes[~unmeasured | volumes["voxels"][unmeasured].any()].reset_index(drop=True)
    if isinstance(model, TissueModel):
        examples = [np.array(rows) for rows in model.examples]
    else:
        inputs = np.concatenate([inputs for *_, inputs in mapped.values()])
        inputs = subsample_rows(inputs, _MAX_EXAMPLE_COUNT, np.random.default_rng(0))
        classes = model.probabilities(inputs).argmax(axis=1)
        examples = [inputs[classes == index] for index in range(len(model.classes))]
    views = {visit: view for visit, (_, view, _) in mapped.items()}
    change = compute_changes(volumes, list(visits.iter_timepoint_pairs()))
    return TissueMaps(
        model, smoothing, volumes, change, views, compute_decision_planes(model, examples), visits.problems
    )
