"""The catalogue: every feature's tag, IBSI code, name, unit, formula and PyRadiomics name.

The rows are in `catalogue.csv`. There, `quantity` names the result of the family's formulas that a
feature reports, where that differs from its tag.
"""

import csv
import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Literal, get_args

from radloom.features.column_names import get_tag

Aggregation = Literal["2D_avg", "2D_comb", "2_5D_avg", "2_5D_comb", "3D_avg", "3D_comb"]
AGGREGATIONS: tuple[Aggregation, ...] = get_args(Aggregation)


@dataclass(frozen=True)
class Family:
    """`undefined` says when a feature of the family has no value."""

    prefix: str
    name: str
    kind: Literal["shape", "intensity", "directional", "texture"]
    undefined: str

    @property
    def has_maps(self) -> bool:
        return self.prefix in IBSI_FAMILIES and self.kind != "shape"

    def get_suffix(self, aggregation: Aggregation) -> str:
        """What this family's tags end in under an aggregation."""
        if self.kind == "directional":
            return f"_{aggregation}"
        return f"_{aggregation.rpartition('_')[0]}" if self.kind == "texture" else ""


_NO_NEIGHBOURS = "no two voxels of the region are neighbours"
_NO_DIVISOR = "the values are all equal, too few, or add up to zero"
FAMILIES = {
    family.prefix: family
    for family in (
        Family(
            "morph", "Morphology", "shape", f"the region is one voxel, a line or a plane, or {_NO_DIVISOR}"
        ),
        Family("loc", "Local intensity", "intensity", _NO_DIVISOR),
        Family("stat", "Intensity statistics", "intensity", _NO_DIVISOR),
        Family("ih", "Intensity histogram", "intensity", "the region has one grey level, or too few voxels"),
        Family("ivh", "Intensity-volume histogram", "intensity", "the region has one intensity"),
        Family("cm", "Grey level co-occurrence (GLCM)", "directional", _NO_NEIGHBOURS),
        Family("rlm", "Grey level run length (GLRLM)", "directional", _NO_NEIGHBOURS),
        Family("szm", "Grey level size zone (GLSZM)", "texture", _NO_NEIGHBOURS),
        Family("dzm", "Grey level distance zone (GLDZM)", "texture", _NO_NEIGHBOURS),
        Family("ngt", "Neighbourhood grey tone difference (NGTDM)", "texture", _NO_NEIGHBOURS),
        Family("ngl", "Neighbouring grey level dependence (NGLDM)", "texture", _NO_NEIGHBOURS),
        Family("shape2d", "Shape of the largest slice", "shape", "the slice has one pixel"),
        Family(
            "frac", "Fractal dimension and lacunarity", "shape", "the region is too small for these boxes"
        ),
        Family("mink", "Minkowski functionals", "shape", "the region is empty"),
        Family("minkt", "Minkowski functionals above thresholds", "intensity", "the region is empty"),
        Family("user", "Your own", "intensity", "your function gave NaN"),
    )
}
IBSI_FAMILIES = tuple(FAMILIES)[:11]
USER_FAMILY = "user"


@dataclass(frozen=True)
class Feature:
    """`tag` is IBSI's, without an aggregation. `code` is empty for a feature that IBSI does not define."""

    tag: str
    code: str
    name: str
    unit: str
    quantity: str
    pyradiomics: str
    formula: str

    @property
    def family(self) -> str:
        return self.tag.partition("_")[0]

    @property
    def by_default(self) -> bool:
        """Whether it comes with its family. An IBSI family brings only IBSI's features."""
        return bool(self.code) or self.family not in IBSI_FAMILIES


@cache
def load_catalogue() -> dict[str, Feature]:
    """Every feature by its tag, in IBSI's order."""
    lines = files(__package__).joinpath("catalogue.csv").read_text(encoding="utf-8").splitlines()
    return {
        row["tag"]: Feature(**row | {"quantity": row["quantity"] or row["tag"].partition("_")[2]})
        for row in csv.DictReader(lines, delimiter=";")
    }


_AGGREGATION_SUFFIX = re.compile(r"_(2D|2_5D|3D)(_avg|_comb)?$")


def find_feature(column: str) -> Feature | None:
    """The feature in one of our column names, such as `PET__cm_contrast_3D_avg`."""
    return load_catalogue().get(_AGGREGATION_SUFFIX.sub("", get_tag(column)))
