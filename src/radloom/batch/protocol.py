"""The extraction protocol: parameter maps, registration, regions, lesions, fusion and delta features."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt, field_validator, model_validator

from radloom.cohort.derived_channels import DerivedChannel, find_arbitrary_unit_channels
from radloom.features.column_names import SEPARATOR, split_channels, split_column_name
from radloom.imaging.registration.alignment import Registration
from radloom.io.yaml_files import ConfigModel, Names, OneOrMore, Text
from radloom.tissue.base import Labeller
from radloom.tissue.habitats import HabitatPlan

WHOLE = "whole"
TISSUE = "tissue"
MAX_WIDTH_MM = 100

Width = Annotated[float, Field(gt=0, le=MAX_WIDTH_MM)]
Combination = Literal["min", "max", "mean", "weighted", "largest"]


class RegionConfig(ConfigModel):
    """One kind of region of a lesion, at one size or several. With no kind, it is the whole lesion."""

    slices: Annotated[tuple[PositiveInt, ...], OneOrMore] = ()
    ring: Annotated[tuple[Width, ...], OneOrMore] = ()
    rim: Annotated[tuple[Width, ...], OneOrMore] = ()
    tissue: bool = False
    settings: str | dict[str, Any] | None = None
    """Replaces the channel's settings, whose intensity corrections have already been applied."""

    @model_validator(mode="after")
    def _check_single_kind(self) -> Self:
        if sum(map(bool, (self.slices, self.ring, self.rim, self.tissue))) > 1:
            raise ValueError("give slices, ring, rim and tissue each as an item of its own.")
        return self

    def get_names(self, classes: Sequence[str]) -> list[str]:
        return [
            *(f"{TISSUE}-{name}" for name in classes if self.tissue),
            *(f"slices-{count}" for count in self.slices),
            *(f"ring-{width:g}mm" for width in self.ring),
            *(f"rim-{width:g}mm" for width in self.rim),
        ] or [WHOLE]


class Lesions(ConfigModel):
    """How a patient's lesions are aggregated. With `split`, each connected component is a lesion."""

    combine: Annotated[tuple[Combination, ...], OneOrMore, Field(min_length=1)] = ("weighted",)
    split: bool = False
    min_voxels: PositiveInt = 8


class Change(ConfigModel):
    """The change of every feature from one time point to another."""

    before: Text
    after: Text
    kinds: Annotated[tuple[Literal["absolute", "relative"], ...], OneOrMore] = ("absolute", "relative")

    @model_validator(mode="after")
    def _check_time_points_differ(self) -> Self:
        if self.before == self.after:
            raise ValueError("before and after must be different time points.")
        return self


class Fusion(ConfigModel):
    """Two channels fused as images, as texture matrices, or by the average of their features."""

    channels: tuple[Text, Text]
    level: Literal["image", "matrix", "average"] = "image"
    rule: Literal["sum", "outlier", "detail"] = "sum"
    weights: Annotated[tuple[Annotated[float, Field(ge=0, le=1)], ...], OneOrMore, Field(min_length=1)] = (
        0.5,
    )
    """The weights of the second channel."""
    invert: bool = False

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if self.channels[0] == self.channels[1]:
            raise ValueError("name two different channels.")
        if self.level != "image" and (self.rule, self.weights, self.invert) != ("sum", (0.5,), False):
            raise ValueError("rule, weights and invert go with `level: image`.")
        return self

    @property
    def pair(self) -> str:
        return "+".join(self.channels)

    @property
    def names(self) -> list[str]:
        if self.level != "image":
            return [self.level]
        rule = f"{self.rule}-inverted" if self.invert else self.rule
        return [f"{rule}-{weight:g}" for weight in self.weights]


