"""TIFF files, with the axes, pixel size and calibration of ImageJ and OME metadata."""

from math import isclose, prod
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from radloom.core.geometry import check_voxel_count
from radloom.io.images.header_geometry import HeaderGeometry, parse_length_unit
from radloom.io.images.itk_files import CROP_REMEDY

_MM_PER_INCH = 25.4
_PRINT_DPI = (1, 2.54, 72, 75, 90, 96, 100, 120, 144, 150, 180, 200, 220, 240, 300, 350, 400, 600, 1200, 2400)
_INCH = 2
_CENTIMETRE = 3
_BOTTOM_LEFT = 4
_PALETTE = 3
_CMYK = 5
_JPEG_COMPRESSIONS = (6, 7)


class TiffStack:
    """The first image of an open `tifffile.TiffFile`, as volumes of slices."""

    def __init__(self, file: Any, path: Path) -> None:
        self._file = file
        self._path = path
        self._page = file.pages.first
        self._series = file.series[0] if file.is_imagej or file.is_ome else None
        if self._series is None:
            self._page_indices = [
                index for index, page in enumerate(file.pages) if page.shape == self._page.shape
            ]
            self._axes = "Z" + self._page.axes
            self._shape = (len(self._page_indices), *self._page.shape)
        else:
            self._axes = self._series.axes.replace("I", "Z")
            self._shape = self._series.shape
        check_voxel_count(self._shape, str(path), CROP_REMEDY)
        self._sizes = dict(zip(self._axes, self._shape, strict=True))
        self.volume_count = prod(size for axis, size in self._sizes.items() if axis not in "ZYXS")
        self.is_lossy = self._page.compression in _JPEG_COMPRESSIONS

    def get_geometry(self) -> HeaderGeometry:
        size = tuple(self._sizes.get(axis, 1) for axis in "XYZ")
        x, y, z = self._get_spacing()
        if size[2] == 1:
            z = z or 1.0
        if not (x and y and z):
            return HeaderGeometry(size, np.eye(4), placed=False, in_pixels=True)
        return HeaderGeometry(size, np.diag([x, y, z, 1.0]), placed=False)

    def get_palette(self) -> NDArray | None:
        """The RGB colour of each index. ImageJ's palette is a display setting, and is not returned."""
        if self._page.photometric != _PALETTE or self._file.is_imagej:
            return None
        return self._page.colormap.T

    def get_unapplied_orientation(self) -> int:
        """The Orientation tag, or 1 if it is invalid or `read_volume` applies it."""
        orientation = int(self._page.tags.valueof("Orientation", 1))
        return orientation if orientation in range(1, 9) and orientation != _BOTTOM_LEFT else 1

    def read_volume(self, index: int) -> NDArray:
        """One volume, indexed [slice, row, column, sample]."""
        if self._series is None:
            array = self._file.asarray(key=self._page_indices).reshape(self._shape)
        else:
            array = self._series.asarray()
        order = sorted(range(array.ndim), key=lambda axis: "ZYXS".find(self._axes[axis]))
        array = array.transpose(order).reshape(-1, *(self._sizes.get(axis, 1) for axis in "ZYXS"))[index]
        if self._page.tags.valueof("Orientation") == _BOTTOM_LEFT:
            array = array[:, ::-1]
        if array.dtype == bool:
            return array * np.uint8(255)
        if self._page.photometric == _CMYK:
            white = np.iinfo(array.dtype).max
            return np.rint((white - array[..., :3]) * (1 - array[..., 3:4] / white)).astype(array.dtype)
        metadata = self._file.imagej_metadata or {}
        # Function 0 is a straight line. ImageJ stores signed 16-bit images, such as CT, through it.
        if metadata.get("cf") == 0:
            return array.astype(np.float64) * metadata.get("c1", 1) + metadata.get("c0", 0)
        return array

    def _get_spacing(self) -> list[float | None]:
        """Millimetres along x, y and z, each `None` if it is not stated."""
        if self._file.is_ome:
            pixels = ElementTree.fromstring(self._file.ome_metadata).find(".//{*}Pixels")
            attributes = {} if pixels is None else pixels.attrib
            return [
                self._convert_length(
                    float(attributes.get(f"PhysicalSize{axis}", 0)),
                    attributes.get(f"PhysicalSize{axis}Unit", "um"),
                )
                for axis in "XYZ"
            ]
        steps = [self._get_step(tag) for tag in ("XResolution", "YResolution")]
        metadata = self._file.imagej_metadata or {}
        if "unit" in metadata:
            # ImageJ omits a slice spacing of 1.
            steps.append(abs(metadata.get("spacing", 1)))
            units = [str(metadata.get(f"{axis}unit", metadata["unit"])) for axis in "xyz"]
        elif self._page.resolutionunit == _CENTIMETRE:
            units = ["cm", "cm"]
        elif self._page.resolutionunit == _INCH and self._page.software == "InsightToolkit":
            # ITK stores its spacing as dots per inch, and its default of 1 mm states nothing.
            is_default = all(isclose(step * _MM_PER_INCH, 1, rel_tol=1e-5) for step in steps)
            units = ["", ""] if is_default else ["inch", "inch"]
        else:
            return [None, None, None]
        spacing = [self._convert_length(step, unit) for step, unit in zip(steps, units, strict=True)]
        if units[0] in ("cm", "inch") and spacing[0] and _is_print_resolution(spacing[0]):
            return [None, None, None]
        return [*spacing, None][:3]

    def _get_step(self, tag: str) -> float:
        pixel_count, length = self._page.tags.valueof(tag, (0, 1))
        return length / pixel_count if pixel_count else 0.0

    def _convert_length(self, length: float, unit: str) -> float | None:
        return length * (parse_length_unit(unit, self._path) or 0) or None


def _is_print_resolution(spacing: float) -> bool:
    return any(isclose(_MM_PER_INCH / spacing, dpi, rel_tol=2e-3) for dpi in _PRINT_DPI)
