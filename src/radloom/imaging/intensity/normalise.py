"""Putting intensities of arbitrary unit on a common scale."""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, model_validator

from radloom.core.errors import RadloomError, format_list
from radloom.core.geometry import Box
from radloom.core.volumes import Image, Mask
from radloom.imaging.grid_mapping import map_mask_to_image, resample_to_grid
from radloom.imaging.intensity.histogram_landmarks import (
    PERCENTILES,
    Contrast,
    find_foreground,
    find_white_stripe,
    to_landmarks,
)
from radloom.io.yaml_files import ConfigModel

_SELECTION_KEYS = ("over", "tissue", "exclude_region")
_METHOD_KEYS = {
    "zscore": (*_SELECTION_KEYS, "clip"),
    "whitestripe": (*_SELECTION_KEYS, "clip", "contrast", "width"),
    "hybrid": (*_SELECTION_KEYS, "clip", "contrast", "width", "partner"),
    "nyul": (*_SELECTION_KEYS, "landmarks"),
    "sqrt": (),
}
_DEFAULT_SELECTION = {
    "zscore": "nonzero",
    "whitestripe": "foreground",
    "hybrid": "foreground",
    "nyul": "foreground",
}
_MIN_STRIPE_VOXELS = 30


class Normalise(ConfigModel):
    """A `method` whose statistics come from the voxels `over`, or from the region called `tissue`.

    The result is clipped, then scaled. docs/preparing.md describes each method and its keys.
    """

    method: Literal["zscore", "whitestripe", "hybrid", "nyul", "sqrt"] = "zscore"
    over: Literal["nonzero", "foreground", "above_mean", "region", "image"] | None = None
    tissue: str | None = Field(None, coerce_numbers_to_str=True)
    exclude_region: bool = False
    contrast: Contrast | None = None
    width: float = Field(0.05, gt=0, le=0.5)
    partner: str | None = None
    landmarks: tuple[float, ...] | None = None
    clip: PositiveFloat | None = None
    scale: PositiveFloat = 1.0

    @model_validator(mode="before")
    @classmethod
    def _set_default_selection(cls, raw_value: Any) -> Any:
        if isinstance(raw_value, dict) and raw_value.get("over") is None and raw_value.get("tissue") is None:
            return raw_value | {"over": _DEFAULT_SELECTION.get(str(raw_value.get("method", "zscore")))}
        return raw_value

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if unused_keys := self.model_dump(exclude_defaults=True).keys() - {
            "method",
            "scale",
            *_METHOD_KEYS[self.method],
        }:
            raise ValueError(
                f"the method {self.method} has no use for {format_list(sorted(unused_keys))}. Leave it out."
            )
        if self.over is not None and self.tissue is not None:
            raise ValueError("`over` and `tissue` both choose the voxels. Give one of them.")
        if self.over == "region" and self.exclude_region:
            raise ValueError("`exclude_region` leaves nothing of `over: region`. Give one of them.")
        if "contrast" in _METHOD_KEYS[self.method] and self.contrast is None:
            raise ValueError("WhiteStripe needs this image's `contrast`: t1, or t2 (also for FLAIR).")
        if (landmarks := self.landmarks) is not None and (
            len(landmarks) != len(PERCENTILES)
            or list(landmarks) != sorted(landmarks)
            or landmarks[0] == landmarks[-1]
        ):
            raise ValueError(f"`landmarks` must be {len(PERCENTILES)} rising numbers, for {PERCENTILES}.")
        return self

    @property
    def needs_landmarks(self) -> bool:
        """Whether this is Nyúl's method, still to be learned from a cohort."""
        return self.method == "nyul" and self.landmarks is None

    def apply(
        self,
        image: Image,
        inside: NDArray[np.bool_],
        box: Box,
        tissue: Mask | None = None,
        partner: Image | None = None,
    ) -> Image:
        """`inside` fills `box` with the region. `tissue` and `partner` are what those keys name."""
        if self.method == "sqrt":
            array = np.sqrt(np.maximum(image.array, 0), dtype=float)
        elif self.method == "nyul":
            if self.landmarks is None:
                raise RadloomError(
                    f"Nyúl's method has no standard scale for {image.source}. Under `normalise`, give "
                    "`references` (image files) or `landmarks`; or run a study, which learns them."
                )
            array = to_landmarks(
                image.array, self.compute_percentiles(image, inside, box, tissue), self.landmarks
            )
        else:
            selected = self._select_voxels(image, inside, box, tissue)
            if self.method != "zscore":
                selected = self._select_stripe(image, selected, partner)
            values = _get_nonconstant_values(image, selected)
            array = (image.array - values.mean()) * (1 / values.std(ddof=1))
        if self.clip is not None:
            array.clip(-self.clip, self.clip, out=array)
        return replace(image, array=array * self.scale, unit=None)

    def compute_percentiles(
        self, image: Image, inside: NDArray[np.bool_], box: Box, tissue: Mask | None = None
    ) -> NDArray[np.float64]:
        """The image's own values at Nyúl's landmarks."""
        percentiles = np.percentile(
            _get_nonconstant_values(image, self._select_voxels(image, inside, box, tissue)), PERCENTILES
        )
        if percentiles[0] == percentiles[-1]:
            raise _build_constant_image_error(image)
        return percentiles

    def _select_voxels(
        self, image: Image, inside: NDArray[np.bool_], box: Box, tissue: Mask | None
    ) -> NDArray:
        array = image.array
        selected = np.isfinite(image.array)
        if tissue is not None or self.over == "region":
            selection, selection_box = (
                (inside, box) if tissue is None else map_mask_to_image(tissue.upright(), image)
            )
            is_finite = selected
            selected = np.zeros_like(selected)
            selected[selection_box] = selection & is_finite[selection_box]
        elif self.tissue is not None:
            raise RadloomError(
                f"{image.source} is to be normalised over the tissue {self.tissue!r}, whose mask is not "
                "available. Run a study, or pass the mask to radloom.prepare_intensities."
            )
        elif self.over == "nonzero":
            selected &= array != 0
        elif self.over == "foreground":
            selected = find_foreground(array)
        elif self.over == "above_mean":
            selected &= array > _get_nonconstant_values(image, selected).mean()
        if self.exclude_region:
            selected[box] &= ~inside
        return selected

    def _select_stripe(self, image: Image, selected: NDArray, partner: Image | None) -> NDArray[np.bool_]:
        assert self.contrast is not None
        stripe = _find_stripe_voxels(image, selected, self.contrast, self.width)
        if self.method == "hybrid":
            if partner is None:
                raise RadloomError(
                    f"Hybrid WhiteStripe needs a second image beside {image.source}. Run a study that names "
                    "its channel as `partner`, or pass it to radloom.prepare_intensities."
                )
            aligned_partner = resample_to_grid(partner, image)
            if np.isnan(aligned_partner.array).all():
                raise RadloomError(
                    f"{partner.source} does not overlap {image.source}. Register the two first."
                )
            contrast: Contrast = "t2" if self.contrast == "t1" else "t1"
            stripe &= _find_stripe_voxels(
                aligned_partner, selected & np.isfinite(aligned_partner.array), contrast, self.width
            )
        if (count := stripe.sum()) < _MIN_STRIPE_VOXELS:
            raise RadloomError(
                f"The white stripe of {image.source} has {count} voxels, but needs {_MIN_STRIPE_VOXELS}. "
                "Raise `width`, and for the hybrid form check that the two images are aligned."
            )
        return stripe


def _find_stripe_voxels(
    image: Image, selected: NDArray, contrast: Contrast, width: float
) -> NDArray[np.bool_]:
    low, high = find_white_stripe(_get_nonconstant_values(image, selected), contrast, width)
    return selected & (image.array > np.float64(low)) & (image.array < np.float64(high))


def _get_nonconstant_values(image: Image, selected: NDArray) -> NDArray[np.float64]:
    values = image.array[selected].astype(float)
    if values.size < 2 or values.min() == values.max():
        raise _build_constant_image_error(image)
    return values


def _build_constant_image_error(image: Image) -> RadloomError:
    return RadloomError(f"{image.source} is flat where it is to be normalised. Check the image.")
