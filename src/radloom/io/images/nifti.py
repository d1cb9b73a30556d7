"""NIfTI headers: the two transforms, the length unit, and the label table of an extension."""

import gzip
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from radloom.core.diagnostics import emit_warning
from radloom.core.errors import RadloomError
from radloom.io.images.header_geometry import RAS_TO_LPS, HeaderGeometry

_MILLIMETRES_BY_UNIT_CODE = {1: 1000.0, 3: 0.001}
_SPACE_UNIT_BITS = 0b111
_QUATERNION_FIELDS = ("quatern_b", "quatern_c", "quatern_d")
_TRANSFORM_TOLERANCE_VOXELS = 0.05
_SPACING_TOLERANCE = 0.01


def read_nifti_header(path: Path) -> Any:
    """Unlike `nibabel.load`, this accepts a qform whose quaternion was rounded to a norm above 1."""
    from nibabel import Nifti1Header, Nifti2Header

    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        start = file.read(Nifti2Header.sizeof_hdr)
        header_class = Nifti2Header if Nifti2Header.may_contain_header(start) else Nifti1Header
        if not header_class.may_contain_header(start):
            raise ValueError("it has no NIfTI header")
        file.seek(0)
        return header_class.from_fileobj(file)


def get_nifti_geometry(header: Any, source: str) -> HeaderGeometry:
    """The sform if it is set, else the qform. A qform that differs from the sform is the alternative."""
    size = header.get_data_shape()
    transforms = get_nifti_transforms(header)
    if len(transforms) > 1:
        _check_same_voxel_size(transforms[0], transforms[1], size, source)
        return HeaderGeometry(size, transforms[0], alternative_affine=transforms[1])
    if transforms:
        # Software that ignores `xyzt_units` writes the same numbers, without the unit, into a mask.
        factor = _get_millimetres_per_unit(header)
        unitless = None if factor == 1 else np.diag([1 / factor] * 3 + [1]) @ transforms[0]
        return HeaderGeometry(size, transforms[0], alternative_affine=unitless)
    # nifti1.h attaches no orientation to such a file. nibabel and ITK each assume their own.
    affine = _convert_to_lps_millimetres(header.get_base_affine(), header)
    itk_affine = np.diag(np.abs(affine.diagonal()))
    return HeaderGeometry(size, affine, placed=False, alternative_affine=itk_affine)


def get_nifti_transforms(header: Any) -> list[NDArray]:
    """The distinct transforms whose codes are set, sform first, in LPS millimetres."""
    transforms = []
    if header["sform_code"] > 0:
        transforms.append(header.get_sform())
    if header["qform_code"] > 0:
        qform = _get_qform(header)
        if not transforms or _is_distinct(qform, transforms[0], header.get_data_shape()):
            transforms.append(qform)
    return [_convert_to_lps_millimetres(affine, header) for affine in transforms]


def warn_of_conflicting_transforms(header: Any, source: str) -> None:
    transforms = get_nifti_transforms(header)
    if len(transforms) > 1 and not np.allclose(transforms[0], transforms[1], atol=0.05):
        message = (
            f"{source}: its sform and qform place it differently. The sform is used, and a mask that has the "
            "grid of either is laid voxel on voxel."
        )
        emit_warning("transforms_disagree", message)


def _check_same_voxel_size(sform: NDArray, qform: NDArray, size: tuple[int, ...], source: str) -> None:
    # The thickness of a single slice is often left at 1 in one of the two.
    axes = np.flatnonzero(np.array(size[:3]) > 1)
    qform_spacing = np.linalg.norm(qform[:3, axes], axis=0)
    sform_spacing = np.linalg.norm(sform[:3, axes], axis=0)
    # Under gantry tilt, the qform may hold the perpendicular distance between the slices.
    perpendicular_spacing = np.abs(np.linalg.qr(sform[:3, axes]).R.diagonal())
    for spacing in (sform_spacing, perpendicular_spacing):
        if np.allclose(spacing, qform_spacing, rtol=_SPACING_TOLERANCE, atol=0):
            return
    sizes = [" × ".join(f"{step:.4g}" for step in spacing) for spacing in (sform_spacing, qform_spacing)]
    raise RadloomError(
        f"{source} states two voxel sizes: {sizes[0]} mm in its sform and {sizes[1]} mm in its qform. "
        "Set the code of the wrong one (sform_code or qform_code) to 0, or convert the scan again."
    )


def _get_qform(header: Any) -> NDArray:
    from nibabel.quaternions import quat2mat

    vector = np.array([header[field] for field in _QUATERNION_FIELDS], dtype=float)
    if vector @ vector <= 1:
        return header.get_qform()
    # As in the reference library, a norm above 1 is a rotation by 180 degrees.
    handedness = -1 if header["pixdim"][0] < 0 else 1
    affine = np.eye(4)
    affine[:3, :3] = quat2mat([0, *vector]) * header["pixdim"][1:4] * (1, 1, handedness)
    affine[:3, 3] = [header[f"qoffset_{axis}"] for axis in "xyz"]
    return affine


def _is_distinct(qform: NDArray, sform: NDArray, size: tuple[int, ...]) -> bool:
    """Whether a valid qform moves some voxel away from its position under the sform."""
    if not np.isfinite(qform).all():
        return False
    tolerance = _TRANSFORM_TOLERANCE_VOXELS * np.linalg.norm(sform[:3, :3], axis=0).min()
    extent = np.array([*(*size, 1, 1)[:3], 2]) - 1
    return bool((np.abs(qform - sform) @ extent).max() > tolerance)


def _get_millimetres_per_unit(header: Any) -> float:
    return _MILLIMETRES_BY_UNIT_CODE.get(int(header["xyzt_units"]) & _SPACE_UNIT_BITS, 1.0)


def _convert_to_lps_millimetres(affine: NDArray, header: Any) -> NDArray:
    factor = _get_millimetres_per_unit(header)
    return RAS_TO_LPS @ np.diag([factor, factor, factor, 1.0]) @ affine


def get_label_names(header: Any) -> dict[int, str]:
    """The names in a Caret label table, as TotalSegmentator and Connectome Workbench write it."""
    for extension in getattr(header, "extensions", ()):
        if b"<LabelTable" not in extension.content:
            continue
        try:
            labels = ElementTree.fromstring(extension.content.strip(b"\0 \r\n")).iterfind(".//Label[@Key]")
            return {int(label.attrib["Key"]): " ".join((label.text or "").split()) for label in labels}
        except ElementTree.ParseError, ValueError:  # The labels can still be selected by number.
            continue
    return {}
