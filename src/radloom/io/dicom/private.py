"""The vendors' private attributes that Radloom reads, and how they are recognised."""

import re
from functools import lru_cache
from typing import NamedTuple

_MANUFACTURERS = {
    "SIEMENS": "SIEMENS",
    "PHILIPS": "PHILIPS",
    "GE": r"(?<![A-Z])GE(MS|HC|MEDICAL|HEALTHCARE)?(?![A-Z])|GENERAL ELECTRIC",
    "CANON": "CANON|TOSHIBA",
    "HITACHI": "HITACHI|FUJIFILM",
    "UIH": r"(?<![A-Z])UIH(?![A-Z])|UNITED IMAGING",
}
DEFAULT_BLOCK = 0x10


class PrivateAttribute(NamedTuple):
    vendor: str
    creator: str
    """In upper case."""
    group: int
    offset: int
    """The element number within the block that `creator` reserves."""
    keyword: str
    value_representation: str


_ATTRIBUTES = [
    PrivateAttribute("GE", "GEMS_PETD_01", 0x0009, 0x0D, "GEScanDateTime", "DT"),
    PrivateAttribute("GE", "GEMS_ACQU_01", 0x0019, 0xBB, "GEGradientX", "DS"),
    PrivateAttribute("GE", "GEMS_ACQU_01", 0x0019, 0xBC, "GEGradientY", "DS"),
    PrivateAttribute("GE", "GEMS_ACQU_01", 0x0019, 0xBD, "GEGradientZ", "DS"),
    PrivateAttribute("GE", "GEMS_PARM_01", 0x0043, 0x2F, "GEComplexComponent", "SS"),
    PrivateAttribute("GE", "GEMS_PARM_01", 0x0043, 0x30, "GEDiffusionImageType", "SS"),
    PrivateAttribute("GE", "GEMS_PARM_01", 0x0043, 0x39, "GEBValue", "IS"),
    PrivateAttribute("HITACHI", "MMCPRIVATE", 0x0029, 0x30, "HitachiBValue", "FD"),
    PrivateAttribute("PHILIPS", "PHILIPS IMAGING DD 001", 0x2001, 0x03, "PhilipsBValue", "FL"),
    PrivateAttribute("PHILIPS", "PHILIPS IMAGING DD 001", 0x2001, 0x04, "PhilipsDiffusionDirection", "CS"),
    PrivateAttribute("PHILIPS", "PHILIPS MR IMAGING DD 001", 0x2005, 0x0E, "PhilipsScaleSlope", "FL"),
    PrivateAttribute("PHILIPS", "PHILIPS MR IMAGING DD 005", 0x2005, 0x0F, "PhilipsFrameSequence", "SQ"),
    PrivateAttribute("PHILIPS", "PHILIPS PET PRIVATE GROUP", 0x7053, 0x00, "PhilipsSUVFactor", "DS"),
    PrivateAttribute("PHILIPS", "PHILIPS PET PRIVATE GROUP", 0x7053, 0x09, "PhilipsActivityFactor", "DS"),
    PrivateAttribute("SIEMENS", "SIEMENS MR HEADER", 0x0019, 0x0C, "SiemensBValue", "IS"),
    PrivateAttribute("SIEMENS", "SIEMENS MR HEADER", 0x0019, 0x0E, "SiemensGradient", "FD"),
    PrivateAttribute("SIEMENS", "SIEMENS MED PT", 0x0071, 0x22, "SiemensDecayDateTime", "DT"),
    PrivateAttribute("UIH", "IMAGE PRIVATE HEADER", 0x0065, 0x09, "UIHBValue", "FD"),
    PrivateAttribute("UIH", "IMAGE PRIVATE HEADER", 0x0065, 0x37, "UIHGradient", "FD"),
]
BLOCK_MASK = 0xFFFF00FF
PRIVATE_ATTRIBUTES = {(attribute.group << 16) | attribute.offset: attribute for attribute in _ATTRIBUTES}
"""By `tag & BLOCK_MASK`, since a creator may reserve any block of its group."""


@lru_cache(maxsize=256)
def identify_vendor(manufacturer: str) -> str:
    """The vendor that a Manufacturer attribute names anywhere in its text, or ""."""
    matches = (name for name, pattern in _MANUFACTURERS.items() if re.search(pattern, manufacturer.upper()))
    return next(matches, "")
