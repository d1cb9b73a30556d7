"""A stack's stored values to its real values. A pixel without a value becomes NaN."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radloom.core.diagnostics import emit_warning
from radloom.core.errors import RadloomError
from radloom.core.geometry import Grid
from radloom.io.dicom.diffusion import get_map_type
from radloom.io.dicom.files import DicomFile
from radloom.io.dicom.mappings import (
    HOUNSFIELD,
    UNITLESS,
    ValueMapping,
    apply_mappings,
    get_mappings_by_unit,
    get_rescale,
)
from radloom.io.dicom.padding import find_padding
from radloom.io.dicom.pet.suv import SuvKind, choose_pet_mapping, compute_suv_factors
from radloom.io.dicom.pixels import is_lossy, iter_stored_frames
from radloom.io.dicom.series import Frame, Stack, group_by
from radloom.io.dicom.tags import Tags
from radloom.io.images.pictures import Raster

_RADIOGRAPHS = ("CR", "DX", "MG", "IO", "PX", "RG", "RF", "XA", "RTIMAGE")
# In these, MONOCHROME1 only affects the display.
_QUANTITATIVE_MODALITIES = ("CT", "MR", "NM", "PT", "RTDOSE")
_SIGNAL_RESCALE_TYPES = ("", "us", "normalized", "no units")


@dataclass(frozen=True, eq=False)
class StackValues:
    array: NDArray
    unit: str
    signal_scale: float | None
    """As in `Image`."""
    has_coloured_pixels: bool


def read_values(stack: Stack, source: str, suv: SuvKind, keep_padding: bool) -> StackValues:
    tags = stack.tags
    is_pet = tags.get_text("Modality") == "PT"
    mapped_unit = choose_pet_mapping(tags, suv) if is_pet else stack.unit
    mappings = [_get_frame_mappings(frame, mapped_unit) for frame in stack.frames]
    unit = _get_unit(tags, mapped_unit)
    factors = np.ones(len(mappings))
    signal_scale = None
    if is_pet and suv != "none":
        factors = compute_suv_factors([frame.tags for frame in stack.frames], suv, source, mapped_unit)
        unit = f"SUV{suv}"
    elif not unit and (signal_scales := _get_signal_scales(stack, mappings)):
        signal_scale = signal_scales[0]
        if not np.allclose(signal_scales, signal_scale, rtol=1e-4, atol=0):
            factors = np.array(signal_scales) / signal_scale

    is_inverted = not unit and _is_negative(stack)
    if is_inverted:
        message = f"{source} stores bright as low values. It was inverted, to agree with other radiographs."
        emit_warning("values_inverted", message)
    array, has_missing = _read_frames(stack, mapped_unit is None, is_inverted, keep_padding)
    array = _map_values(array, mappings, factors, tags.get_integer("BitsAllocated") <= 16)
    return StackValues(array, unit, signal_scale, has_missing and _is_colour(tags))


def _get_frame_mappings(frame: Frame, mapped_unit: str | None) -> list[ValueMapping]:
    if mapped_unit is None:
        return [ValueMapping() if "LUTDescriptor" in frame.tags else get_rescale(frame.tags, frame.file.path)]
    if not (mappings := get_mappings_by_unit(frame.tags).get(mapped_unit)):
        raise RadloomError(
            f"{frame.file.path} has no Real World Value Mapping to {mapped_unit!r}, unlike the first slice "
            "of its series. Remove the files that do not belong, or export the series again."
        )
    return mappings


def _get_unit(tags: Tags, mapped_unit: str | None) -> str:
    if mapped_unit is not None:
        return {HOUNSFIELD: "HU", UNITLESS: ""}.get(mapped_unit, mapped_unit)
    if tags.get_text("Modality") == "CT" and tags.get_text("RescaleType") in ("", "HU"):
        return "HU"
    return "Gy" if tags.get_text("DoseUnits") == "GY" else tags.get_text("Units")


def _get_signal_scales(stack: Stack, mappings: list[list[ValueMapping]]) -> list[float]:
    """Each frame's factor from Philips' displayed value to its floating-point value. Empty for a map."""
    if stack.tags.get_text("RescaleType").lower() not in _SIGNAL_RESCALE_TYPES or get_map_type(stack.tags):
        return []
    divisors = [
        frame_mappings[0].slope * (frame.tags.get_number("PhilipsScaleSlope") or 0)
        for frame, frame_mappings in zip(stack.frames, mappings, strict=True)
    ]
    return [1 / divisor for divisor in divisors] if all(divisor > 0 for divisor in divisors) else []


def _is_colour(tags: Tags) -> bool:
    return (
        tags.get_integer("SamplesPerPixel") > 1
        or tags.get_text("PhotometricInterpretation") == "PALETTE COLOR"
    )


def _is_negative(stack: Stack) -> bool:
    modality = stack.tags.get_text("Modality")
    is_radiograph = modality in _RADIOGRAPHS or not (stack.placed or modality in _QUANTITATIVE_MODALITIES)
    return is_radiograph and stack.tags.get_text("PhotometricInterpretation") == "MONOCHROME1"


def _read_frames(
    stack: Stack, uses_modality_lut: bool, is_inverted: bool, keep_padding: bool
) -> tuple[NDArray, bool]:
    """The grey values before any linear mapping, and whether any is missing (NaN)."""
    array = None
    has_missing = False
    for indices in group_by(range(len(stack.frames)), lambda index: stack.frames[index].file):
        file = stack.frames[indices[0]].file
        decoded = iter_stored_frames(file, [stack.frames[index].number for index in indices])
        tables = _read_lookup_tables(file)
        for index, pixels in zip(indices, decoded, strict=True):
            tags = stack.frames[index].tags
            if _is_colour(tags):
                pixels, is_missing = _convert_to_grey(pixels, tables, file)
            else:
                is_missing = None if keep_padding else find_padding(pixels, tags)
                pixels = _transform_grey(pixels, tags, tables if uses_modality_lut else None, is_inverted)
            dtype = pixels.dtype.newbyteorder("=")
            if is_missing is not None:
                has_missing = True
                dtype = np.promote_types(dtype, np.float32)
            if array is None:
                array = np.empty((len(stack.frames), *pixels.shape), dtype)
            elif not np.can_cast(dtype, array.dtype):
                array = array.astype(np.promote_types(array.dtype, dtype))
            array[index] = pixels
            if is_missing is not None:
                np.copyto(array[index], np.nan, where=is_missing)
    assert array is not None
    return array, has_missing


def _read_lookup_tables(file: DicomFile) -> Any:
    """The whole header, if the file has a modality LUT or a palette. They are too large to cache."""
    from pydicom import dcmread

    if file.tags.get_text("PhotometricInterpretation") == "PALETTE COLOR":
        return dcmread(file.path, stop_before_pixels=True, force=True)
    if "LUTDescriptor" not in file.frames[0]:
        return None
    dataset = dcmread(file.path, stop_before_pixels=True, force=True)
    if "ModalityLUTSequence" not in dataset:
        raise RadloomError(f"{file.path} has a modality LUT for each frame. Export it as single frames.")
    return dataset


def _transform_grey(pixels: NDArray, tags: Tags, tables: Any, is_inverted: bool) -> NDArray:
    is_signed = bool(tags.get_integer("PixelRepresentation"))
    bit_count = tags.get_integer("BitsStored")
    if tables is not None:
        from pydicom.pixels import apply_modality_lut

        pixels = apply_modality_lut(pixels.astype(np.int32), tables)
        is_signed = False
        bit_count = int(tags["LUTDescriptor"][2])
    if not is_inverted:
        return pixels
    return ~pixels if is_signed else 2**bit_count - 1 - pixels


def _convert_to_grey(
    pixels: NDArray, tables: Any, file: DicomFile
) -> tuple[NDArray, NDArray[np.bool_] | None]:
    """The grey values of a colour frame, and its coloured pixels: annotations or Doppler overlays."""
    if pixels.ndim == 2:
        from pydicom.pixels import apply_color_lut

        pixels = apply_color_lut(pixels, tables)[..., :3]
        if pixels.max() > 255:
            pixels = (pixels >> 8).astype(np.uint8)  # The scale of the same image in RGB.
    raster = Raster(pixels[None], None, None, Grid((1, *pixels.shape[:2]), np.eye(4)), is_lossy(file))
    is_coloured = raster.find_coloured_pixels()[0]
    if 2 * np.count_nonzero(is_coloured) > np.count_nonzero(pixels.any(axis=-1)):
        raise RadloomError(f"{file.path} is in colour. Export the grey image that it was made from.")
    return raster.compute_luma()[0], is_coloured if is_coloured.any() else None


def _map_values(
    array: NDArray, mappings: list[list[ValueMapping]], factors: NDArray, is_16_bit: bool
) -> NDArray:
    if all(map(_is_linear, array, mappings, strict=True)):
        slopes = np.array([frame_mappings[0].slope for frame_mappings in mappings])
        intercepts = np.array([frame_mappings[0].intercept for frame_mappings in mappings])
        return _rescale_frames(array, slopes * factors, intercepts * factors, is_16_bit)
    values = np.empty(array.shape)
    for index, frame_mappings in enumerate(mappings):
        values[index] = apply_mappings(array[index], frame_mappings) * factors[index]
    return values


def _is_linear(pixels: NDArray, mappings: list[ValueMapping]) -> bool:
    """Whether the first mapping is linear and covers all of `pixels`."""
    mapping = mappings[0]
    is_unbounded = mapping.last == np.inf
    return mapping.table is None and (
        is_unbounded or (mapping.first <= pixels.min() and pixels.max() <= mapping.last)
    )


def _rescale_frames(array: NDArray, slopes: NDArray, intercepts: NDArray, is_16_bit: bool) -> NDArray:
    """Whole numbers stay whole, in a narrow type."""
    if (slopes == 1).all() and not intercepts.any():
        return array
    is_integer_shift = (slopes == 1).all() and (intercepts == intercepts.round()).all()
    if is_integer_shift and array.dtype.kind == "f" and is_16_bit:
        array += intercepts.astype(array.dtype)[:, None, None]  # Exact in float32, and needs no copy.
        return array
    if is_integer_shift and array.dtype.kind != "f":
        max_magnitude = max(-int(array.min()), int(array.max())) + np.abs(intercepts).max()
        if max_magnitude < 2**31:
            dtype = np.int16 if max_magnitude < 2**15 else np.int32
            array = array.astype(dtype, copy=False)
            array += intercepts.astype(dtype)[:, None, None]
            return array
    array = array * slopes[:, None, None]
    if intercepts.any():
        array += intercepts[:, None, None]
    return array
