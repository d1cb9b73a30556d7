"""Training a tissue model from a cohort and its table of training regions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from radloom.batch.visits import ChannelDerivations, Visit, Visits
from radloom.cohort.manifest import resolve_path
from radloom.cohort.patient_ids import ID_NAMES, normalise_id
from radloom.core.errors import RadloomError, format_list, suggest_name
from radloom.core.repr_html import render_notebook_html
from radloom.io.masks.files import Segmentation
from radloom.io.tables.files import find_column, read_table, to_numbers
from radloom.runtime.events import Stage
from radloom.tissue.base import NOVELTY, TISSUES, UNMEASURED
from radloom.tissue.comparison import Comparison, compare_classifiers, draw_splits
from radloom.tissue.model import METHODS, TissueModel, TrainingRegion, get_method, train_model
from radloom.tissue.regions import SQUARE_CM2, find_component_indices, get_square_indices
from radloom.tissue.views import DecisionPlane, SliceView, build_slice_view, compute_decision_planes
from radloom.tissue.voxels import find_complete_rows, sample_voxels

_MIN_VOXEL_COUNT = 10


@dataclass(frozen=True)
class _Annotation:
    """A row of the table of regions: a point, or a mask."""

    tissue: str
    point: tuple[float, ...]
    area_cm2: float
    mask: Path | None
    roi: str | None


@dataclass(frozen=True, eq=False, repr=False)
class TrainedTissue:
    """`regions` lists the training regions. `held_out` has each classifier's map of `held_out_patient`."""

    model: TissueModel
    regions: pd.DataFrame
    planes: list[DecisionPlane]
    comparison: Comparison | None
    held_out_patient: str | None
    held_out: dict[str, SliceView]
    problems: pd.DataFrame

    def _repr_html_(self) -> str:
        tables = {"comparison.summary": self.comparison.summary} if self.comparison else {}
        answer = f"A model of {', '.join(self.model.classes)}, from {len(self.regions):,} regions."
        return render_notebook_html(answer, tables | {"regions": self.regions, "problems": self.problems})


def read_annotations(path: Path, visits: Visits) -> dict[Visit, list[_Annotation]]:
    """A row without a time point belongs to the patient's first."""
    table = read_table(path)
    ids = find_column(table, *ID_NAMES)
    masks = find_column(table, "mask")
    classes = find_column(table, "class", "tissue", "label")
    axes = [find_column(table, x) for x in "xyz"]
    if ids is None or not (masks or (classes and all(axes))) or table.empty:
        raise RadloomError(
            f"{path} needs rows with patient_id and either mask, or class, x, y and z, but has the columns "
            f"{format_list(table.columns)} and {len(table)} rows."
        )

    def get_cells(column: str | None) -> list[str]:
        return list(table[column]) if column else [""] * len(table)

    area = find_column(table, "area_cm2", "area")
    columns = dict(zip(("x", "y", "z", "area"), map(get_cells, (*axes, area)), strict=True))
    numbers, texts = to_numbers(pd.DataFrame(columns), path)
    for name, words in texts.items():
        raise RadloomError(f"{path}: the column {name} holds {format_list(words)}. Give numbers.")
    annotations: dict[Visit, list[_Annotation]] = {}
    optional_cells = (get_cells(find_column(table, name)) for name in ("timepoint", "roi"))
    rows = zip(
        get_cells(ids), get_cells(classes), get_cells(masks), *optional_cells, numbers.to_numpy(), strict=True
    )
    for patient, tissue, mask, time, roi, (*point, size) in rows:
        matching_visits = [
            visit
            for visit in visits.visits
            if visit.patient_id == normalise_id(patient) and time in ("", visit.timepoint)
        ]
        if not matching_visits:
            time_clause = f" at {time!r}" if time else ""
            raise RadloomError(
                f"{path} names the patient {patient!r}{time_clause}, whom "
                f"{visits.cohort.path.name} does not list. Correct one of the two."
            )
        if not mask and not (tissue and np.isfinite(point).all() and not size <= 0):
            raise RadloomError(
                f"{path}: a row of {patient!r} needs a mask, or a class, x, y, z and an area above 0."
            )
        area_cm2 = SQUARE_CM2 if np.isnan(size) else size
        annotation = _Annotation(tissue, tuple(point), area_cm2, resolve_path(mask, path), roi or None)
        annotations.setdefault(matching_visits[0], []).append(annotation)
    return annotations


def _read_training_regions(
    annotations: Mapping[Visit, list[_Annotation]], channels: ChannelDerivations, visit: Visit
) -> list[TrainingRegion]:
    images = visit.load_images(channels)
    reference = next(iter(images.values()))
    labelled_indices = []
    for annotation in annotations[visit]:
        if annotation.mask is None:
            labelled_indices.append(
                (annotation.tissue, get_square_indices(annotation.point, reference, annotation.area_cm2))
            )
            continue
        segmentation = Segmentation(annotation.mask, like=reference)
        for mask in (
            [segmentation.mask(annotation.roi)] if annotation.roi or annotation.tissue else segmentation
        ):
            labelled_indices += [
                (annotation.tissue or mask.name, indices)
                for indices in find_component_indices(mask, reference)
            ]
    regions = []
    for tissue, indices in labelled_indices:
        voxels = sample_voxels(images, indices)
        values = voxels.clip_values()
        regions.append(TrainingRegion(visit.patient_id, tissue, values[find_complete_rows(values, voxels)]))
    return regions


