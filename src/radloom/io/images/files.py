"""Reading an image from a path or another library's object, and writing one."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radloom.core.diagnostics import emit_warning
from radloom.core.errors import RadloomError
from radloom.core.volumes import Image, Volume
from radloom.io.atomic import replace_atomically
from radloom.io.dicom.files import is_dicom
from radloom.io.dicom.pet.suv import SuvKind
from radloom.io.images.formats import from_itk, from_nibabel, read_file
from radloom.io.images.header_geometry import RAS_TO_LPS, REVERSE_AXES
from radloom.io.images.itk_files import ITK_READERS, NIFTI_SUFFIXES, get_image_suffix, to_itk_path
from radloom.io.images.volume_listing import StoredVolume, choose_volume, is_dicom_source, list_volumes
from radloom.io.images.volume_listing import check_image_file as check_image_file

ImageSource = Any
"""A path, a `Volume`, or a SimpleITK or nibabel image."""


def read_image(
    source: ImageSource,
    *,
    series: str | int | None = None,
    volume: str | int | None = None,
    suv: SuvKind = "bw",
    fill_gaps: bool = False,
    as_itk: bool = False,
) -> Image:
    """Read an image with its geometry.

    Parameters
    ----------
    source
        An image file, a DICOM directory or file, an entry of `list_volumes`, or a SimpleITK or nibabel image.
    series
        The number, description or UID of a DICOM series, if the path holds several.
    volume
        The number or label of a volume, as `list_volumes` shows it, if the series or file holds several.
    suv
        The standardised uptake value (SUV) to which DICOM PET is converted. "none" keeps the stored unit.
    fill_gaps
        Whether to interpolate missing DICOM slices. By default they are an error.
    as_itk
        Whether to read NIfTI with ITK's data types and rounding, on which PyRadiomics' values depend.

    Returns
    -------
    Image
        The intensities, indexed [slice, row, column], and their grid.
    """
    if isinstance(source, Image):
        return source
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        check_image_file(path)
        if volume is None and not is_dicom_source(path):
            image = read_file(path, as_itk=as_itk)
            if image.grid.in_pixels:
                message = f"{path} does not give its pixels' size in the patient, so lengths are in pixels."
                emit_warning("no_pixel_size", message)
            return image
        source = choose_volume(path, series, volume)
    if isinstance(source, StoredVolume):
        return source.read(suv=suv, fill_gaps=fill_gaps, as_itk=as_itk)
    if volume is not None:
        raise RadloomError("`volume` chooses among those of a file. Give its path, or one 3D image.")
    if isinstance(source, Volume):
        frame = source.frame_of_reference
        return Image(source.array, source.grid, source.source, frame_of_reference=frame, placed=source.placed)
    library = type(source).__module__.partition(".")[0]
    if library == "SimpleITK":
        return from_itk(source, "the SimpleITK image")
    if library == "nibabel":
        return from_nibabel(source, source.get_filename() or "the nibabel image")
    raise RadloomError(
        f"A {type(source).__name__} does not say where its voxels lie. Give a path, a SimpleITK or nibabel "
        "image, or wrap an array: radloom.Image.from_array(array, spacing=(x, y, z), axes='zyx')."
    )


def is_image_file(path: Path) -> bool:
    """Whether a path is named like an image, or is a DICOM file of any name."""
    return bool(get_image_suffix(path)) or path.suffix.lower() == ".dcm" or is_dicom(path)


def list_source_files(
    path: Path, series: str | None = None, volume: str | None = None, *, every_volume: bool = False
) -> list[Path]:
    """The files that an image is read from: all of a series, or a detached header and its data file."""
    check_image_file(path)
    if is_dicom_source(path):
        volumes = list_volumes(path, series) if every_volume else [choose_volume(path, series, volume)]
        return [
            file.path
            for stored_volume in volumes
            if stored_volume.stack
            for file in stored_volume.stack.files
        ]
    if volume is not None or every_volume:
        b_value_path = path.with_name(path.name[: -len(get_image_suffix(path))] + ".bval")
        paths = list_source_files(path)
        return [*paths, b_value_path] if b_value_path.is_file() else paths
    if path.suffix.lower() not in (".mhd", ".nhdr", ".mha", ".nrrd"):
        return [path]
    with path.open("rb") as file:
        header = file.read(1 << 16)
    data_field = re.search(rb"^(?:ElementDataFile *=|data ?file:) *(.+?)\s*$", header, re.MULTILINE)
    if not data_field or data_field[1].upper() == b"LOCAL":
        return [path]
    data_path = path.parent / os.fsdecode(data_field[1])
    if data_path.is_file():
        return [path, data_path]
    # A list or a pattern of slice files: any neighbour may be one of them.
    return [path, *sorted(other for other in path.parent.iterdir() if other.is_file())]


def to_itk(volume: Volume) -> Any:
    """The volume as a SimpleITK image."""
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(_to_storable_array(volume.array))
    image.SetSpacing(volume.grid.spacing[::-1].tolist())
    image.SetOrigin(volume.grid.affine[:3, 3].tolist())
    image.SetDirection(volume.grid.directions[:, ::-1].ravel().tolist())
    return image


def write_image(volume: Volume, path: str | os.PathLike[str]) -> None:
    """Write an image or a mask atomically.

    Parameters
    ----------
    volume
        The image or mask.
    path
        The output file. Its suffix selects the format: `.nii`, `.nii.gz`, `.nrrd` or `.mha`.
    """
    path = Path(path)
    if not path.name.lower().endswith((*NIFTI_SUFFIXES, ".nrrd", ".mha")):
        raise RadloomError(f"Cannot write {path}: end its name with .nii.gz, .nii, .nrrd or .mha.")
    with replace_atomically(path) as temporary_path:
        if path.suffix.lower() in ITK_READERS:
            import SimpleITK as sitk

            temporary_path.touch()
            sitk.WriteImage(to_itk(volume), to_itk_path(temporary_path), useCompression=True)
        else:
            import nibabel

            array = _to_storable_array(volume.array).T
            affine = RAS_TO_LPS @ volume.grid.affine[:, REVERSE_AXES]
            nifti = nibabel.Nifti1Image(array, affine, dtype=array.dtype)
            nifti.header.set_xyzt_units("mm")
            # `nibabel.save` leaves its file open if the disk fills.
            with nibabel.openers.ImageOpener(str(temporary_path), "wb") as opener:
                nifti.to_stream(opener.fobj)


def _to_storable_array(array: NDArray) -> NDArray:
    return array.view(np.uint8) if array.dtype == bool else array
