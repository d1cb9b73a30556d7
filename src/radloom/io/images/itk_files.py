"""File suffixes, and opening a file with the SimpleITK reader that its suffix selects."""

from pathlib import Path
from typing import Any

from radloom.core.errors import RadloomError
from radloom.core.geometry import check_voxel_count

NIFTI_SUFFIXES = (".nii", ".nii.gz")
ITK_READERS = {".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO", ".mha": "MetaImageIO", ".mhd": "MetaImageIO"}
PICTURE_READERS = {
    ".png": "PNGImageIO",
    ".jpg": "JPEGImageIO",
    ".jpeg": "JPEGImageIO",
    ".bmp": "BMPImageIO",
    ".tif": "TIFFImageIO",
    ".tiff": "TIFFImageIO",
}
SUFFIXES = (*NIFTI_SUFFIXES, *ITK_READERS, *PICTURE_READERS)
CROP_REMEDY = "Crop it to the part that you need."


def get_image_suffix(path: Path) -> str:
    """The ending that shows a file to be in one of these formats, or ""."""
    return next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), "")


def to_itk_path(path: Path) -> str:
    """ITK would abort the whole process at a name that is not UTF-8."""
    try:
        return str(path).encode().decode()
    except UnicodeError:
        raise RadloomError(
            f"The path {str(path)!a} is not UTF-8, which this format needs. Rename it."
        ) from None


def open_itk_reader(path: Path) -> Any:
    """A reader that has read the header."""
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO((ITK_READERS | PICTURE_READERS).get(get_image_suffix(path), "NiftiImageIO"))
    reader.SetFileName(to_itk_path(path))
    reader.ReadImageInformation()
    check_voxel_count(reader.GetSize()[::-1], str(path), CROP_REMEDY)
    check_voxel_count((reader.GetNumberOfComponents(), *reader.GetSize()[::-1]), str(path), CROP_REMEDY)
    return reader