def _resolve_region_classes(
    regions: list[TrainingRegion], classes: Sequence[str], marked: Sequence[str], failure: str
) -> tuple[list[TrainingRegion], list[str]]:
    """Normalise each region's class name. A number is a 1-based index into `classes` or `TISSUES`.

    Each class in `marked` needs voxels, so that a `failure` to read its regions cannot drop it.
    """

    def normalise_name(name: str) -> str:
        return re.sub(r"[\s_.,;-]", "", name).casefold()

    numbered = list(classes or TISSUES)
    names = {normalise_name(name): name for name in numbered} | {
        str(number): name for number, name in enumerate(numbered, 1)
    }
    for name in dict.fromkeys([*classes, *marked, *(region.tissue for region in regions)]):
        if normalise_name(name) in (NOVELTY, UNMEASURED):
            raise RadloomError(f"Radloom makes the class {name!r} itself. Give your own another name.")
        if normalise_name(name) not in names and (classes or name.isdigit()):
            raise RadloomError(
                f"A training region has the class {name!r}. {suggest_name(name, numbered)} "
                "To have others, name every class in order with --class."
            )
        names.setdefault(normalise_name(name), name)
    regions = [replace(region, tissue=names[normalise_name(region.tissue)]) for region in regions]
    sizes = dict.fromkeys(names.values(), 0)
    for region in regions:
        sizes[region.tissue] += len(region.values)
    needed = {names[normalise_name(name)] for name in (*classes, *marked)}
    tissues = [name for name, size in sizes.items() if size or name in needed]
    if small := [name for name in tissues if sizes[name] < _MIN_VOXEL_COUNT]:
        raise RadloomError(
            f"Found under {_MIN_VOXEL_COUNT} training voxels of {format_list(small)}. "
            f"{failure or 'Add regions.'}"
        )
    return regions, tissues


def _select_test_visit(
    visits: Sequence[Visit], regions: list[TrainingRegion], tissues: list[str], by_patient: bool
) -> Visit | None:
    """The visit with a mask whose patient has the most classes, and can be spared from the comparison."""

    def count_classes(visit: Visit) -> int:
        return len({region.tissue for region in regions if region.patient_id == visit.patient_id})

    for visit in sorted(
        (candidate for candidate in visits if any(case.mask for case in candidate.cases)),
        key=count_classes,
        reverse=True,
    ):
        try:
            draw_splits(
                [region for region in regions if region.patient_id != visit.patient_id],
                tissues,
                1,
                by_patient,
                0,
            )
        except RadloomError:
            continue
        return visit
    return None


def _build_classifier_views(
    models: Mapping[str, TissueModel], channels: ChannelDerivations, visit: Visit
) -> dict[str, SliceView]:
    images = visit.load_images(channels)
    mask = visit.load_mask(images, channels)
    return {name: build_slice_view(images, model.classify(images, mask)) for name, model in models.items()}


def train_tissue_model(
    visits: Visits,
    annotations: Mapping[Visit, list[_Annotation]],
    channels: ChannelDerivations,
    *,
    classes: Sequence[str],
    classifier: str,
    novelty_prior: float | None,
    compare: bool,
    repeats: int,
    by_patient: bool,
    seed: int,
) -> TrainedTissue:
    needs_tuning = len(get_method(classifier).candidates) > 1
    names = list(channels)
    if novelty_prior is not None and not 0 < novelty_prior < np.inf:
        raise RadloomError(
            f"The prior of novelty must be above 0, not {novelty_prior}. With 1, all are equal."
        )
    visits.check(channels)
    regions_by_visit = visits.map_visits(
        Stage.READ_REGIONS, partial(_read_training_regions, annotations, channels), list(annotations)
    )
    marked = [
        annotation.tissue
        for visit_items in annotations.values()
        for annotation in visit_items
        if annotation.tissue
    ]
    failure = "".join(visits.problems.query("severity == 'error'")["cause"][:1])
    regions, tissues = _resolve_region_classes(
        [region for visit_items in regions_by_visit.values() for region in visit_items],
        classes,
        marked,
        failure,
    )
    comparison = None
    test_visit = None
    views = {}
    if compare or needs_tuning:
        test_visit = (
            _select_test_visit(list(regions_by_visit), regions, tissues, by_patient) if compare else None
        )
        training_regions = [
            region for region in regions if not test_visit or region.patient_id != test_visit.patient_id
        ]
        comparison = compare_classifiers(
            training_regions,
            names,
            tissues,
            list(METHODS) if compare else [classifier],
            repeats=repeats,
            by_patient=by_patient,
            seed=seed,
            context=visits.context,
        )
        if test_visit:
            models = {
                name: train_model(
                    training_regions, names, tissues, name, comparison.parameters[name], seed, novelty_prior
                )
                for name in comparison.summary["classifier"]
            }
            try:
                views = _build_classifier_views(models, channels, test_visit)
            except RadloomError as error:
                visits.record(test_visit, "note", f"The held-out patient could not be mapped. {error}")
    parameters = comparison.parameters[classifier] if comparison else None
    model = train_model(regions, names, tissues, classifier, parameters, seed, novelty_prior)
    region_table = pd.DataFrame(
        {"patient_id": region.patient_id, "class": region.tissue, "voxels": len(region.values)}
        | {
            f"{name}_median": value
            for name, value in zip(names, np.median(region.values, axis=0), strict=True)
        }
        for region in regions
    )
    planes = compute_decision_planes(model, [np.array(rows) for rows in model.examples])
    return TrainedTissue(
        model,
        region_table,
        planes,
        comparison,
        test_visit.patient_id if test_visit else None,
        views,
        visits.problems,
    )
