"""PNG, JPEG, BMP and TIFF files, decoded to samples and converted to grey levels."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radloom.core.errors import RadloomError
from radloom.core.geometry import Grid
from radloom.core.volumes import Image
from radloom.io.images.header_geometry import HeaderGeometry
from radloom.io.images.itk_files import PICTURE_READERS, get_image_suffix, open_itk_reader
from radloom.io.images.tiff import TiffStack

_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_JPEG_CHROMA_TOLERANCE = 8
"""JPEG spreads a coloured label's chroma over its neighbours, by up to this many levels."""
_MAX_COLOURED_FRACTION = 0.9
_ORIENTATION_TAG = 0x0112


class AnnotatedPicture(Image):
    """A grey picture with coloured annotations, whose pixels are NaN."""


@dataclass(frozen=True, eq=False)
class Raster:
    """`colours` is indexed [slice, row, column, sample], with one sample or three.

    `indices` are the pixels' palette entries, if the file has a palette.
    """

    colours: NDArray
    alpha: NDArray | None
    indices: NDArray | None
    grid: Grid
    is_lossy: bool

    def find_coloured_pixels(self) -> NDArray[np.bool_]:
        if self.colours.shape[-1] == 1:
            return np.zeros(self.grid.shape, bool)
        return np.ptp(self.colours, axis=-1) > (_JPEG_CHROMA_TOLERANCE if self.is_lossy else 0)

    def compute_luma(self) -> NDArray:
        if (self.colours == self.colours[..., :1]).all():
            return self.colours[..., 0]
        is_grey = np.ptp(self.colours, axis=-1) == 0
        luma = np.rint(self.colours @ _LUMA_WEIGHTS).astype(self.colours.dtype)
        return np.where(is_grey, self.colours[..., 0], luma)


def read_picture_geometry(path: Path) -> tuple[Grid, int]:
    """The grid and the number of volumes."""
    if _is_tiff(path):
        from tifffile import TiffFile

        with TiffFile(path) as file:
            stack = TiffStack(file, path)
            return stack.get_geometry().build_grid(str(path)), stack.volume_count
    with _open_with_pillow(path) as pillow_image:
        # A resolution in these formats is that of a screen or a print.
        return HeaderGeometry(pillow_image.size, np.eye(4), in_pixels=True).build_grid(str(path)), 1


def read_raster(path: Path, grid: Grid, index: int = 0) -> Raster:
    """The volume at `index` of the file whose grid is `grid`."""
    indices = None
    if _is_tiff(path):
        from tifffile import TiffFile

        with TiffFile(path) as file:
            stack = TiffStack(file, path)
            samples = stack.read_volume(index)
            is_lossy = stack.is_lossy
            if (palette := stack.get_palette()) is not None:
                indices = samples[..., 0]
                samples = palette[indices]
    else:
        import SimpleITK as sitk

        with _open_with_pillow(path) as pillow_image:
            pillow_image.load()  # ITK silently fills in the missing part of a truncated file. Pillow raises.
            is_lossy = pillow_image.format == "JPEG"
            if pillow_image.mode == "P":
                indices = np.asarray(pillow_image).reshape(grid.shape)
            # ITK does not read all of these modes, and Pillow reduces 16-bit colour to 8 bits.
            has_colour_key = "transparency" in pillow_image.info
            if pillow_image.mode in ("1", "P", "LA", "CMYK") or (pillow_image.mode == "L" and has_colour_key):
                samples = np.asarray(pillow_image.convert("RGBA"))
            elif pillow_image.mode == "I;16" and has_colour_key:
                grey = np.asarray(pillow_image)
                samples = np.dstack([grey, grey != pillow_image.info["transparency"]])
            else:
                samples = sitk.GetArrayFromImage(open_itk_reader(path).Execute())
        samples = samples.reshape(*grid.shape, -1)
    colour_count = 3 if samples.shape[-1] >= 3 else 1
    alpha = samples[..., colour_count] if samples.shape[-1] > colour_count else None
    return Raster(samples[..., :colour_count], alpha, indices, grid, is_lossy)


def read_orientation(path: Path) -> int:
    """The Exif orientation, 1 to 8, that a viewer would apply to the result of `read_raster`."""
    from PIL.Image import Exif

    if _is_tiff(path):
        from tifffile import TiffFile

        with TiffFile(path) as file:
            return TiffStack(file, path).get_unapplied_orientation()
    exif = Exif()
    with _open_with_pillow(path) as pillow_image, suppress(SyntaxError):  # Viewers ignore a malformed block.
        exif.load(pillow_image.info.get("exif", b""))
    orientation = exif.get(_ORIENTATION_TAG, 1)
    return orientation if orientation in range(1, 9) else 1


def convert_to_image(raster: Raster, source: str) -> Image:
    coloured = raster.find_coloured_pixels()
    if not coloured.any():
        return Image(raster.compute_luma(), raster.grid, source, placed=False)
    if coloured.mean() > _MAX_COLOURED_FRACTION:
        raise RadloomError(f"{source} is in colour. Save the channel that you want as a grey image.")
    array = np.where(coloured, np.float32(np.nan), raster.compute_luma())
    return AnnotatedPicture(array, raster.grid, source, placed=False)


def _is_tiff(path: Path) -> bool:
    return PICTURE_READERS[get_image_suffix(path)] == "TIFFImageIO"


def _open_with_pillow(path: Path) -> Any:
    """`PIL.Image.open` would apply its own size limit, which is far below ours."""
    from PIL.BmpImagePlugin import BmpImageFile
    from PIL.JpegImagePlugin import JpegImageFile
    from PIL.PngImagePlugin import PngImageFile

    return {".png": PngImageFile, ".bmp": BmpImageFile}.get(get_image_suffix(path), JpegImageFile)(path)
