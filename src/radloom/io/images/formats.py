"""Images in one file: NIfTI, NRRD, MetaImage and pictures, and SimpleITK's and nibabel's objects."""

from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from radloom.core.errors import RadloomError
from radloom.core.geometry import Grid
from radloom.core.volumes import Image
from radloom.io.errors import translate_read_errors
from radloom.io.images.compression import check_meta_image, read_gzip_like_itk, read_gzip_like_nibabel
from radloom.io.images.header_geometry import RAS_TO_LPS, HeaderGeometry
from radloom.io.images.itk_files import (
    ITK_READERS,
    NIFTI_SUFFIXES,
    PICTURE_READERS,
    get_image_suffix,
    open_itk_reader,
)
from radloom.io.images.nifti import (
    get_nifti_geometry,
    get_nifti_transforms,
    read_nifti_header,
    warn_of_conflicting_transforms,
)
from radloom.io.images.pictures import convert_to_image, read_picture_geometry, read_raster
from radloom.io.images.text_headers import apply_text_header, rescale_meta_image

_CHOOSE_VOLUME_REMEDY = "Choose one by its number with --volume (`image_volume` in a cohort file)."


def read_file(path: Path, index: int | None = None, as_itk: bool = False) -> Image:
    """The only volume of a file, or the one at `index`, from 0."""
    source = str(path)
    with translate_read_errors(path):
        if get_image_suffix(path) in PICTURE_READERS:
            grid, volume_count = read_picture_geometry(path)
            return convert_to_image(
                read_raster(path, grid, choose_index(index, volume_count, source)), source
            )
        gzip_path = path if get_image_suffix(path) == ".nii.gz" else None
        if get_image_suffix(path) in ITK_READERS or as_itk:
            return _read_with_itk(path, index, gzip_path, rescale=not as_itk)
        from nibabel.arrayproxy import ArrayProxy

        header = read_nifti_header(path)
        geometry = get_nifti_geometry(header, source)
        warn_of_conflicting_transforms(header, source)
        return _read_nibabel_voxels(
            ArrayProxy(source, header, mmap=False), geometry, source, index, gzip_path
        )


def read_geometry(path: Path) -> tuple[Grid, int]:
    """A file's grid and its number of volumes, from its header alone."""
    with translate_read_errors(path):
        if get_image_suffix(path) in PICTURE_READERS:
            return read_picture_geometry(path)
        if get_image_suffix(path) in NIFTI_SUFFIXES:
            geometry = get_nifti_geometry(read_nifti_header(path), str(path))
            return geometry.build_grid(str(path)), prod(geometry.size[3:])
        reader = open_itk_reader(path)
        volume_count = prod(reader.GetSize()[3:]) * reader.GetNumberOfComponents()
        return read_itk_geometry(reader, path).build_grid(str(path)), volume_count


def choose_index(index: int | None, volume_count: int, source: str) -> int:
    if index is None and volume_count > 1:
        raise RadloomError(f"{source} holds {volume_count} volumes. {_CHOOSE_VOLUME_REMEDY}")
    return index or 0


def from_nibabel(nifti: Any, source: str) -> Image:
    if hasattr(nifti.header, "get_sform"):
        # The image's `affine` may have been changed since its header was filled in.
        synchronised = type(nifti)(nifti.dataobj, nifti.affine, nifti.header)
        geometry = get_nifti_geometry(synchronised.header, source)
        warn_of_conflicting_transforms(synchronised.header, source)
    else:
        geometry = HeaderGeometry(nifti.shape, RAS_TO_LPS @ nifti.affine)
    return _read_nibabel_voxels(nifti.dataobj, geometry, source, None, None)


def _read_nibabel_voxels(
    voxels: Any, geometry: HeaderGeometry, source: str, index: int | None, gzip_path: Path | None
) -> Image:
    """`gzip_path` is the gzip file behind the array proxy `voxels`."""
    grid = geometry.build_grid(source)
    extra_shape = voxels.shape[3:]
    volume_index: tuple[int, ...] = ()
    if prod(extra_shape) > 1:
        volume_index = tuple(
            map(int, np.unravel_index(choose_index(index, prod(extra_shape), source), extra_shape, order="F"))
        )
    if gzip_path:
        array = read_gzip_like_nibabel(gzip_path, voxels, volume_index)
    else:
        array = np.asanyarray(voxels[(..., *volume_index)] if volume_index else voxels)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return Image(array.T.reshape(grid.shape), grid, source, placed=geometry.placed)


def _read_with_itk(path: Path, index: int | None, gzip_path: Path | None, rescale: bool) -> Image:
    reader = open_itk_reader(path)
    is_meta_image = get_image_suffix(path) in (".mha", ".mhd")
    if is_meta_image:
        check_meta_image(path)
    geometry = read_itk_geometry(reader, path)
    grid = geometry.build_grid(str(path))
    voxels = read_gzip_like_itk(gzip_path, reader) if gzip_path else None
    if voxels is None or reader.GetDimension() > 3:
        voxels = from_itk(reader.Execute(), str(path), index).array
    if is_meta_image and rescale:
        voxels = rescale_meta_image(voxels, path)
    return Image(voxels.reshape(grid.shape), grid, str(path), placed=geometry.placed)


def read_itk_geometry(reader: Any, path: Path) -> HeaderGeometry:
    """The geometry of ITK's `reader` of `path`, completed by what ITK ignores in the header."""
    geometry = _get_itk_geometry(reader)
    if get_image_suffix(path) in ITK_READERS:
        return apply_text_header(geometry, path)
    transforms = get_nifti_transforms(read_nifti_header(path))
    if len(transforms) < 2:
        return replace(geometry, placed=bool(transforms))
    unused = max(transforms, key=lambda affine: np.abs(affine - geometry.affine).max())
    return replace(geometry, alternative_affine=unused)


def _get_itk_geometry(image: Any) -> HeaderGeometry:
    dimension_count = image.GetDimension()
    rank = min(dimension_count, 3)
    affine = np.eye(4)
    affine[:rank, :rank] = (np.reshape(image.GetDirection(), (dimension_count, -1)) * image.GetSpacing())[
        :rank, :rank
    ]
    affine[:rank, 3] = image.GetOrigin()[:rank]
    return HeaderGeometry(image.GetSize(), affine)


def from_itk(image: Any, source: str, index: int | None = None) -> Image:
    import SimpleITK as sitk

    grid = _get_itk_geometry(image).build_grid(source)
    array = sitk.GetArrayFromImage(image)
    if image.GetNumberOfComponentsPerPixel() > 1:
        array = np.moveaxis(array, -1, 0)
    volumes = array.reshape(-1, *grid.shape)
    return Image(volumes[choose_index(index, len(volumes), source)], grid, source)
