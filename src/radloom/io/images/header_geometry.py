"""What a header states about voxel size and position, and the length units that it may use."""

from dataclasses import dataclass
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from radloom.core.errors import RadloomError
from radloom.core.geometry import Grid, check_voxel_count
from radloom.io.images.itk_files import CROP_REMEDY

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
REVERSE_AXES = [2, 1, 0, 3]
_MILLIMETRES_BY_UNIT = {
    name: millimetres
    for millimetres, names in {
        1000.0: "m metre meter",
        100.0: "dm decimetre decimeter",
        25.4: "in inch inches",
        10.0: "cm centimetre centimeter",
        1.0: "mm millimetre millimeter",
        1e-3: "um μm \\u00b5m micron micrometre micrometer",
        1e-6: "nm nanometre nanometer",
    }.items()
    for name in names.split()
}
_NO_UNIT = {"", "?", "???", "none", "unknown", "px", "pixel", "voxel"}


@dataclass(frozen=True, eq=False)
class HeaderGeometry:
    """`size` and the columns of both affines run x, y, z. See `Grid` and `Volume` for the other fields."""

    size: tuple[int, ...]
    affine: NDArray
    placed: bool = True
    in_pixels: bool = False
    alternative_affine: NDArray | None = None

    def build_grid(self, source: str) -> Grid:
        shape = (*self.size, 1, 1)[:3][::-1]
        check_voxel_count(shape, source, CROP_REMEDY)
        try:
            alternative = None
            if self.alternative_affine is not None:
                alternative = Grid(shape, self.alternative_affine[:, REVERSE_AXES])
            affine = self.affine[:, REVERSE_AXES]
            return Grid(shape, affine, alternative=alternative, in_pixels=self.in_pixels)
        except RadloomError as error:
            raise RadloomError(f"{source}: {error} Export it again.") from None


def parse_length_unit(unit: str, source: object) -> float | None:
    """The millimetres in one `unit`, or `None` if the text states no physical unit."""
    name = normalize("NFKC", unit).strip().casefold()
    spellings = [name, name.removesuffix("s")] if len(name) > 3 else [name]
    for spelling in spellings:
        if spelling in _NO_UNIT:
            return None
        if spelling in _MILLIMETRES_BY_UNIT:
            return _MILLIMETRES_BY_UNIT[spelling]
    raise RadloomError(
        f"{source} gives its voxel size in {unit!r:.30}, which is not a known length unit. "
        "Save it with the unit m, cm, mm, um or nm."
    )
