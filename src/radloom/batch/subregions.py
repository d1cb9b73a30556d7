"""Splitting a channel's mask into lesions, and each lesion into the regions of a protocol."""

from dataclasses import replace
from functools import reduce

import numpy as np

from radloom.batch.channel_loader import Channel, ChannelLoader
from radloom.batch.protocol import ExtractionProtocol, Lesions, RegionConfig, Tissue
from radloom.core.diagnostics import emit_warning
from radloom.core.volumes import Mask
from radloom.extraction.presets import load_settings
from radloom.extraction.settings import Settings
from radloom.imaging.grid_mapping import remove_shear
from radloom.imaging.subregions import (
    extract_inner_rim,
    extract_peritumoral_ring,
    extract_slab,
    to_image_grid,
)
from radloom.io.masks.connected_components import describe_components, extract_component, get_component_sizes


def split_lesions(mask: Mask, lesions: Lesions | None) -> list[Mask]:
    """Return `mask` or, with `lesions.split`, its connected components in descending order of size."""
    if lesions is None or not lesions.split or len(sizes := get_component_sizes(mask)) < 2:
        for note in describe_components(mask):
            emit_warning("several_components", note)
        return [mask]
    count = max(sum(size >= lesions.min_voxels for size in sizes), 1)
    if count < len(sizes):
        emit_warning(
            "small_components",
            f"Region {mask.name} of {mask.source} has connected components of under "
            f"{lesions.min_voxels} voxels, {len(sizes) - count} in all. They are excluded.",
        )
    return [extract_component(mask, rank, f"{mask.name}:{rank}") for rank in range(1, count + 1)]


def get_region_settings(regions: RegionConfig, channel_settings: Settings) -> Settings:
    return channel_settings if regions.settings is None else load_settings(regions.settings)


def inline_protocol_files(protocol: ExtractionProtocol) -> ExtractionProtocol:
    """The protocol with its settings and its tissue model in full, so that it needs no file and no preset."""
    regions = tuple(
        region.model_copy(
            update={"settings": region.settings and load_settings(region.settings).model_dump(mode="json")}
        )
        for region in protocol.regions
    )
    if (tissue := protocol.tissue) and tissue.model:
        tissue.labeller.check_smoothing(tissue.smoothing)
        tissue = Tissue(model=tissue.labeller.to_document(), smoothing=tissue.smoothing)
    return protocol.model_copy(update={"regions": regions, "tissue": tissue})


def extract_regions(
    channel: Channel, lesion: Mask, regions: RegionConfig, channels: ChannelLoader
) -> list[Channel]:
    """Return a copy of `channel` for each region that `regions` defines for `lesion`."""
    settings = get_region_settings(regions, channel.settings)
    masks = []
    if regions.tissue:
        masks = get_tissue_masks(lesion, channels)
    elif regions.slices or regions.ring or regions.rim:
        canonical = remove_shear(channel.image.upright())
        lesion = to_image_grid(canonical, lesion.upright())
        masks = [
            extract_slab(lesion, count, settings.get_slice_axis(canonical.grid)) for count in regions.slices
        ]
        masks += [extract_inner_rim(lesion, width) for width in regions.rim]
        if regions.ring:
            # The peritumoral region excludes neighbouring lesions.
            lesion_arrays = (
                to_image_grid(canonical, mask.upright()).array for mask in (channel.mask, *channel.neighbours)
            )
            is_outside_lesions = ~reduce(np.logical_or, lesion_arrays)
            masks += [
                replace(lesion, array=extract_peritumoral_ring(lesion, width).array & is_outside_lesions)
                for width in regions.ring
            ]
    named = zip(masks, regions.get_names(channels.protocol.classes), strict=False)
    masks = [replace(mask, name=f"{lesion.name} ({name})") for mask, name in named] or [lesion]
    return [Channel(channel.image, mask, settings) for mask in masks]


def get_tissue_masks(lesion: Mask, channels: ChannelLoader) -> list[Mask]:
    """Return the intersection of `lesion` with each tissue class."""
    labels = channels.get_tissue_labels()
    lesion = to_image_grid(labels, lesion)
    label_values = range(1, len(channels.protocol.classes) + 1)
    return [
        replace(lesion, array=lesion.array & (labels.array == label_value)) for label_value in label_values
    ]
