"""Channels that are computed from others of the same patient: ADC, fat fraction and enhancing fraction."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Self

import pydantic

from radloom.cohort.cases import Case
from radloom.cohort.modalities import has_arbitrary_unit, strip_sequence_prefix
from radloom.core.errors import RadloomError, format_list
from radloom.core.volumes import Image
from radloom.imaging import parameter_maps
from radloom.imaging.parameter_maps import MapKind, find_quantity
from radloom.io.dicom.diffusion import select_for_adc
from radloom.io.images.files import read_image
from radloom.io.images.volume_listing import choose_volume, list_volumes
from radloom.io.yaml_files import ConfigModel

DEFAULT_SOURCES: dict[MapKind, tuple[str, ...]] = {
    "adc": ("DWI",),
    "fat_fraction": ("FAT", "WATER"),
    "enhancing_fraction": ("PRE", "POST"),
}


class DerivedChannel(ConfigModel):
    """How a parameter map is made from a cohort's channels."""

    kind: MapKind
    sources: tuple[str, ...] = pydantic.Field(min_length=1)
    """The diffusion channels; fat and water; or before and after contrast. The first gives the grid."""
    ready: bool = False
    """Whether the one source is the map itself, which is only converted to Radloom's unit."""
    scale: float | None = pydantic.Field(None, gt=0)
    """The factor from a ready map to Radloom's unit, if that cannot be inferred from its values."""

    @pydantic.model_validator(mode="after")
    def _check_sources(self) -> Self:
        if self.ready and len(self.sources) != 1:
            raise ValueError("a ready map has one source.")
        if not self.ready and self.scale is not None:
            raise ValueError("only a ready map takes a scale.")
        if not self.ready and self.kind != "adc" and len(self.sources) != 2:
            raise ValueError(f"{self.kind} needs two sources, as {format_list(DEFAULT_SOURCES[self.kind])}.")
        if len(set(self.sources)) < len(self.sources):
            raise ValueError("a source is named twice.")
        return self


def find_default_derivation(channel: str, available: Collection[str]) -> DerivedChannel | None:
    """Return how `ADC`, `FF` or `EF` is derived from `available` channels with the default names."""
    if (quantity := find_quantity(channel)) is None:
        return None
    if ready := [name for name in available if find_quantity(name) is quantity]:
        return DerivedChannel(kind=quantity.kind, sources=(ready[0],), ready=True)
    sources = [
        [name for name in available if strip_sequence_prefix(name) == default_name]
        for default_name in DEFAULT_SOURCES[quantity.kind]
    ]
    if any(len(names) != 1 for names in sources):
        return None
    return DerivedChannel(kind=quantity.kind, sources=tuple(names[0] for names in sources))


def find_arbitrary_unit_channels(channels: Sequence[str]) -> tuple[str, ...]:
    """Return the channels whose unit varies between scans: all but parameter maps, CT and PET."""
    return tuple(filter(has_arbitrary_unit, channels))


def compute_derived_image(derived: DerivedChannel, cases: Sequence[Case]) -> Image:
    """The map, from one patient's cases at one time point. It lies on the grid of the first source."""
    sources = [find_channel_case(channel, cases) for channel in derived.sources]
    if derived.ready:
        return parameter_maps.convert_map_unit(read_scan(sources[0]), derived.kind, derived.scale)
    if derived.kind == "adc":
        weighted = [pair for case in sources for pair in _read_diffusion_images(case)]
        adc = parameter_maps.compute_adc_map([image for image, _ in weighted], [b for _, b in weighted])
        return replace(adc, source=str(sources[0].image))
    if derived.kind == "fat_fraction":
        return parameter_maps.compute_fat_fraction_map(*map(read_scan, sources))
    return parameter_maps.compute_enhancing_fraction_map(*map(read_scan, sources))


def find_channel_case(channel: str, cases: Sequence[Case]) -> Case:
    """The case that holds a channel's image. Several regions may share it."""
    matches = [case for case in cases if case.channel == channel and case.image]
    scans = {(case.image, case.image_series, case.image_volume) for case in matches}
    if not scans:
        raise RadloomError(f"The cohort names no {channel} image for this patient. Add its row.")
    if len(scans) > 1:
        raise RadloomError(
            f"The cohort names {len(scans)} {channel} images for this patient. Keep one for each time point."
        )
    return matches[0]


def read_scan(case: Case) -> Image:
    """A case's image, whether or not it has a mask."""
    return read_image(
        case.image, series=case.image_series, volume=case.image_volume, fill_gaps=case.fill_gaps
    )


def _read_diffusion_images(case: Case) -> list[tuple[Image, float]]:
    assert case.image is not None
    volumes = list_volumes(case.image, case.image_series)
    if case.image_volume or len({volume.series_uid for volume in volumes}) > 1:
        volumes = [choose_volume(case.image, case.image_series, case.image_volume)]
    elif headers := [volume.stack.tags for volume in volumes if volume.stack]:
        volumes = [volumes[index] for index in select_for_adc(headers)] or volumes
    weighted = [(volume, volume.b_value) for volume in volumes if volume.b_value is not None]
    if len(weighted) < len(volumes):
        raise RadloomError(
            f"{case.image} gives no b-value for {len(volumes) - len(weighted)} of its {len(volumes)} "
            "volumes. Put a .bval file of the same name beside a NIfTI file, or export the DICOM series "
            "with its diffusion tags. If it is an ADC map already, call its channel ADC."
        )
    return [(volume.read(fill_gaps=case.fill_gaps), b) for volume, b in weighted]
