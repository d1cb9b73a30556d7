"""Joins counting, merging and formulas: the intensity and texture features of a set of voxels."""

from collections.abc import Callable, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radloom.features.histogram import Histogram, compute_histogram_features, compute_statistics
from radloom.features.result_arrays import Quantities, average_records
from radloom.features.texture import formulas, matrices
from radloom.features.texture.counts import Counts
from radloom.features.texture.lattice import Directions, Lattice, get_half_shell_directions, pad_mask
from radloom.features.texture.maximal_correlation import compute_maximal_correlation
from radloom.features.texture.neighbours import Neighbours
from radloom.features.texture.zones import Zones, compute_depth_map, find_zones
from radloom.imaging.intensity.discretise import Binning
from radloom.imaging.region import Region

_FORMULAS = {"cm": formulas.compute_glcm_features, "ngt": formulas.compute_ngtdm_features}


@dataclass(frozen=True, eq=False)
class _Memoised:
    _cache: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    def _get_or_compute[Value](self, key: object, compute: Callable[[], Value]) -> Value:
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]


@dataclass(frozen=True, eq=False)
class Layout(_Memoised):
    """What depends on the masks alone, and so serves every filtered image. Slices lie across axis 0.

    `whole` has one part for a region, and one for each window of a map. `outline` is the morphological
    mask in the same padded box, if GLDZM is requested. `with_runs` counts runs along with the pairs.
    """

    whole: Lattice
    outline: NDArray[np.bool_] | None
    spacing: NDArray
    neighbours: Neighbours
    with_runs: bool

    @classmethod
    def from_region(cls, region: Region, neighbours: Neighbours, families: Set[str]) -> Layout:
        order = get_slice_first_axes(region)
        border = max(neighbours.distances)
        outline = pad_mask(region.morphological.transpose(order), border) if "dzm" in families else None
        inside = pad_mask(region.intensity.transpose(order), border)
        return cls(
            Lattice.from_mask(inside),
            outline,
            region.image.grid.spacing[order],
            neighbours,
            "rlm" in families,
        )

    @cached_property
    def by_slice(self) -> Lattice:
        return self.whole.split_by_slice()

    def get_depth_map(self, in_plane: bool) -> NDArray[np.uint16] | None:
        outline = self.outline
        return (
            None
            if outline is None
            else self._get_or_compute(in_plane, lambda: compute_depth_map(outline, in_plane))
        )


def get_slice_first_axes(region: Region) -> list[int]:
    return [region.slice_axis, *(axis for axis in range(3) if axis != region.slice_axis)]


def to_layout_order(region: Region, array: NDArray | None = None) -> NDArray:
    """The region's values, or those of an array that fills its box, in the order of a layout's voxels."""
    if array is None and region.slice_axis == 0:
        return region.values
    order = get_slice_first_axes(region)
    array = region.image.array[region.box] if array is None else array
    return array.transpose(order)[region.intensity.transpose(order)]


