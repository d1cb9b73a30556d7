"""Reference images that settings name, turned into the landmarks of Nyúl's method."""

from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from radloom.core.errors import RadloomError
from radloom.extraction.settings import Settings
from radloom.imaging.intensity.histogram_landmarks import fit_landmarks
from radloom.imaging.preparation import compute_nyul_percentiles
from radloom.io.images.files import read_image
from radloom.io.masks.files import read_mask
from radloom.io.yaml_files import ConfigModel


class Reference(ConfigModel):
    """An image's path, or that with its `mask` for settings that use a region or a tissue."""

    image: Path
    series: str | None = Field(None, coerce_numbers_to_str=True)
    mask: Path | None = None
    roi: str | None = Field(None, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, raw_value: Any) -> Any:
        return {"image": raw_value} if isinstance(raw_value, str | Path) else raw_value

    def compute_percentiles(self, settings: Settings, base_directory: Path) -> tuple[float, ...]:
        assert settings.normalise is not None
        image = read_image(base_directory / self.image, series=self.series, suv=settings.suv)
        mask = tissue = None
        if self.mask is not None:
            if settings.normalise.tissue is not None:
                tissue = read_mask(base_directory / self.mask, settings.normalise.tissue, like=image)
            if settings.normalise.over == "region" or settings.normalise.exclude_region:
                mask = read_mask(base_directory / self.mask, self.roi, like=image)
        return compute_nyul_percentiles(image, mask, settings, tissue=tissue)


class References(ConfigModel):
    references: tuple[Reference, ...] = Field(min_length=1)

    def with_fitted_landmarks(self, settings: Settings, base_directory: Path, source: object) -> Settings:
        if settings.normalise is None or not settings.normalise.needs_landmarks:
            raise RadloomError(f"{source}: `references` go with `method: nyul`, in place of `landmarks`.")
        try:
            percentiles = [
                reference.compute_percentiles(settings, base_directory) for reference in self.references
            ]
        except RadloomError as error:
            raise RadloomError(f"{source}: normalise.references: {error}") from None
        return settings.with_landmarks(fit_landmarks(percentiles))


def split_references(document: dict[str, Any], source: object) -> tuple[dict[str, Any], References | None]:
    """Remove `normalise.references` from `document`, so that a saved model depends on no image file."""
    step = document.get("normalise")
    if not isinstance(step, dict) or "references" not in step:
        return document, None
    step = dict(step)
    return document | {"normalise": step}, References.parse({"references": step.pop("references")}, source)