class Tissue(ConfigModel):
    """The classifier of a lesion's voxels: a trained `model`, or `habitats` that a study fits."""

    model: str | dict[str, Any] | None = None
    """A tissue model's file or its content, or `thresholds`."""
    habitats: HabitatPlan | None = None
    smoothing: NonNegativeFloat = 0

    @model_validator(mode="after")
    def _check_single_source(self) -> Self:
        if (self.model is None) == (self.habitats is None):
            raise ValueError("give either `model` or `habitats`.")
        return self

    @field_validator("habitats", mode="before")
    @classmethod
    def _set_default_relative_channels(cls, raw_value: Any) -> Any:
        """Make arbitrary-unit channels `relative`, or MR habitats would depend on each scanner's gain."""
        if (
            isinstance(raw_value, dict)
            and "relative" not in raw_value
            and isinstance(raw_value.get("channels"), list | tuple)
        ):
            return raw_value | {"relative": find_arbitrary_unit_channels([*map(str, raw_value["channels"])])}
        return raw_value

    @cached_property
    def labeller(self) -> Labeller:
        from radloom.tissue.serialization import load_tissue_model, parse_labeller

        if isinstance(self.model, str) and self.model != "thresholds":
            return load_tissue_model(self.model)
        return parse_labeller(
            {"kind": self.model} if isinstance(self.model, str) else self.model, "tissue.model"
        )

    @property
    def channels(self) -> tuple[str, ...]:
        return (self.habitats or self.labeller).channels


def _parse_region_name(raw_value: Any) -> Any:
    if isinstance(raw_value, str) and raw_value not in (WHOLE, TISSUE):
        raise ValueError(f"there is no region {raw_value!r}. Write whole, tissue, or such as {{ring: 5}}.")
    return {TISSUE: raw_value == TISSUE} if isinstance(raw_value, str) else raw_value


