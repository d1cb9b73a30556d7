"""Decompressing voxels with checksum verification: nibabel and ITK can return corrupt data as voxels.

A `.nii.gz` is decompressed by libdeflate, which is also twice as fast as they are.
"""

import gzip
import os
import re
import zlib
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LITTLE_ENDIAN_START = (348).to_bytes(4, "little")
_ZLIB_OR_GZIP = zlib.MAX_WBITS + 32


def decompress_gzip(path: Path, size: int) -> NDArray[np.uint8]:
    """The first `size` decompressed bytes of a gzip file. Raises if the checksum is wrong."""
    from imagecodecs import DeflateError, gzip_decode

    raw = np.empty(size, np.uint8)
    try:
        if len(gzip_decode(path.read_bytes(), out=raw.data)) == size:
            return raw
    except DeflateError:
        pass
    # libdeflate accepts only a single-member file of exactly `size` bytes, and does not report the cause.
    with gzip.open(path) as file:
        if file.readinto(raw.data) < size:
            raise EOFError("it ends before its last voxel")
        while file.read(1 << 20):
            pass
    return raw


def check_meta_image(path: Path) -> None:
    """Raise if the voxels of a `.mha` or `.mhd` are a single compressed stream that is corrupt."""
    with path.open("rb") as file:
        header = file.read(1 << 16)
    data_field = re.search(rb"^ElementDataFile *= *(.+?)\r?\n", header, re.MULTILINE)
    if not data_field or not re.search(
        rb"^CompressedData *= *[Tt1]", header[: data_field.start()], re.MULTILINE
    ):
        return
    is_local = data_field[1].strip().upper() == b"LOCAL"
    data_path = path if is_local else path.parent / os.fsdecode(data_field[1].strip())
    if not data_path.is_file() or re.search(rb"^HeaderSize", header[: data_field.start()], re.MULTILINE):
        return
    stream = zlib.decompressobj(_ZLIB_OR_GZIP)
    with data_path.open("rb") as file:
        file.seek(data_field.end() if is_local else 0)
        while not stream.eof and (chunk := file.read(1 << 14)):
            stream.decompress(chunk)
    if not stream.eof:
        raise EOFError("it ends before its last voxel")


def read_gzip_like_nibabel(path: Path, proxy: Any, volume_index: tuple[int, ...]) -> NDArray:
    """The volume at `volume_index` of nibabel's array `proxy`, with nibabel's scaling."""
    from nibabel.volumeutils import apply_read_scaling

    raw = decompress_gzip(path, proxy.offset + prod(proxy.shape) * proxy.dtype.itemsize)
    voxels = raw[proxy.offset :].view(proxy.dtype).reshape(proxy.shape, order="F")
    voxels = voxels[(..., *volume_index)].copy("F") if volume_index else voxels
    return apply_read_scaling(voxels, np.float64(proxy.slope), np.float64(proxy.inter))


def read_gzip_like_itk(path: Path, reader: Any) -> NDArray | None:
    """The flattened voxels, or None if ITK's `reader` would convert, rescale or repair them."""
    import SimpleITK as sitk

    offset, bits, slope, intercept = (
        float(reader.GetMetaData(key)) for key in ("vox_offset", "bitpix", "scl_slope", "scl_inter")
    )
    raw = decompress_gzip(path, int(offset) + prod(reader.GetSize()) * int(bits) // 8)
    is_unscaled_scalar = slope in (0, 1) and not intercept and reader.GetNumberOfComponents() == 1
    if not is_unscaled_scalar or raw[:4].tobytes() != _LITTLE_ENDIAN_START or offset < 352:
        return None
    dtype = sitk.GetArrayFromImage(sitk.Image(1, 1, reader.GetPixelID())).dtype
    if dtype.itemsize * 8 != bits:
        return None
    voxels = raw[int(offset) :].view(dtype.newbyteorder("<"))
    return voxels if dtype.kind != "f" or np.isfinite(voxels).all() else None
