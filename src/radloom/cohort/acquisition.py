"""How a cohort's scans were acquired, from their headers, summarised by channel."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from radloom.cohort.cases import Case, Cohort
from radloom.cohort.discovery.layouts import read_json
from radloom.cohort.manifest import resolve_path
from radloom.cohort.modalities import infer_modality, normalise_modality
from radloom.core.diagnostics import suppress_diagnostics
from radloom.core.errors import RadloomError
from radloom.io.dicom.acquisition import read_acquisition, read_sidecar_acquisition
from radloom.io.dicom.deidentification.identity import Identity
from radloom.io.dicom.stacks import compute_layout
from radloom.io.images.formats import read_geometry
from radloom.io.images.itk_files import PICTURE_READERS, get_image_suffix
from radloom.io.images.volume_listing import choose_volume, is_dicom_source, list_volumes
from radloom.io.tables.files import MISSING, find_column
from radloom.runtime.context import RunContext
from radloom.runtime.mapping import Failure, map_items

UNKNOWN = "unknown"
_MAX_LISTED_VALUES = 6


class Parameter(NamedTuple):
    name: str
    modality: str = ""
    """The modalities for which it is listed even if its value is unknown. Empty for all."""


# The institution and the series' description are omitted, since they may identify a patient.
PARAMETERS = {
    "format": Parameter("File format"),
    "modality": Parameter("Modality"),
    "manufacturer": Parameter("Manufacturer"),
    "scanner": Parameter("Scanner"),
    "pixel_mm": Parameter("Pixel spacing, mm"),
    "slice_spacing_mm": Parameter("Slice spacing, mm"),
    "slice_thickness_mm": Parameter("Slice thickness, mm"),
    "contrast_agent": Parameter("Contrast agent", "CT MR"),
    "kvp": Parameter("Tube voltage, kVp", "CT"),
    "tube_current_ma": Parameter("Tube current, mA", "CT"),
    "exposure_mas": Parameter("Exposure, mAs", "CT"),
    "pitch": Parameter("Pitch", "CT"),
    "kernel": Parameter("Kernel", "CT"),
    "field_strength_t": Parameter("Field strength, T", "MR"),
    "scanning_sequence": Parameter("Sequence", "MR"),
    "repetition_time_ms": Parameter("Repetition time, ms", "MR"),
    "echo_time_ms": Parameter("Echo time, ms", "MR"),
    "inversion_time_ms": Parameter("Inversion time, ms", "MR"),
    "flip_angle": Parameter("Flip angle, degrees", "MR"),
    "echo_train_length": Parameter("Echo train length", "MR"),
    "averages": Parameter("Averages", "MR"),
    "coil": Parameter("Coil", "MR"),
    "b_value": Parameter("b-values, s/mm²", "DWI"),
    "tracer": Parameter("Tracer", "PET"),
    "dose_mbq": Parameter("Injected activity, MBq", "PET"),
    "uptake_minutes": Parameter("Uptake time, minutes", "PET"),
    "reconstruction": Parameter("Reconstruction", "PET"),
    "corrections": Parameter("Corrections", "PET"),
}
COLUMNS = ["channel", "key", "parameter", "value", "n_known", "n_scans"]


def build_acquisition_table(
    cohort: Cohort, channels: Collection[str], patients: Collection[str], context: RunContext
) -> pd.DataFrame:
    """A row for each channel and parameter. The cohort file's own columns fill what the headers lack."""
    scans = {
        (case.channel, case.image, case.image_series, case.image_volume): case
        for case in cohort.select_channels(channels).cases
        if case.image and case.patient_id in patients
    }
    cases = list(scans.values())
    is_slow = any(is_dicom_source(case.get_path("image")) for case in cases)
    absolute_cases = [case.with_absolute_paths() for case in cases]
    results = map_items(
        _read_header_parameters, absolute_cases, context if is_slow else replace(context, jobs=1)
    )
    header_parameters = {result.item_index: result.value for result in results}
    manifest_parameters = _get_manifest_parameters(cohort)
    by_channel: dict[str, list[dict[str, Any]]] = {}
    for index, case in enumerate(cases):
        # A scan that cannot be read gave no feature either, and is among the problems.
        if (from_header := header_parameters[index]) and not isinstance(from_header, Failure):
            inferred = {"modality": infer_modality(case.channel)}
            path = cohort.written_paths.get(case.get_path("image"), case.image)
            parameters = (
                inferred
                | manifest_parameters.get((path, case.image_series, case.image_volume), {})
                | from_header
            )
            by_channel.setdefault(case.channel, []).append(parameters)
    rows = [
        (channel, *row)
        for channel, channel_scans in by_channel.items()
        for row in _summarise_scans(pd.DataFrame(channel_scans))
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def _read_header_parameters(case: Case) -> dict[str, Any]:
    path = case.get_path("image")
    grid = None
    with suppress(RadloomError, OSError), suppress_diagnostics():
        if is_dicom_source(path):
            volumes = list_volumes(path, case.image_series)
            # The b-values of a diffusion series are all read, so none need be chosen.
            uses_all_volumes = (
                case.image_volume is None and len({volume.series_uid for volume in volumes}) == 1
            )
            volume = (
                volumes[0] if uses_all_volumes else choose_volume(path, case.image_series, case.image_volume)
            )
            stack = volume.stack
            assert stack is not None
            identity = Identity([stack.tags])
            modality = stack.tags.get_text("Modality")
            parameters = {
                key: identity.redact(value) if isinstance(value, str) else value
                for key, value in read_acquisition(stack).items()
            }
            parameters |= {"format": "DICOM", "modality": normalise_modality(modality)}
            grid = compute_layout(stack, volume.source, fill_gaps=True).grid
        else:
            suffix = get_image_suffix(path)
            volumes = list_volumes(path)
            uses_all_volumes = case.image_volume is None
            volume = volumes[0] if uses_all_volumes else choose_volume(path, None, case.image_volume)
            parameters = read_sidecar_acquisition(
                read_json(path.with_name(f"{path.name[: -len(suffix)]}.json"))
            )
            parameters["format"] = "NIfTI" if suffix.startswith(".nii") else suffix[1:].upper()
            grid = None if suffix in PICTURE_READERS else read_geometry(path)[0]
        used_volumes = volumes if uses_all_volumes else [volume]
        b_values = {used_volume.b_value for used_volume in used_volumes}
        parameters["b_value"] = " ".join(f"{b:g}" for b in sorted(b for b in b_values if b is not None))
        if grid is not None:
            axis = 0 if volume.stack else grid.slice_axis
            parameters["pixel_mm"] = float(np.delete(grid.spacing, axis).mean())
            parameters["slice_spacing_mm"] = float(grid.spacing[axis]) if grid.shape[axis] > 1 else None
        return {key: value for key, value in parameters.items() if value not in (None, "")}
    return {}


def _get_manifest_parameters(cohort: Cohort) -> dict[tuple[Any, ...], dict[str, str]]:
    """Return the acquisition parameters in the columns of the cohort file, by scan."""
    table = cohort.table
    if (image := find_column(table, "image", "image_path", "image_file")) is None:
        return {}
    keys = [key for key in PARAMETERS if key in table and key not in ("modality", "format")]
    return {
        (
            resolve_path(row[image], cohort.path),
            row.get("image_series") or None,
            row.get("image_volume") or None,
        ): {key: row[key] for key in keys if row[key].casefold() not in {*MISSING, UNKNOWN} - {"none"}}
        for row in table.to_dict("records")
    }


def _summarise_scans(scans: pd.DataFrame) -> list[tuple[str, str, str, int, int]]:
    modalities = set(scans["modality"].dropna())
    rows = []
    for key, (name, expected) in PARAMETERS.items():
        values = scans[key].dropna() if key in scans else pd.Series()
        if len(values) or not expected or modalities & set(expected.split()):
            rows.append((key, name, _format_distribution(values, len(scans)), len(values), len(scans)))
    return rows


def _format_distribution(values: pd.Series, scan_count: int) -> str:
    """Format numeric `values` as their median and range, and text as the count of each value."""
    if values.empty:
        return UNKNOWN
    if (numbers := pd.to_numeric(values, errors="coerce")).notna().all():
        median, low, high = (f"{x:.0f}" if x >= 100 else f"{x:.3g}" for x in numbers.quantile([0.5, 0, 1]))
        return median if low == high else f"{median} ({low} to {high})"
    counts = values.astype(str).value_counts()
    if counts.iloc[0] == scan_count:
        return str(counts.index[0])
    words = [f"{text} ({count})" for text, count in counts[:_MAX_LISTED_VALUES].items()]
    if len(counts) > _MAX_LISTED_VALUES:
        words.append(f"others ({counts[_MAX_LISTED_VALUES:].sum()})")
    return ", ".join(words)
