"""Extraction settings: how a region is prepared, and which features are measured."""

from collections import Counter
from typing import Literal, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from radloom.core.errors import suggest_name
from radloom.features.catalogue import (
    FAMILIES,
    IBSI_FAMILIES,
    USER_FAMILY,
    Aggregation,
    find_feature,
    load_catalogue,
)
from radloom.features.column_names import SEPARATOR
from radloom.features.histogram import VolumeBins
from radloom.features.texture.neighbours import MAX_DISTANCE, Texture
from radloom.imaging.filters import AnyFilter
from radloom.imaging.intensity.discretise import Discretise
from radloom.imaging.preparation import Preparation
from radloom.io.dicom.pet.suv import SuvKind

Selection = Literal["requested", "default", "fitted"]


class Settings(Preparation):
    """Extraction settings. The defaults are the preset `generic`: the native grid and 32 bins, for any unit.

    The preprocessing keys are those of `Preparation`.

    Parameters
    ----------
    suv : str
        The SUV normalisation of a PET image.
    discretise, ivh : Discretise
        The bins of the grey levels, and those of the intensity-volume histogram (or `"integers"`).
    texture : Texture
        The neighbour distance and the NGLDM coarseness.
    filters : tuple of filters
        The filters whose responses are measured.
    unfiltered : bool
        Whether the unfiltered image is measured too.
    families, features, exclude : tuple of str
        The extracted features are those of `families` and `features`, less those in `exclude`.
    aggregations : tuple of str
        The IBSI aggregation methods of the texture features.
    """

    suv: SuvKind = "bw"
    discretise: Discretise = Discretise(bins=32)
    ivh: VolumeBins = Discretise(bins=1000)
    texture: Texture = Texture()
    filters: tuple[AnyFilter, ...] = ()
    unfiltered: bool = True
    families: tuple[str, ...] = IBSI_FAMILIES
    features: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    aggregations: tuple[Aggregation, ...] = Field(("3D_avg", "3D_comb"), min_length=1)
    _selection: Selection = PrivateAttr("requested")

    @property
    def selection(self) -> Selection:
        """Whether these were requested, or are a default preset before or after fitting its spacing."""
        return self._selection

    def with_selection(self, selection: Selection) -> Self:
        copy = self.model_copy()
        copy._selection = selection
        return copy

    @property
    def as_itk(self) -> bool:
        """Whether files must be read as ITK reads them."""
        return self.pyradiomics is not None

    @property
    def default_roi(self) -> str | None:
        return None if self.pyradiomics is None else str(self.pyradiomics.label)

    @property
    def uses_extensions(self) -> bool:
        """Whether the user's own code takes part."""
        tags = (tag.partition("_")[0] for tag in (*self.families, *self.features))
        return USER_FAMILY in tags or any(image_filter.kind == "custom" for image_filter in self.filters)

    @field_validator("families")
    @classmethod
    def _check_families(cls, families: tuple[str, ...]) -> tuple[str, ...]:
        for family in families:
            if family not in FAMILIES or family == USER_FAMILY:
                raise ValueError(
                    f"there is no family {family!r}. {suggest_name(family, FAMILIES.keys() - {USER_FAMILY})}"
                )
        return families

    @field_validator("features", "exclude")
    @classmethod
    def _check_features(cls, tags: tuple[str, ...]) -> tuple[str, ...]:
        for tag in tags:
            # A user's feature need only be registered by the time that it is measured.
            if SEPARATOR in tag or not (find_feature(tag) or tag.startswith(f"{USER_FAMILY}_")):
                raise ValueError(f"there is no feature {tag!r}. {suggest_name(tag, load_catalogue())}")
        return tags

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        for name, count in Counter(
            name for image_filter in self.filters for name in image_filter.get_response_names()
        ).items():
            if count > 1:
                raise ValueError(f"two filters give an image called {name!r}. Give one of them a `name`.")
        if self.pyradiomics and not all(
            1 <= distance <= MAX_DISTANCE for distance in self.pyradiomics.distances
        ):
            raise ValueError(f"distances must be from 1 to {MAX_DISTANCE}.")
        if self.pyradiomics and len(self.aggregations) > 1:
            raise ValueError("PyRadiomics' names have room for only one of the `aggregations`.")
        return self
