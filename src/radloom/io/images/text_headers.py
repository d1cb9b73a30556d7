"""The fields of NRRD and MetaImage headers that ITK does not apply: length units, extents and rescaling."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from radloom.io.images.header_geometry import HeaderGeometry, parse_length_unit
from radloom.io.images.itk_files import ITK_READERS, get_image_suffix

_META_POSITION_FIELDS = {"offset", "origin", "position", "transformmatrix", "orientation", "rotation"}
_SPATIAL_KINDS = {"domain", "space", "???", "none"}
_MAX_LINE_BYTES = 1 << 20


def read_text_header(path: Path) -> dict[str, str]:
    """The fields by their lower-case names without spaces. NRRD's key/value pairs are skipped."""
    separator = ": " if _is_nrrd(path) else "="
    fields: dict[str, str] = {}
    with path.open("rb") as file:
        while (raw_line := file.readline(_MAX_LINE_BYTES)) and "elementdatafile" not in fields:
            # Latin-1 writers store the micro sign as one byte.
            line = re.sub(rb"\xc2?\xb5|\xce\xbc", b"u", raw_line).decode(errors="replace").strip()
            if not line and _is_nrrd(path):
                break
            name, _, value = line.partition(separator)
            fields[name.replace(" ", "").lower()] = value.strip()
    return fields


def apply_text_header(geometry: HeaderGeometry, path: Path) -> HeaderGeometry:
    """Complete the geometry that ITK read from `path`, and convert it to millimetres."""
    fields = read_text_header(path)
    affine = geometry.affine.copy()
    if not _is_nrrd(path):
        placed = not _META_POSITION_FIELDS.isdisjoint(fields)
        has_spacing = "elementspacing" in fields or "elementsize" in fields
        units = [fields.get("distanceunits", "")] * 3
    elif "spacedirections" in fields:
        placed = has_spacing = True
        units = _split_values(fields.get("spaceunits", ""))
    else:
        placed = "axismins" in fields
        has_spacing = _apply_axis_extents(affine, geometry.size, fields) or "spacings" in fields
        units = _get_axis_values(fields, "units")
    # Without space directions the affine is diagonal, so an axis's unit is also that of its row.
    for row, unit in enumerate(units[: min(len(geometry.size), 3)]):
        affine[row] *= parse_length_unit(unit, path) or 1.0
    alternative = None if np.array_equal(affine, geometry.affine) else geometry.affine
    return HeaderGeometry(geometry.size, affine, placed, not has_spacing, alternative)


def rescale_meta_image(array: NDArray, path: Path) -> NDArray:
    """Apply a MetaImage's linear function from stored elements to intensities, if it has one."""
    fields = read_text_header(path)
    slope = float(fields.get("elementtointensityfunctionslope", 1))
    offset = float(fields.get("elementtointensityfunctionoffset", 0))
    return array if (slope, offset) == (1, 0) else array.astype(np.float64) * slope + offset


def _is_nrrd(path: Path) -> bool:
    return ITK_READERS[get_image_suffix(path)] == "NrrdImageIO"


def _split_values(text: str) -> list[str]:
    return [value.strip('"') for value in re.findall(r'"[^"]*"|\S+', text)]


def _get_axis_values(fields: dict[str, str], name: str) -> list[str]:
    """A per-axis NRRD field, for the spatial axes only."""
    values = _split_values(fields.get(name, ""))
    kinds = _split_values(fields.get("kinds", "")) or ["domain"] * len(values)
    return [value for value, kind in zip(values, kinds, strict=False) if kind.lower() in _SPATIAL_KINDS]


def _apply_axis_extents(affine: NDArray, size: tuple[int, ...], fields: dict[str, str]) -> bool:
    """Derive the spacing from `axis mins` and `axis maxs`, and return whether the header has it only so."""
    if "spacings" in fields or not {"axismins", "axismaxs"} <= fields.keys():
        return False
    centerings = _get_axis_values(fields, "centers") or _get_axis_values(fields, "centerings")
    extents = zip(
        size[:3], _get_axis_values(fields, "axismins"), _get_axis_values(fields, "axismaxs"), strict=False
    )
    for axis, (count, low, high) in enumerate(extents):
        is_node = centerings[axis : axis + 1] == ["node"]
        step = (float(high) - float(low)) / max(count - is_node, 1)
        if np.isfinite(step) and step:
            affine[axis, axis] = step
            affine[axis, 3] = float(low) + (0 if is_node else step / 2)
    return True
