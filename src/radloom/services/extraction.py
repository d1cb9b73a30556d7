"""Extracting features to a table, with the record of its settings and its problems."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import pandas as pd

from radloom.batch.operations import describe_undefined_features
from radloom.batch.provenance import RECORD_SUFFIX, ExtractionRecord, format_record
from radloom.batch.runner import CohortFeatures, extract_cohort, resolve_channel_settings
from radloom.cohort.cases import Case
from radloom.cohort.manifest import read_cohort
from radloom.core.diagnostics import Diagnostic, emit_diagnostic
from radloom.core.errors import RadloomError
from radloom.extraction.extractor import extract
from radloom.extraction.presets import SettingsSource, describe_settings, load_settings
from radloom.extraction.settings import Settings
from radloom.io.atomic import write_text
from radloom.io.masks.connected_components import describe_components, get_component_sizes
from radloom.io.output_manifest import make_origin
from radloom.io.outputs import Outputs
from radloom.io.tables.files import write_table
from radloom.runtime.context import RunContext
from radloom.runtime.events import Progress, no_progress, say_nothing

_ORIGIN = "extract"


@dataclass(frozen=True, eq=False)
class RegionFeatures:
    """`table` has a row for each measured region. `failures` maps each other region to its error."""

    table: pd.DataFrame
    failures: dict[str, str]
    settings: Settings


@dataclass(frozen=True, eq=False)
class CohortExtraction:
    """A cohort's `features`, and the file that lists its problems, if one was written."""

    features: CohortFeatures
    problems_path: Path | None


def extract_regions(
    image: str | Path,
    mask: str | Path,
    settings: SettingsSource | None = None,
    output: str | Path | None = None,
    *,
    roi: str | int | Sequence[str | int] = (),
    parts: Literal["union", "largest", "split"] = "union",
    series: str | None = None,
    volume: str | None = None,
    suv: str | None = None,
    threshold: float | None = None,
    fill_gaps: bool = False,
    overwrite: bool = False,
    announce: Callable[[str], None] = say_nothing,
) -> RegionFeatures:
    """Extract features from several regions of one image. A region that fails does not stop the others.

    Parameters
    ----------
    image
        An image file or DICOM directory.
    mask
        A label image, RTSTRUCT, SEG or .seg.nrrd file.
    settings
        A preset's name, a settings file, or `Settings`. By default, "generic".
    output
        The feature table. Its settings are recorded beside it. None writes no files.
    roi
        Names, labels or unions, such as "1+2". By default, each region.
    parts
        Whether a region's connected components are measured together, only the largest, or separately.
    series
        The series, if the DICOM directory has several.
    volume
        The echo, b-value or phase, if there are several.
    suv
        The SUV normalisation: "bw", "lbm", "lbm-janma", "ibw", "bsa" or "none". By default, that of the
        settings.
    threshold
        For a probability map, the minimum value inside the region.
    fill_gaps
        Interpolate missing DICOM slices.
    overwrite
        Replace files that were edited, or that this call did not write.
    announce
        Called with each note, such as the settings used and any undefined feature.

    Returns
    -------
    RegionFeatures
        A row of features for each region, and the error of each region that failed.
    """
    if parts not in ("union", "largest", "split"):
        raise RadloomError(f"`parts` is {parts!r}. Choose from 'union', 'largest' and 'split'.")
    context = RunContext.from_keywords(announce=announce)
    outputs = None if output is None else _plan_outputs(Path(output), [Path(image), Path(mask)], overwrite)
    case = Case(
        "",
        "",
        None,
        Path(image),
        Path(mask),
        image_series=series,
        image_volume=volume,
        threshold=threshold,
        fill_gaps=fill_gaps,
    )
    hint = "" if settings else " Choose another with --settings."
    settings = _override_suv(load_settings(settings or "generic"), suv)
    loaded_image = case.read_image(settings)
    segmentation = case.read_regions(loaded_image, settings)
    unit = f" {loaded_image.unit}" if loaded_image.unit else ""
    context.send_message(f"Measuring{unit} with {describe_settings(settings)}.{hint}")
    pending_names = [str(roi)] if isinstance(roi, str | int) else [str(name) for name in roi]
    if not pending_names:
        for name, reason in segmentation.unusable.items():
            context.send_message(f"Region {name} {reason}, so it is left out.")
        pending_names = [settings.default_roi] if settings.default_roi else list(segmentation.names)

    rows = []
    failures = {}
    while pending_names:
        context.cancellation.raise_if_cancelled()
        name = pending_names.pop(0)
        try:
            region = segmentation.mask(name)
            if parts != "union" and (part_count := len(get_component_sizes(region))) > 1:
                ranks = (
                    ["largest"] if parts == "largest" else [f"part{index + 1}" for index in range(part_count)]
                )
                pending_names[:0] = [f"{name}:{rank}" for rank in ranks]
                continue
            features = extract(loaded_image, region, settings, roi=name)
        except RadloomError as error:
            failures[name] = str(error)
            emit_diagnostic(Diagnostic("error", "region_failed", str(error)))
            continue
        if features.plane:
            context.send_message(f"Region {name}: the slices are {features.plane}.")
        for note in describe_components(region):
            context.send_message(note)
        for note in describe_undefined_features(features):
            context.send_message(f"Region {name}: {note}")
        rows.append({"roi": name, **features})
    table = pd.DataFrame(rows)
    if outputs and rows:
        _write_features(table, ExtractionRecord.from_settings({"": settings}), outputs)
    return RegionFeatures(table, failures, settings)


