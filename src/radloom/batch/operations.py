"""The computations on one case: features, tissue fractions, and samples for fitted preprocessing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from radloom.batch.channel_loader import Channel, ChannelLoader
from radloom.batch.fusion import check_aligned, get_fusion_settings, measure_fused
from radloom.batch.protocol import TISSUE, ExtractionProtocol, Fusion, RegionConfig
from radloom.batch.subregions import extract_regions, get_region_settings, get_tissue_masks, split_lesions
from radloom.core.diagnostics import emit_warning
from radloom.core.errors import RadloomError, format_list
from radloom.extraction.extractor import Features, compute_features
from radloom.extraction.filtered_images import prepare_extraction_region
from radloom.extraction.plan import list_feature_names
from radloom.extraction.settings import Settings
from radloom.imaging.preview import extract_largest_slice
from radloom.tissue.habitats import sample_habitat_voxels

Rows = tuple[NDArray, NDArray]
"""A row of values for each lesion, and the lesions' volumes."""


@dataclass(frozen=True)
class Operation:
    """A computation on each case of `channel`. Its `repr` is part of the cache key."""

    channel: str

    @property
    def name(self) -> str:
        return self.channel

    def get_input_channels(self, protocol: ExtractionProtocol) -> tuple[str, ...]:
        return (self.channel,)

    def get_columns(
        self, settings: Mapping[str, Settings], protocol: ExtractionProtocol
    ) -> list[tuple[str, str]]:
        """Return the two parts of each column name. `Case.tail` is inserted between them."""
        raise NotImplementedError

    def run(self, channels: ChannelLoader) -> Rows:
        raise NotImplementedError

    def render_preview(self, channels: ChannelLoader) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        return np.zeros((0, 0), np.uint8), np.zeros((0, 0), bool)


class ComputePercentiles(Operation):
    def run(self, channels: ChannelLoader) -> Rows:
        return np.array([channels.compute_percentiles(self.channel)]), np.zeros(0)


class _TissueOperation(Operation):
    @property
    def name(self) -> str:
        return TISSUE

    def get_input_channels(self, protocol: ExtractionProtocol) -> tuple[str, ...]:
        assert protocol.tissue is not None
        return protocol.tissue.channels


class SampleHabitatVoxels(_TissueOperation):
    def run(self, channels: ChannelLoader) -> Rows:
        tissue = channels.protocol.tissue
        assert tissue and tissue.habitats
        return sample_habitat_voxels(tissue.habitats, *channels.get_tissue_inputs()), np.zeros(0)


class ComputeTissueFractions(_TissueOperation):
    def get_columns(
        self, settings: Mapping[str, Settings], protocol: ExtractionProtocol
    ) -> list[tuple[str, str]]:
        return [(f"{TISSUE}__", f"share_{name}") for name in protocol.classes]

    def run(self, channels: ChannelLoader) -> Rows:
        lesions = split_lesions(channels.get_tissue_inputs()[1], channels.protocol.lesions)
        volumes = np.array(
            [[mask.volume for mask in get_tissue_masks(lesion, channels)] for lesion in lesions]
        )
        totals = volumes.sum(axis=1, keepdims=True)
        return volumes / np.where(totals > 0, totals, np.nan), np.array([lesion.volume for lesion in lesions])


