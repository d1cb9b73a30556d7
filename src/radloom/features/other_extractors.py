"""How other feature extractors name their features, their settings and their volume."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from radloom.features.catalogue import IBSI_FAMILIES, load_catalogue

# A merged table puts a channel or a time point in front of each name.
_START = r"(?:^|(?<=[_. -]))"
_IBSI_FEATURES = [
    feature for feature in load_catalogue().values() if feature.family in IBSI_FAMILIES and feature.code
]
_IBSI_TAGS = "|".join(feature.tag for feature in _IBSI_FEATURES)
# Codes such as `1128` and `P001` also end other names, and ids.
_IBSI_CODES = "|".join(feature.code for feature in _IBSI_FEATURES if not re.fullmatch(r"P?\d+", feature.code))
_PYRADIOMICS_FILTERS = (
    r"original|wavelet[^_]*|log[-.]sigma[^_]*|square(root)?|logarithm|exponential|gradient|lbp[-.][^_]*"
)
_LIFEX_7_FAMILIES = r"MORPHOLOGICAL|(?:LOCAL[-_.]?)?INTENSITY[-_.]?(?:BASED|HISTOGRAM)(?:[-_.]?RIM)?"

TEXTURE_MATRIX = re.compile(r"(?i)gl(c|rl|sz|dz|d|zl)m|ngtdm|ngldm|(?<![a-z])gtdm")


@dataclass(frozen=True)
class Naming:
    """The column names of one extractor, or of several that share a convention."""

    signature: re.Pattern[str]
    """Matches names that are features in any table. The match starts after any channel and filter."""
    companions: re.Pattern[str] | None = None
    """Matches names that are features only in a table where `signature` matches some column."""


NAMINGS = {
    "IBSI tags: MIRP, Z-Rad, SERA, PySERA and CERR": Naming(
        re.compile(rf"(?i)(?:^|(?<=_))(?:{_IBSI_TAGS})(?=_|$)"),
        re.compile(
            r"(?i)(^|_)((morph|ivh|rlm|szm|dzm|ngt|ngl)_|loc_peak|moment_[a-z]\d|(cm|ih)_.*_([23]d|2_5d|fb[ns])"
            r"|(stat|ih)_(mean|var|skew|kurt|med|min|max|mode|p\d|s[td]|entropy|total|ma+d|rob|coef|unif))"
        ),
    ),
    "PyRadiomics, its look-alikes and CERR": Naming(
        re.compile(
            r"(?:^|(?<=_))(?:(?:shape|shape2D|firstorder|glcm|glrlm|glszm|gldm|ngtdm|gldzm|ngldm)_[A-Z0-9]"
            r"|first[oO]rderS?_)"
            r"|(?i:(?<=original_)(?:shape|firstorder|gl[a-z]+m|ng[a-z]+m|gtdm)_)"
        ),
        re.compile(
            rf"(?i)(^|_)(({_PYRADIOMICS_FILTERS})_(shape|first|ivh|hist|intens|loc|morph|stat|frac|lbp)[^_]*"
            r"|(shape(?=_(vol|mesh|voxel|surf|spher|compact|elong|flat|max|maj|min|least)))"
            r"|(shape|peakValley|ivhFeatures|harFeat\w*?|[a-z]+Feat(ures)?[23]d\w*?)(?-i:S))_"
        ),
    ),
    "IBSI codes: LIFEx 7 and Pictologics": Naming(
        re.compile(
            rf"{_START}(?:{_LIFEX_7_FAMILIES})_|[^\W_][^_]*IBSI\W?(?:\w{{4}}|No)|_(?:{_IBSI_CODES})(?:_[\d.]+)?$"
        ),
        re.compile(
            r"[a-z]{3}_(?:(?=\d*[A-Z])[A-Z\d]{4}(?<!_[A-Z]{4})|1128|NPT7|SWZ1|ZH1A|IQYR|BRI8)(_[\d.]+)?$"
        ),
    ),
    "LIFEx 6": Naming(
        re.compile(rf"{_START}(?:CONVENTIONAL|DISCRETIZED|GLZLM)_"),
        re.compile(rf"{_START}(HISTO|SHAPE)_"),
    ),
    "CaPTk": Naming(
        re.compile(r"(?<=_)(?:(?:Morphologic|Volumetric)_[A-Z]|[A-Za-z]+_(?:Radius-[\d.]+_)?Bins-\d+_)"),
        re.compile(r"_(Intensity|Histogram|LBP|Gabor\w*|Laws|Edge\w*|Fractal\w*|PowerSpectrum|Collage)_"),
    ),
    "MITK": Naming(
        re.compile(
            r"(?:Volumetric Features|Morphological Density|Curvature Feature|First ?Order|Intensity Volume "
            r"Histogram|Local Intensity|Co-occur\w+|Run Length|Grey Level|Grey Tone)[^:]*::"
        )
    ),
    "MaZda": Naming(
        re.compile(
            r"S[(.]-?\d[-\d,.]*[).] ?[A-Z][a-z]|AngScMom|InvDfMom|RLNonUni(?![a-z])|GLevNonU|LngREmph"
            r"|ShrtREmp|WavEn[LH]{2}|GrNonZeros"
        ),
        re.compile(
            rf"{_START}(_?Area|Mean|Variance|Skewness|Kurtosis|Perc\.\d\d.?|Teta\d|Sigma|Geo[A-Z]\w{{0,3}}"
            r"|Gr(Mean|Variance|Skewness|Kurtosis)|(Horzl|Vertl|45dgr|135dr|Z)_Fraction)( ?3D)?$"
        ),
    ),
    "IBEX": Naming(
        re.compile(
            r"GrayLevel(?:Cooccurence|RunLength)Matrix|NeighborIntensityDifference|IntensityDirect"
            r"|GradientOrientHistogram|IntensityHistogramGaussFit"
        ),
        re.compile(rf"{_START}(F\d+)?(Shape|IntensityHistogram)"),
    ),
    "RaCaT": Naming(
        re.compile(r"(?i)(?:gl[a-z]+m|ng[a-z]+m)Features?[23]D"),
        re.compile(rf"(?i){_START}(Morphology|Local.intensity|Statistics|intensity.(volume|histogram))[_.]"),
    ),
}

# Settings, acquisition parameters and diagnostics. They tell sites and scanners apart, not lesions.
METADATA = re.compile(
    "|".join(
        (
            # MIRP
            r"(^|_)image_(file_name|directory|study_|series_|modality|pet_suv_type|mask_|settings_id"
            r"|voxel_size|noise_|rotation_angle|translation_)|^(img_data_|id_cohort$)",
            # LIFEx
            rf"{_START}((INFO|PARAMS|CHECK)_|TimePosition|zLocation|FEATURE.?RESULTS)",
            # Z-Rad
            r"(^|_)(mask_id|bounding_box_min|no_voxels|no_bins)$",
            # IBSI's diagnostic features, in SERA, PySERA, MIRP and CERR
            r"_(init|interp|reseg)_(img|roi)$|(^|_)diag_(n_voxel|m[a-z]+_int)|numVoxelsOrig|InterpReseg",
            # MITK
            r"^(SoftwareVersion|SliceNumber|EndOfMeasurement)$|Diagnostic::"
            r"|::(Voxel (Volume|Space)|Image Dimension|Number of Bins)$",
            # Any table
            r"(?i:(^|[_ .])(slice.?thickness|(pixel|voxel).?(spacing|size)(.?[xyz])?"
            r"|bin.?(width|size|count)|kvp)([_ ]?\(?mm\)?)?$)",
        )
    )
)

# From the most to the least exact, after Radloom's and PyRadiomics' own.
VOLUME_NAMES = (
    r"(.*_)?morph_volume(_mesh)?",
    r"(?i).*(volume_RNU0|MORPHOLOGICAL_Volume.*RNU0.*|Volumetric Features::.*Volume \(mesh based\))",
    r"(.*_)?morph_(vol_approx|volume_count)",
    r"(?i).*(_YEKZ|MORPHOLOGICAL_(Approximate)?Volume(\W.*)?|Volumetric Features::.*Volume \(voxel based\))",
    r"(?i).*(Volumetric|shapeS?|Morphology)[_. -]?Volume(\W+(ml|cc|mm3|cm3)\W*)?",
    r"(?i).*SHAPE_Volume\W+vx\W*",
)


def find_signature(name: str) -> re.Match[str] | None:
    """Return the first match in `name` of an extractor's signature. Metadata columns have none."""
    matches = (naming.signature.search(name) for naming in NAMINGS.values())
    match = next(filter(None, matches), None)
    return None if match is None or METADATA.search(name) else match


def find_companions(features: Collection[str], candidates: Collection[str]) -> set[str]:
    """Return those of `candidates` that are features too, given that the table has these `features`."""
    if not features or not candidates:
        return set()
    patterns = [TEXTURE_MATRIX]
    for naming in NAMINGS.values():
        if naming.companions and any(map(naming.signature.search, features)):
            patterns.append(naming.companions)
    return {
        name
        for name in candidates
        if any(pattern.search(name) for pattern in patterns) and not METADATA.search(name)
    }