def write_cohort_features(
    cohort: str | Path,
    output: str | Path | None,
    settings: SettingsSource | Mapping[str, SettingsSource] | None = None,
    *,
    suv: str | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> CohortExtraction:
    """Extract a cohort's features, and write the table, the record of its settings and its problems.

    Parameters
    ----------
    cohort
        A cohort file.
    output
        The feature table. None writes no files.
    settings
        Extraction settings, for all channels or by channel. By default, each modality's preset.
    suv
        The SUV normalisation: "bw", "lbm", "lbm-janma", "ibw", "bsa" or "none". By default, that of the
        settings.
    overwrite
        Replace files that were edited, or that this call did not write.
    jobs
        The maximum number of worker processes. By default, as many as cores and memory allow.
    progress
        Called with a stage's label, its finished item count and its total.

    Returns
    -------
    CohortExtraction
        The result of `extract_cohort`, and the path of the table of problems.
    """
    path = Path(cohort)
    outputs = None if output is None else _plan_outputs(Path(output), [path], overwrite)
    manifest = read_cohort(path)
    settings_by_channel = {
        channel: _override_suv(channel_settings, suv)
        for channel, channel_settings in resolve_channel_settings(manifest.channels, settings).items()
    }
    features = extract_cohort(manifest, settings_by_channel, jobs=jobs, progress=progress)
    if outputs is None:
        return CohortExtraction(features, None)
    if len(features.table):
        _write_features(
            features.table, ExtractionRecord.from_settings(features.settings, features.protocol), outputs
        )
    return CohortExtraction(features, _write_problems(features.problems, outputs))


def _override_suv(settings: Settings, suv: str | None) -> Settings:
    if suv is None:
        return settings
    return settings.model_copy(update={"suv": settings.parse({"suv": suv}, "--suv").suv})


def _plan_outputs(path: Path, inputs: Collection[Path | None], overwrite: bool) -> Outputs:
    """The table at `path` and its record, checked."""
    return Outputs.from_paths([path, path.parent / (path.name + RECORD_SUFFIX)], _ORIGIN, inputs, overwrite)


def _write_features(table: pd.DataFrame, record: ExtractionRecord, outputs: Outputs) -> None:
    table_name, record_name = outputs.names
    with outputs.stage() as staging_directory:
        write_table(table, staging_directory / table_name)
        write_text(staging_directory / record_name, format_record(table, record))


def _write_problems(problems: pd.DataFrame, table_outputs: Outputs) -> Path | None:
    """Write `problems.csv` next to the table, or remove an outdated one. Returns its path if it has rows."""
    table_name = table_outputs.names[0]
    # The user did not name this file, so `overwrite` is no permission to replace it.
    # Its origin names the table, so that another table's problems are kept too.
    origin = make_origin(_ORIGIN, table_name)
    outputs = replace(table_outputs, names=["problems.csv"], origin=origin, overwrite=False)
    fallback = replace(table_outputs, names=[f"{table_name}.problems.csv"])
    has_fallback_file = (fallback.directory / fallback.names[0]).exists() and fallback.can_write()
    if table_name.casefold() == "problems.csv" or has_fallback_file or not outputs.can_write():
        outputs = fallback
    with outputs.stage() as staging_directory:
        if len(problems):
            write_table(problems, staging_directory / outputs.names[0])
    return outputs.directory / outputs.names[0] if len(problems) else None