@dataclass(frozen=True, eq=False)
class Sample(_Memoised):
    """The intensities at a layout's voxels. Work that families share is done once, when first needed."""

    layout: Layout
    values: NDArray
    fit_bins: Callable[[], Binning]
    source: str

    @cached_property
    def histogram(self) -> Histogram:
        return Histogram.from_values(self.values, self.layout.whole.bounds)

    @cached_property
    def binning(self) -> Binning:
        return self.fit_bins()

    @cached_property
    def level_histogram(self) -> Histogram:
        return self.histogram.map_to_levels(self.binning.to_levels(self.histogram.values))

    @cached_property
    def _levels(self) -> NDArray[np.uint16]:
        return self.layout.whole.fill_levels(self.binning.to_levels(self.values))

    def _average_by_part(self, records: NDArray) -> Quantities:
        return average_records(records, len(self.layout.whole.sizes))

    def compute_statistics(self) -> Quantities:
        features = self._average_by_part(compute_statistics(self.histogram))
        if pyradiomics := self.layout.neighbours.pyradiomics:
            features["kurt"] = features["kurt"] + 3 * (features["var"] > 0)
            if pyradiomics.shift:
                mean_square = features["var"] + (features["mean"] + pyradiomics.shift) ** 2
                features["rms"], features["energy"] = mean_square**0.5, mean_square * features["voxels"]
        return features | {
            "sd": features["var"] ** 0.5,
            "total_energy": features["energy"] * self.layout.spacing.prod(),
        }

    def compute_level_statistics(self) -> Quantities:
        histogram_features = compute_histogram_features(self.level_histogram, self.binning.level_count)
        return self._average_by_part(compute_statistics(self.level_histogram)) | self._average_by_part(
            histogram_features
        )

    def compute_texture_features(self, family: str, suffix: str, requested: Set[str]) -> Quantities:
        """`suffix` is the family's aggregation as it stands in a tag, such as `_3D_avg` or `_2_5D`."""
        space = suffix.removesuffix("_avg").removesuffix("_comb")
        counts = self._get_or_compute((family, space), lambda: self.get_counts(family, space))
        if suffix.endswith("_comb"):
            counts = counts.merge_layers()
        features = self._average_by_part(_FORMULAS.get(family, formulas.compute_size_features)(counts))
        if "mcc" in requested:
            is_constant = self.binning.level_count == self.binning.lowest_level
            features |= self._average_by_part(
                compute_maximal_correlation(counts, is_constant, bool(self.layout.neighbours.pyradiomics))
            )
        return features

    def get_counts(self, family: str, space: str) -> Counts:
        """A family's raw matrices in `_2D` (for each slice), `_2_5D` (slices added up) or `_3D`."""
        in_plane = space != "_3D"
        neighbours = self.layout.neighbours
        lattice = self.layout.by_slice if space == "_2D" else self.layout.whole
        levels = self._levels
        level_count = self.binning.level_count
        adjacent = get_half_shell_directions(1, in_plane)
        match family:
            case "cm":
                directions = neighbours.get_pair_directions(in_plane)
                shares_run_pass = self.layout.with_runs and directions == adjacent
                pairs = (
                    self._get_pairs_and_runs(lattice, directions)[0]
                    if shares_run_pass
                    else matrices.count_pairs(lattice, levels, level_count, directions)
                )
                return neighbours.weigh_pairs(pairs, directions, self.layout.spacing)
            case "rlm":
                pairs, runs = self._get_pairs_and_runs(lattice, adjacent)
                return neighbours.weigh_runs(runs, pairs, lattice, adjacent, self.layout.spacing)
            case "ngt":
                return matrices.count_differences(
                    lattice,
                    levels,
                    level_count,
                    neighbours.get_neighbourhood_directions(in_plane),
                    bool(neighbours.pyradiomics),
                )
            case "ngl":
                return matrices.count_dependence(
                    lattice,
                    levels,
                    level_count,
                    neighbours.get_neighbourhood_directions(in_plane),
                    neighbours.texture.coarseness,
                )
        zones: Zones = self._get_or_compute(
            space,
            lambda: find_zones(lattice, levels, level_count, adjacent, self.layout.get_depth_map(in_plane)),
        )
        return zones.count_by_size() if family == "szm" else zones.count_by_distance()

    def _get_pairs_and_runs(self, lattice: Lattice, directions: Directions) -> tuple[Counts, Counts]:
        def count_matrices() -> tuple[Counts, Counts]:
            # `level_histogram` sorts the intensities, which is slower unless `histogram` is cached.
            if lattice is self.layout.whole and "histogram" in vars(self):
                level_histogram = self.level_histogram
            else:
                level_histogram = Histogram.from_values(
                    self._levels.take(lattice.voxels.view(np.int64)), lattice.bounds
                )
            return matrices.count_pairs_and_runs(
                lattice, self._levels, self.binning.level_count, directions, level_histogram
            )

        return self._get_or_compute((lattice, directions), count_matrices)


@dataclass(frozen=True, eq=False)
class SummedSample(Sample):
    """Matrix-level fusion: each texture matrix is the sum of this sample's and that of `other`."""

    other: Sample

    def get_counts(self, family: str, space: str) -> Counts:
        return super().get_counts(family, space) + self.other.get_counts(family, space)