@dataclass(frozen=True)
class ExtractFeatures(Operation):
    """The features of the channel, or of its fusion with another, in each lesion and region."""

    fusion: Fusion | None = None

    @property
    def name(self) -> str:
        return self.fusion.pair if self.fusion else self.channel

    @property
    def channels(self) -> tuple[str, ...]:
        return self.fusion.channels if self.fusion else (self.channel,)

    def get_input_channels(self, protocol: ExtractionProtocol) -> tuple[str, ...]:
        return self.channels + (
            protocol.tissue.channels if protocol.tissue and protocol.uses_tissue_regions else ()
        )

    def render_preview(self, channels: ChannelLoader) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        if self.fusion:
            return super().render_preview(channels)
        return extract_largest_slice(*channels.get_preview_inputs(self.channel))

    def get_columns(
        self, settings: Mapping[str, Settings], protocol: ExtractionProtocol
    ) -> list[tuple[str, str]]:
        channel_prefix = f"{self.channel}__" if self.channel else ""
        heads = [f"{self.name}__{name}__" for name in self.fusion.names] if self.fusion else [channel_prefix]
        return [
            (head, f"{region}__{feature}" if protocol.regions else feature)
            for regions in protocol.regions or [RegionConfig()]
            for region in regions.get_names(protocol.classes)
            for head in heads
            for feature in self._list_feature_names(get_region_settings(regions, settings[self.channel]))
        ]

    def _list_feature_names(self, settings: Settings) -> list[str]:
        return list_feature_names(get_fusion_settings(settings, self.fusion) if self.fusion else settings)

    def run(self, channels: ChannelLoader) -> Rows:
        protocol = channels.protocol
        inputs = [channels[name] for name in self.channels]
        lesions = split_lesions(inputs[0].mask, protocol.lesions)
        if self.fusion and (self.fusion.level == "image" or len(lesions) > 1):
            check_aligned(inputs[0].mask, inputs[1].mask)
        rows = []
        for lesion in lesions:
            masks = [lesion]
            for channel in inputs[1:]:
                # With several lesions, only the components of the first channel's mask identify them.
                masks.append(lesion if len(lesions) > 1 else split_lesions(channel.mask, protocol.lesions)[0])
            row: list[float] = []
            for regions in protocol.regions or [RegionConfig()]:
                regions_by_channel = (
                    extract_regions(channel, mask, regions, channels)
                    for channel, mask in zip(inputs, masks, strict=True)
                )
                for region_inputs in zip(*regions_by_channel, strict=True):
                    row += self._iter_values(region_inputs, is_subregion=region_inputs[0].mask is not lesion)
            rows.append(row)
        return np.array(rows), np.array([lesion.volume for lesion in lesions])

    def _iter_values(self, inputs: Sequence[Channel], is_subregion: bool) -> Iterator[float]:
        first = inputs[0]
        try:
            if is_subregion and not first.mask.array.any():
                raise RadloomError(f"Region {first.mask.name} of {first.mask.source} has no voxel.")
            if self.fusion:
                feature_sets = measure_fused(first, inputs[1], self.fusion)
            else:
                feature_sets = [
                    compute_features(
                        prepare_extraction_region(first.image, first.mask, first.settings), first.settings
                    )
                ]
        except RadloomError as error:
            # A ring or a slab of a valid lesion may be too thin to measure.
            if not is_subregion:
                raise
            emit_warning("region_not_measured", f"{error} Its features are blank.")
            set_count = len(self.fusion.names) if self.fusion else 1
            feature_sets = [Features(self._list_feature_names(first.settings))] * set_count
        for features in feature_sets:
            for note in describe_undefined_features(features):
                emit_warning("undefined_features", note)
            yield from features.values()


def list_extraction_operations(channels: list[str], protocol: ExtractionProtocol) -> list[Operation]:
    requested = set(channels) - protocol.map_sources if protocol.measure is None else set(protocol.measure)
    requested |= {name for fusion in protocol.fuse if fusion.level == "average" for name in fusion.channels}
    operations: list[Operation] = [ExtractFeatures(name) for name in channels if name in requested]
    operations += [
        ExtractFeatures(fusion.channels[0], fusion) for fusion in protocol.fuse if fusion.level != "average"
    ]
    if protocol.tissue:
        operations.append(ComputeTissueFractions(protocol.tissue.channels[0]))
    return operations


def list_fitting_operations(
    channels: list[str], settings: Mapping[str, Settings], protocol: ExtractionProtocol
) -> list[Operation]:
    """Return the operations whose results fit the preprocessing, before any feature is extracted."""
    measured = (
        name
        for operation in list_extraction_operations(channels, protocol)
        if isinstance(operation, ExtractFeatures)
        for name in operation.channels
    )
    operations: list[Operation] = [
        ComputePercentiles(name)
        for name in dict.fromkeys(measured)
        if name in settings and (normalise := settings[name].normalise) and normalise.needs_landmarks
    ]
    habitats = protocol.tissue and protocol.tissue.habitats
    return [*operations, SampleHabitatVoxels(habitats.channels[0])] if habitats else operations


def describe_undefined_features(features: Features) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in features.undefined.items():
        by_reason.setdefault(reason, []).append(name)
    return [
        f"No value for {format_list(names, max_count=4)}: {reason}." for reason, names in by_reason.items()
    ]
