"""The acquisition parameters that a paper must report."""

from collections.abc import Mapping
from contextlib import suppress
from statistics import median
from typing import Any

from radloom.core.diagnostics import suppress_diagnostics
from radloom.core.errors import RadloomError
from radloom.io.dicom.diffusion import get_b_value
from radloom.io.dicom.pet.suv import Pet
from radloom.io.dicom.series import Stack, get_echo_time

_KEYWORDS = {
    "site": "InstitutionName",
    "manufacturer": "Manufacturer",
    "scanner": "ManufacturerModelName",
    "software": "SoftwareVersions",
    "description": "SeriesDescription",
    "contrast_agent": "ContrastBolusAgent",
    "slice_thickness_mm": "SliceThickness",
    "kvp": "KVP",
    "tube_current_ma": "XRayTubeCurrent",
    "exposure_mas": "Exposure",
    "pitch": "SpiralPitchFactor",
    "kernel": "ConvolutionKernel",
    "reconstruction": "ReconstructionMethod",
    "field_strength_t": "MagneticFieldStrength",
    "scanning_sequence": "ScanningSequence",
    "repetition_time_ms": "RepetitionTime",
    "echo_time_ms": "EchoTime",
    "inversion_time_ms": "InversionTime",
    "flip_angle": "FlipAngle",
    "echo_train_length": "EchoTrainLength",
    "averages": "NumberOfAverages",
    "coil": "ReceiveCoilName",
    "tracer": "Radiopharmaceutical",
    "pet_units": "Units",
    "corrections": "CorrectedImage",
}
ACQUISITION_COLUMNS = (*_KEYWORDS, "b_value", "dose_mbq", "uptake_minutes", "decay_corrected_to")


def read_acquisition(stack: Stack) -> dict[str, Any]:
    """A number that differs between slices, as the tube current does, is given by its median."""
    frames = [frame.tags for frame in stack.frames]
    tags = stack.tags
    acquisition: dict[str, Any] = {}
    for column, keyword in _KEYWORDS.items():
        numbers = [number for frame in frames if (number := frame.get_number(keyword)) is not None]
        acquisition[column] = median(numbers) if numbers else tags.get_text(keyword).replace("\\", " ")
    acquisition |= {"echo_time_ms": get_echo_time(tags), "b_value": get_b_value(tags)}
    if tags.get_text("Modality") == "PT":
        pet = Pet(frames, "")
        with suppress(RadloomError), suppress_diagnostics():
            acquisition["dose_mbq"] = round(pet.get_injected_dose() / 1e6, 1)
            acquisition["decay_corrected_to"], times = pet.timing.get_reference_times()
            acquisition["uptake_minutes"] = round(pet.timing.get_uptake_seconds(min(times)) / 60, 1)
    return acquisition


def read_sidecar_acquisition(sidecar: Mapping[str, Any]) -> dict[str, Any]:
    """The same from a BIDS sidecar, whose keys are DICOM's keywords and whose times are in seconds."""
    acquisition: dict[str, Any] = {}
    for column, keyword in _KEYWORDS.items():
        if isinstance(value := sidecar.get(keyword), str):
            acquisition[column] = value
        elif isinstance(value, int | float):
            acquisition[column] = round(value * 1000, 6) if column.endswith("_ms") else value
    return acquisition
