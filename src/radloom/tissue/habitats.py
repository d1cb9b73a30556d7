"""Habitats: clusters of voxels, learned across a cohort so that each means the same in every patient."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, Self

import numpy as np
import pydantic
from numpy.typing import NDArray

from radloom.core.errors import RadloomError, format_list
from radloom.core.volumes import Image, Mask
from radloom.io.yaml_files import ConfigModel
from radloom.tissue.base import MAX_CHANNELS, MAX_CLASSES, Labeller
from radloom.tissue.voxels import Voxels, find_complete_rows, sample_mask_voxels, subsample_rows


class HabitatPlan(ConfigModel):
    """What to cluster, and into how many habitats."""

    channels: tuple[str, ...] = pydantic.Field(min_length=1, max_length=MAX_CHANNELS)
    count: int = pydantic.Field(3, ge=2, le=MAX_CLASSES)
    relative: tuple[str, ...] = ()
    """The channels in arbitrary units, which become z-scores within each tumour."""
    voxels: int = pydantic.Field(1000, ge=10, le=100_000)
    """The maximum number of voxels sampled from one tumour."""
    seed: int = pydantic.Field(0, ge=0, lt=2**32)

    @pydantic.model_validator(mode="after")
    def _check_relative(self) -> Self:
        if unknown := set(self.relative) - set(self.channels):
            raise ValueError(
                f"relative names {format_list(unknown)}, but the channels are {format_list(self.channels)}."
            )
        return self


class Habitats(Labeller):
    """A voxel belongs to the nearest centre, with each channel divided by its `scales`."""

    kind: Literal["habitats"] = "habitats"
    relative: tuple[str, ...] = ()
    centres: tuple[tuple[float, ...], ...] = pydantic.Field(min_length=2, max_length=MAX_CLASSES)
    scales: tuple[pydantic.PositiveFloat, ...]
    variance: pydantic.PositiveFloat
    """Of a scaled channel around a centre. It turns distances into probabilities."""

    @pydantic.model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if {len(row) for row in (*self.centres, self.scales)} != {len(self.channels)}:
            raise ValueError("each centre, and the scales, need one value for each channel.")
        return self

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(f"habitat_{number + 1}" for number in range(len(self.centres)))

    def inputs(self, voxels: Voxels) -> NDArray:
        return _standardise_inputs(voxels, self.relative)

    def probabilities(self, inputs: NDArray) -> NDArray:
        from scipy.spatial.distance import cdist
        from scipy.special import softmax

        distances = cdist(inputs / self.scales, np.divide(self.centres, self.scales), "sqeuclidean")
        return softmax(-distances / (2 * self.variance), axis=1)


def _standardise_inputs(voxels: Voxels, relative: Collection[str]) -> NDArray:
    values = voxels.clip_values()
    is_complete = find_complete_rows(values, voxels)
    for column, channel in zip(values.T, voxels.channels, strict=True):
        if channel in relative:
            column[:] = (column - column[is_complete].mean()) / (column[is_complete].std() or 1)
    return values


def sample_habitat_voxels(plan: HabitatPlan, images: Mapping[str, Image], mask: Mask) -> NDArray[np.float64]:
    """Voxels × channels, drawn from one tumour. It depends on no other tumour, so it can be cached."""
    voxels = sample_mask_voxels(images, mask, plan.channels)
    values = _standardise_inputs(voxels, plan.relative)
    return subsample_rows(
        values[find_complete_rows(values, voxels)], plan.voxels, np.random.default_rng(plan.seed)
    )


def group_samples_by_patient(samples: Iterable[tuple[str, NDArray]]) -> list[NDArray]:
    """Each patient's samples as one, in the order of their ids."""
    by_patient: dict[str, list[NDArray]] = {}
    for patient, sample in samples:
        by_patient.setdefault(patient, []).append(sample)
    return [np.concatenate(by_patient[patient]) for patient in sorted(by_patient)]


def fit_habitats(plan: HabitatPlan, samples: Sequence[NDArray]) -> Habitats:
    """K-means, in which each sample weighs the same. Habitats are sorted by the first channel."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    values = np.concatenate(samples) if len(samples) else np.empty((0, len(plan.channels)))
    if (distinct := len(np.unique(values, axis=0))) < plan.count:
        raise RadloomError(
            f"The regions hold {distinct} different voxel values, too few for {plan.count} habitats. "
            "Check the images, or ask for fewer."
        )
    weights = np.concatenate([np.full(len(sample), 1 / len(sample)) for sample in samples]) / len(samples)
    scales = np.sqrt(weights @ (values - weights @ values) ** 2)
    scales[np.ptp(values, axis=0) == 0] = 1
    # With several threads, the order of the sums and so the last digits would vary.
    with threadpool_limits(1):
        k_means = KMeans(plan.count, n_init=10, random_state=plan.seed).fit(values / scales, None, weights)
    return Habitats(
        channels=plan.channels,
        relative=plan.relative,
        centres=sorted((k_means.cluster_centers_ * scales).tolist()),
        scales=scales.tolist(),
        variance=max(k_means.inertia_ / len(scales), 1e-12),
    )
