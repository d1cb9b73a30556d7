"""Whether a column's name alone shows a feature or a diagnostic."""

import re

from radloom.features.catalogue import find_feature
from radloom.features.other_extractors import find_signature

DIAGNOSTIC = re.compile(r"(^|_)(diagnostics|general_info)_")
# FAE keeps PyRadiomics' names, and puts the sequence in front.
_PYRADIOMICS = re.compile(r"(^|_)(shape|shape2D|firstorder|glcm|glrlm|glszm|gldm|ngtdm|gldzm|ngldm)_[A-Z0-9]")
_TISSUE_FRACTION = re.compile(r"tissue__(.*__)?share_")


def is_native_feature(name: str) -> bool:
    """Whether the name follows Radloom's convention or that of PyRadiomics."""
    return not DIAGNOSTIC.search(name) and bool(
        _PYRADIOMICS.search(name) or _TISSUE_FRACTION.match(name) or find_feature(name)
    )


def is_feature_name(name: str) -> bool:
    """Whether the name alone shows a feature, of Radloom or of another extractor."""
    return is_native_feature(name) or (not DIAGNOSTIC.search(name) and find_signature(name) is not None)