class ExtractionProtocol(ConfigModel):
    """`docs/channels.md` explains each key. A model stores its protocol, to apply to new patients."""

    measure: Names | None = None
    """The channels that get features of their own. By default, all but the sources of maps."""
    maps: dict[Text, DerivedChannel] = {}  # noqa: RUF012 - pydantic copies defaults
    registration: dict[Text, Registration] = {}  # noqa: RUF012
    tissue: Tissue | None = None
    regions: Annotated[
        tuple[Annotated[RegionConfig, BeforeValidator(_parse_region_name)], ...], OneOrMore
    ] = ()
    lesions: Lesions | None = None
    change: Change | None = None
    fuse: Annotated[tuple[Fusion, ...], OneOrMore] = ()

    @model_validator(mode="after")
    def _check_unique_column_names(self) -> Self:
        names = [name for regions in self.regions for name in regions.get_names([TISSUE])]
        names += [f"{fusion.pair} {name}" for fusion in self.fuse for name in fusion.names]
        for name, count in Counter(names).items():
            if count > 1:
                raise ValueError(f"{name} is asked for twice. Remove one.")
        return self

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        if self.uses_tissue_regions and self.tissue is None:
            raise ValueError("the region tissue needs the key `tissue`, with a model or habitats.")
        for name, derived in self.maps.items():
            if SEPARATOR in name or any(source in self.maps for source in derived.sources if source != name):
                raise ValueError(f"the map {name!r} needs scans as its sources, and a name without '__'.")
        for name, registration in self.registration.items():
            if registration.to is None or registration.to in self.registration:
                raise ValueError(f"registration: give {name} a channel under `to` that is not itself moved.")
            if name in self.map_sources:
                raise ValueError(f"registration: {name} is the source of a map. Register the map instead.")
        return self

    @property
    def map_sources(self) -> set[str]:
        """The channels from which a map of another name is computed."""
        return {source for name, derived in self.maps.items() for source in derived.sources if source != name}

    @property
    def classes(self) -> tuple[str, ...]:
        return self.tissue.labeller.classes if self.tissue else ()

    @property
    def protocol(self) -> ExtractionProtocol:
        """The fields of `ExtractionProtocol`, without those that a subclass adds."""
        return ExtractionProtocol(**{key: getattr(self, key) for key in ExtractionProtocol.model_fields})

    @property
    def named_channels(self) -> list[str]:
        fused = (name for fusion in self.fuse for name in fusion.channels)
        return [*(self.measure or ()), *fused, *(self.tissue.channels if self.tissue else ())]

    @property
    def uses_tissue_regions(self) -> bool:
        return any(regions.tissue for regions in self.regions)

    @property
    def mask_sharing_channels(self) -> set[str]:
        """The source channels of maps and of tissue, which are aligned and so can use one row's mask."""
        sources = (source for derived in self.maps.values() for source in derived.sources)
        return {*sources, *(self.tissue.channels if self.tissue else ())} - self.registration.keys()

    def get_column_parts_by_channel(self, columns: Collection[str]) -> dict[str, set[str]]:
        """Return the parts of the names in `columns`, by the cohort channel whose cases supply them."""
        parts_by_channel: dict[str, set[str]] = {"": set()}
        for column in columns:
            parts = split_column_name(column)
            head = self.tissue.channels[0] if self.tissue and parts[0] == TISSUE else parts[0]
            names = split_channels(head)
            if "+" in head:  # Either a fused pair, or one channel with a plus sign in its name.
                names.append(head)
            for name in names:
                channel = self.maps[name].sources[0] if name in self.maps else name
                parts_by_channel.setdefault(channel, set()).update(parts[1:])
            parts_by_channel[""].update(parts)
        return parts_by_channel

    def get_dependencies(self, channel: str) -> list[str]:
        """Return the channels that `channel` is computed from or registered with."""
        derived = self.maps.get(channel)
        registration = self.registration.get(channel)
        registration_channels = (registration.to, registration.via) if registration else ()
        return [*(derived.sources if derived else ()), *filter(None, registration_channels)]

    def is_diffusion(self, channel: str) -> bool:
        """Whether every volume of the channel's file is read."""
        derived = self.maps.get(channel)
        derivations = (
            [derived]
            if derived
            else [derivation for derivation in self.maps.values() if channel in derivation.sources]
        )
        return any(derivation.kind == "adc" and not derivation.ready for derivation in derivations)

    def get_case_level_keys(self, channels: Collection[str]) -> object:
        """Return the settings that determine the values of a case that reads `channels`."""
        keys: Any = {"regions": True, "lesions": {"split", "min_voxels"}}
        keys |= {"maps": set(channels), "registration": set(channels)}
        keys["tissue"] = bool(self.tissue and set(self.tissue.channels) <= set(channels)) or set()
        return list(channels), self.model_dump(mode="json", include=keys)

    def restrict_to_columns(self, columns: Collection[str], channels: Collection[str]) -> Self:
        """Return the protocol with only the steps that `columns` need."""

        def has_prefix(prefix: str) -> bool:
            return any(column.startswith(prefix) for column in columns)

        fuse = tuple(
            fusion
            for fusion in self.fuse
            if any(has_prefix(f"{fusion.pair}__{name}__") for name in fusion.names)
        )
        # A cohort that names no modality has one nameless channel, whose features have no prefix.
        measure = tuple(name for name in channels if has_prefix(f"{name}__" if name else ""))
        tissue = self.tissue if self.uses_tissue_regions or has_prefix(f"{TISSUE}__") else None
        change = self.change if any("change__" in column for column in columns) else None
        return self.model_copy(update={"measure": measure, "fuse": fuse, "tissue": tissue, "change": change})

    def resolve_paths(self, directory: Path) -> Self:
        """Return the protocol with its file names resolved against `directory`."""
        regions = [
            region.model_copy(update={"settings": resolve_in_directory(region.settings, directory)})
            for region in self.regions
        ]
        tissue = self.tissue and self.tissue.model_copy(
            update={"model": resolve_in_directory(self.tissue.model, directory)}
        )
        return self.model_copy(update={"regions": tuple(regions), "tissue": tissue})


def resolve_in_directory(value: Any, directory: Path) -> Any:
    """Resolve `value` against `directory` if it is a file name. Return others, such as presets, unchanged."""
    return str(directory / value) if isinstance(value, str) and Path(value).suffix else value
