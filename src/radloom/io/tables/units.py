"""Units of measurement, as they are written in a table's cells and under its header."""

import re

_SYMBOLS = (
    r"[mcµμun]?m(?:\^?[23²³])?|[mdµμu]?l|cc|ccm|[kmµμn]?g|lbs?|[cm]?gy|m?sv|hu|[kmg]?bq|m?ci|m?mol|i?u|"
    r"mmhg|bpm|kvp?|mas|kpa|ppm|px|pixels?|voxels?|m?s|sec|min|h|hrs?|hours?|days?|d|weeks?|wks?|"
    r"months?|mos?|mths?|years?|yrs?|y|jahre?|monate?|tage?|ans|mois|jours|años|anni|meses|días"
)
UNIT = rf"(?:[%‰]|°[CF]?|(?i:(?:{_SYMBOLS})(?:/[a-zµμ]{{1,4}}\^?[23²³]?){{0,2}}))"
"""A closed list, since `2b` is a stage and `3T` a scanner."""

UNIT_SUFFIX = rf"(?:[ \xa0\u202f]{UNIT}|(?![A-XZa-xz](?![\w/])|[A-Z]{{1,3}}(?![\w/])(?<!HU)(?<!\dY)){UNIT})"
"""A unit after a number. Without a space, `3D`, `12L` and `4CM` are codes, but DICOM's `065Y` is an age."""

_UNIT_LABEL = re.compile(
    rf"(?:in )?{UNIT}|[(\[][^()\[\]]*[)\]]|[x×]?10\^?[-⁻]?[\d⁰¹²³⁴⁵⁶⁷⁸⁹]+ ?/?{UNIT}|(?:1|cells)?/{UNIT}"
    r"|a\.? ?u\.?|suv\w*|units?|unitless|dimensionless|ratio|percent|points|score|count|number|numeric"
    r"|integer|float|binary|0 ?/ ?1|1 ?/ ?0|yes ?/ ?no|\d ?= ?\w.*\d ?= ?\w.*",
    re.IGNORECASE,
)
_SYNONYMS = {
    "years": ("y", "yr", "yrs", "year"),
    "months": ("mo", "mos", "mth", "mths", "month"),
    "weeks": ("wk", "wks", "week"),
    "days": ("d", "day"),
    "hours": ("h", "hr", "hrs", "hour"),
    "ml": ("cc", "ccm", "cm3"),
    "lb": ("lbs",),
    "jahre": ("jahr",),
    "monate": ("monat",),
    "tage": ("tag",),
}
_CANONICAL_UNITS = {synonym: unit for unit, synonyms in _SYNONYMS.items() for synonym in synonyms}


def is_unit_label(cell: str) -> bool:
    """Whether `cell` describes a column's values, as `mm`, `[kg]` and `0 = no, 1 = yes` do."""
    return bool(_UNIT_LABEL.fullmatch(cell))


def normalise_unit(unit: str) -> str:
    """One spelling for `1 year`, `2 yrs` and `065Y`."""
    folded = unit.strip().casefold().replace("^", "")
    return _CANONICAL_UNITS.get(folded, folded)
