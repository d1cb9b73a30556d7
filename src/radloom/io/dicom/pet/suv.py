"""PET values to standardised uptake values. docs/dicom.md states the rules."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from radloom.core.errors import RadloomError, suggest_name
from radloom.io.dicom.mappings import get_mappings_by_unit
from radloom.io.dicom.pet.decay import DecayTiming, PetHeader
from radloom.io.dicom.tags import Tags

SuvKind = Literal["bw", "lbm", "lbm-janma", "ibw", "bsa", "none"]

_SUV_TYPES = {"bw": "BW", "lbm": "LBMJAMES128", "lbm-janma": "LBMJANMA", "ibw": "IBW", "bsa": "BSA"}
_ENHANCED_PET = "1.2.840.10008.5.1.4.1.1.130"
# UCUM codes in lower case, in the order of preference: an SUV needs the fewest other attributes.
_SUV_CODES = {
    "g/ml{suvbw}": "BW",
    "g/ml{suvlbm(james128)}": "LBMJAMES128",
    "g/ml{suvlbm(janma)}": "LBMJANMA",
    "g/ml{suvlbm}": "LBM",
    "g/ml{suvibw}": "IBW",
    "cm2/ml{suvbsa}": "BSA",
    "g/ml": "BW",
}
_BECQUERELS = {"bq/ml": 1, "kbq/ml": 1e3, "mbq/ml": 1e6}
_MAX_WEIGHT_KG = 650
_MIN_WEIGHT_G = 1000


def choose_pet_mapping(tags: Tags, kind: SuvKind) -> str | None:
    """The unit of the Real World Value Mapping to read PET through, or `None` for the rescale."""
    codes = {unit.lower(): unit for unit in get_mappings_by_unit(tags)}
    is_rescale_usable = tags.get_text("Units", "RescaleType") in ("BQML", "GML", "CM2ML")
    is_enhanced = tags.get_text("SOPClassUID") == _ENHANCED_PET
    if is_rescale_usable and tags.get_text("RescaleType") != "US" and (kind == "none" or not is_enhanced):
        return None
    requested = [code for code, suv_type in _SUV_CODES.items() if suv_type == _SUV_TYPES.get(kind)]
    preference = [*_BECQUERELS, *codes] if kind == "none" else [*requested, *_SUV_CODES, *_BECQUERELS]
    return next((codes[code] for code in preference if code in codes), None)


def compute_suv_factors(frames: list[Tags], kind: SuvKind, source: str, mapped_unit: str | None) -> NDArray:
    """For each frame, the factor to SUV from its values in `mapped_unit`, or from its rescaled values."""
    if kind not in _SUV_TYPES:
        raise RadloomError(f"There is no SUV called {kind!r}. {suggest_name(kind, get_args(SuvKind))}")
    return Pet(frames, source).compute_factors(_SUV_TYPES[kind], (mapped_unit or "").lower())


@dataclass(frozen=True)
class Pet(PetHeader):
    @cached_property
    def timing(self) -> DecayTiming:
        return DecayTiming(self.frames, self.source)

    def compute_factors(self, target_type: str, unit_code: str) -> NDArray:
        tags = self.tags
        ones = np.ones(len(self.frames))
        if (
            "ATTN" not in (tags.get_text("CorrectedImage") or "ATTN")
            or tags.get_text("AttenuationCorrected") == "NO"
        ):
            raise self.build_error("it is not corrected for attenuation", "Give the corrected series")
        if unit_code in _SUV_CODES:
            return ones * self._get_conversion_factor(_SUV_CODES[unit_code], target_type)
        if unit_code:
            return (
                _BECQUERELS[unit_code] * self._compute_body_size(target_type) / self._compute_decayed_doses()
            )
        units = tags.get_text("Units", "RescaleType")
        if any(frame.get_text("Units", "RescaleType") != units for frame in self.frames):
            raise self.build_error("its slices differ in their Units")
        if units == "BQML":
            return self._compute_body_size(target_type) / self._compute_decayed_doses()
        if units in ("GML", "CM2ML"):
            stored_type = "BSA" if units == "CM2ML" else tags.get_text("SUVType") or "BW"
            return ones * self._get_conversion_factor(stored_type, target_type)
        if units != "CNTS":
            raise self.build_error(f"its Units are {units or 'not given'}")
        return self._convert_counts(target_type)

    def _convert_counts(self, suv_type: str) -> NDArray:
        to_suv = self._get_philips_factors("PhilipsSUVFactor")
        if to_activity := self._get_philips_factors("PhilipsActivityFactor"):
            try:
                return (
                    np.array(to_activity) * self._compute_body_size(suv_type) / self._compute_decayed_doses()
                )
            except RadloomError:
                if not to_suv:
                    raise
        if not to_suv:
            raise self.build_error("it holds counts, with no factor to activity")
        return np.array(to_suv) * self._get_conversion_factor("BW", suv_type)

    def _get_philips_factors(self, keyword: str) -> list[float] | None:
        factors = [tags.get_number(keyword) or 0 for tags in self.frames]
        return factors if min(factors) > 0 else None

    def _get_conversion_factor(self, stored_type: str, target_type: str) -> float:
        return (
            1
            if stored_type == target_type
            else self._compute_body_size(target_type) / self._compute_body_size(stored_type)
        )

    def _compute_body_size(self, suv_type: str) -> float:
        """The SUV's normalisation factor: a mass in g, or the body surface area in cm²."""
        weight = self._get_weight_kg()
        if suv_type == "BW":
            return 1000 * weight
        height = self.get_positive("PatientSize")
        height *= 100 if height < 3 else 1  # It should be in metres, but is often typed in cm.
        if suv_type == "BSA":
            return 71.84 * height**0.725 * weight**0.425
        squared_ratio = (weight / height) ** 2
        bmi = weight / (height / 100) ** 2
        male_and_female = {
            "LBM": (1.10 * weight - 120 * squared_ratio, 1.07 * weight - 148 * squared_ratio),
            "LBMJAMES128": (1.10 * weight - 128 * squared_ratio, 1.07 * weight - 148 * squared_ratio),
            "LBMJANMA": (9270 * weight / (6680 + 216 * bmi), 9270 * weight / (8780 + 244 * bmi)),
            "IBW": (48 + 1.06 * (height - 152), 45.5 + 0.91 * (height - 152)),
        }
        if suv_type not in male_and_female:
            raise self.build_error(f"its SUVType, {suv_type}, is unknown")
        male, female = male_and_female[suv_type]
        mass = {"M": male, "F": female, "O": (male + female) / 2}.get(self.tags.get_text("PatientSex"))
        if mass is None:
            raise self.build_error("it has no PatientSex")
        if mass <= 0:
            raise self.build_error(f"{suv_type} is not defined for {weight:g} kg and {height:g} cm")
        return 1000 * mass

    def _get_weight_kg(self) -> float:
        weight = self.get_positive("PatientWeight")
        weight_kg = weight / 1000 if weight >= _MIN_WEIGHT_G else weight
        if weight_kg > _MAX_WEIGHT_KG:
            raise self.build_error(f"its PatientWeight, {weight:g}, cannot be in kg or in g")
        if weight_kg != weight:
            self.warn(f"its PatientWeight of {weight:g} was taken to be in g")
        return weight_kg

    def get_injected_dose(self) -> float:
        """The dose in Bq."""
        dose = self.get_positive("RadionuclideTotalDose")
        weight = self._get_weight_kg()
        # A person's dose of under 30 may as well be in mCi.
        if dose < 10_000 and (dose > 30 or weight < 10):
            self.warn(f"its dose of {dose:g} was taken to be in MBq")
            return dose * 1e6
        if dose / weight < 20_000:
            raise self.build_error(f"the unit of its RadionuclideTotalDose, {dose:g}, is in doubt")
        return dose

    def _compute_decayed_doses(self) -> NDArray:
        """The dose, decayed to the time that each frame's values stand for."""
        return self.get_injected_dose() * self.timing.compute_decay_factors()
