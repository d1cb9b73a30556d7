"""Finding a table's features from the names of its columns, taken together."""

import re
from collections.abc import Collection

import pandas as pd

from radloom.features.other_extractors import TEXTURE_MATRIX, find_companions
from radloom.tabular.follow_up import could_be_follow_up, split_words

# Other tools name features freely, but nearly always after a matrix, a kind of measure or a sequence.
_IMAGING = re.compile(
    TEXTURE_MATRIX.pattern + r"|texture|histo(gram|_)|intensity|wavelet|gabor|morpholog|spatial"
    r"|volum|surface|sphericity|compactness|eccentricity|solidity|diameter|elongation|flatness"
    r"|(?<![a-z\d])(t1|t1c|t1ce|t1gd|t2|t2e|flair|adc|dwi|dce|suv[a-z]*|core|edema|tgm|vent|lbp)(?![a-z\d])"
)
_MEASURES = {
    *("mean", "median", "mode", "min", "minimum", "max", "maximum", "range", "sd", "std", "stdev", "var"),
    *("variance", "skew", "skewness", "kurt", "kurtosis", "percentile", "iqr", "mad", "rms", "peak"),
    *("entropy", "energy", "uniformity", "contrast", "correlation", "homogeneity", "dissimilarity", "asm"),
    *("coarseness", "busyness", "complexity", "emphasis", "haralick", "laws", "fractal", "lacunarity"),
    *("area", "perimeter", "radius", "axis", "vol", "circularity", "roundness", "convexity", "concavity"),
    *(
        "concave",
        "asphericity",
        "smoothness",
        "symmetry",
        "spiculation",
        "lobulation",
        "shape",
        "attenuation",
    ),
    *("hu", "mtv", "tlg", "ktrans", "kep", "cbv", "cbf", "mtt", "feature", "feat", "radiomics", "embedding"),
    *("sul", "fa", "ve", "vp", "washin", "washout", "enhancement", "radscore", "strength"),
    *("sre", "lre", "gln", "glnu", "rln", "rlnu", "lgre", "hgre", "srlge", "srhge", "lrlge", "lrhge"),
    *("sze", "lze", "zlnu", "zsn", "zp", "lgze", "hgze", "szlge", "szhge", "lzlge", "lzhge", "idm", "imc"),
}
_MIN_IMAGING_COUNT = 11
_LARGE_FAMILY_SIZE = 10


def is_measurement(name: str) -> bool:
    """Whether the name has a word of image analysis, such as `glcm`, `flair`, `skewness` or `area`."""
    return bool(_IMAGING.search(name)) or not _MEASURES.isdisjoint(split_words(name))


def find_named_features(names: Collection[str], recognised: Collection[str]) -> set[str]:
    """Return the `names` that follow an extractor's naming, or else imaging words if most names have one.

    `recognised` holds the table's columns that `is_feature_name` accepts. The result may be empty.
    """
    if recognised:
        unrecognised = [name for name in names if name not in recognised]
        return set(names).difference(unrecognised) | find_companions(recognised, unrecognised)
    imaging = {name for name in names if _IMAGING.search(name)}
    if len(imaging) < _MIN_IMAGING_COUNT or 2 * len(imaging) <= len(names):
        return set()
    return imaging | {name for name in names if name.lower() in _MEASURES}


def find_feature_families(numbers: pd.DataFrame) -> set[str]:
    """Return the uniformly named columns, such as `f0` to `f99`, and those named like measurements.

    The result is empty unless there is such a family, and these are at least half of the columns.
    """
    names_by_key: dict[str, list[str]] = {}
    for name in numbers.columns:
        names_by_key.setdefault(_get_family_key(name), []).append(name)
    families = [names for names in names_by_key.values() if len(names) > 1]
    members: set[str] = set()
    for names in families:
        is_main_family = len(families) == 1 and 2 * len(names) > numbers.shape[1]
        # A few numbered visits or blood tests are a family too, so a small one is judged by its values.
        varying = (numbers[name].to_numpy() for name in names if numbers[name].nunique() > 1)
        if is_main_family or len(names) >= _LARGE_FAMILY_SIZE or not all(map(could_be_follow_up, varying)):
            members.update(names)
    features = members.union(filter(is_measurement, numbers.columns))
    return features if members and 2 * len(features) >= numbers.shape[1] else set()


def _get_family_key(name: str) -> str:
    """Return `f#` for `f12`, and `rad_*` for `rad_alpha`."""
    if re.search(r"\d", name):
        return re.sub(r"\d+", "#", name)
    return re.sub(r"(?<=[_. -]).+", "*", name, count=1)
