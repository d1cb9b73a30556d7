"""Methods text for preprocessing and feature extraction, by topic. A topic that does not apply is empty."""

from collections import Counter
from collections.abc import Callable, Mapping

from radloom.batch.protocol import RegionConfig
from radloom.batch.subregions import get_region_settings
from radloom.extraction.filtered_images import get_unitless_bins
from radloom.extraction.settings import Settings
from radloom.features.catalogue import FAMILIES, find_feature
from radloom.imaging.intensity.discretise import Discretise
from radloom.imaging.intensity.units import AS_STORED, is_convertible
from radloom.report.formatting import format_significant
from radloom.report.methods.text import cite, format_count, format_parameters, join_sentences, join_words
from radloom.study.results.metadata import StudyMetadata

_SUV = {
    "bw": "body weight",
    "lbm": "lean body mass (James)",
    "lbm-janma": "lean body mass (Janmahasatian)",
    "ibw": "ideal body weight",
    "bsa": "body surface area",
}
_UNITS = {
    "1e-3 mm2/s": "10⁻³ mm²/s",
    "1e-6 mm2/s": "10⁻⁶ mm²/s",
    "mm2/s": "mm²/s",
    "m2/s": "m²/s",
    "percent": "per cent",
    "fraction": "fractions of 1",
    "permille": "per mille",
    "HU": "Hounsfield units",
    "HU+1024": "Hounsfield units with an offset of about 1024",
    "windowed": "the grey levels of a display window",
    "SUV": "standardised uptake values",
    "Bq/ml": "Bq/ml or counts",
}
_NORMALISERS = {
    "zscore": "z-score normalised",
    "whitestripe": "normalised by WhiteStripe" + cite("whitestripe"),
    "hybrid": "normalised by hybrid WhiteStripe" + cite("whitestripe"),
    "nyul": "standardised by Nyúl’s histogram matching" + cite("nyul"),
    "sqrt": "square-root transformed",
}
_VOXELS = {
    "nonzero": "the non-zero voxels",
    "foreground": "the foreground",
    "above_mean": "the voxels above the image’s mean",
    "region": "the region",
    "image": "the whole image",
}
_INTERPOLATIONS = {"nearest": "nearest-neighbour", "linear": "linear", "cubic": "cubic spline"}
_IBSI_FILTERS = {
    "mean": "a mean filter",
    "log": "a Laplacian of Gaussian filter",
    "laws": "Laws’ kernels",
    "wavelet": "an undecimated wavelet transform",
    "gabor": "a Gabor filter",
    "simoncelli": "Simoncelli’s wavelet",
    "riesz": "a Riesz transform",
}
_FILTERS = _IBSI_FILTERS | {
    "recursive_log": "a recursive Laplacian of Gaussian filter",
    "gradient": "the gradient magnitude",
    "lbp_2d": "2D local binary patterns",
    "lbp_3d": "3D local binary patterns",
    "custom": "a custom filter",
}
_ZONES = "zones were linked at a Chebyshev distance of 1"
_AGGREGATIONS = {
    "2D_avg": "in 2D, averaged over slices and directions",
    "2D_comb": "in 2D, merged over directions and averaged over slices",
    "2_5D_avg": "in 2.5D, merged over slices and averaged over directions",
    "2_5D_comb": "in 2.5D, merged over slices and directions",
    "3D_avg": "in 3D, averaged over directions",
    "3D_comb": "in 3D, merged over directions",
}


def build_extraction_topics(metadata: StudyMetadata) -> dict[str, str]:
    channel_settings = metadata.settings
    extraction_settings = get_extraction_settings(metadata)
    acquisition = metadata.acquisition.pivot(index="channel", columns="key", values="value").to_dict("index")
    pet_settings = {
        name: item
        for name, item in channel_settings.items()
        if name in acquisition
        and "DICOM" in acquisition[name]["format"]
        and "PET" in acquisition[name]["modality"]
    }
    families = Counter(feature.family for name in metadata.features if (feature := find_feature(name)))
    has_texture = any(FAMILIES[item].kind in ("texture", "directional") for item in families)
    return {
        "suv": _describe_by_channel(pet_settings, _describe_suv, always_named=True),
        "bias": _describe_by_channel(channel_settings, _describe_bias_correction),
        "normalise": join_sentences(
            _describe_by_channel(channel_settings, _describe_unit, always_named=True),
            _describe_by_channel(
                channel_settings, lambda item: _describe_normalisation(item, metadata.learns_in_folds)
            ),
        ),
        "resample": _describe_by_channel(extraction_settings, _describe_resampling),
        "resegment": _describe_by_channel(extraction_settings, _describe_resegmentation),
        "discretise": _describe_by_channel(
            extraction_settings, lambda item: _describe_discretisation(item, "ivh" in families)
        ),
        "filters": _describe_by_channel(
            extraction_settings, lambda item: _describe_filters(item, metadata.features)
        ),
        "texture": _describe_by_channel(extraction_settings, lambda item: _describe_texture(item, families))
        if has_texture
        else "",
        "families": _describe_families(metadata, families),
    }


def get_extraction_settings(metadata: StudyMetadata) -> dict[str, Settings]:
    """Return the extraction settings by channel, or by region for a region that overrides them."""
    protocol = metadata.protocol
    channels = {*(protocol.measure or ()), *(name for item in protocol.fuse for name in item.channels)}
    settings_by_name: dict[str, Settings] = {}
    for regions in protocol.regions or [RegionConfig()]:
        if regions.settings is None:
            settings_by_name |= {name: item for name, item in metadata.settings.items() if name in channels}
        else:
            settings_by_name[f"the region {join_words(regions.get_names(protocol.classes))}"] = (
                get_region_settings(regions, Settings())
            )
    return settings_by_name


def _describe_by_channel(
    settings: Mapping[str, Settings], clause: Callable[[Settings], str], always_named: bool = False
) -> str:
    """Return one sentence per distinct `clause`, naming its channels if they differ or `always_named`."""
    channels_by_clause: dict[str, list[str]] = {}
    for name, channel_settings in settings.items():
        channels_by_clause.setdefault(clause(channel_settings), []).append(name)
    return join_sentences(
        *(
            f"For {join_words(channels)}, {text}."
            if any(channels) and (len(channels_by_clause) > 1 or always_named)
            else f"{text[0].upper()}{text[1:]}."
            for text, channels in channels_by_clause.items()
            if text
        )
    )


def _describe_suv(settings: Settings) -> str:
    if settings.suv == "none":
        return "values were not converted to standardised uptake values"
    return f"values were expressed as standardised uptake values (SUV) normalised to {_SUV[settings.suv]}"


def _describe_unit(settings: Settings) -> str:
    unit = settings.intensity_unit
    if unit is None or unit == AS_STORED:
        return ""
    conversion = ", and maps in another unit were converted" if is_convertible(unit) else ""
    return f"intensities were in {_UNITS[unit]}, as determined from each image’s header or values{conversion}"


def _describe_bias_correction(settings: Settings) -> str:
    if (bias := settings.bias) is None:
        return ""
    return (
        f"the bias field was corrected by N4{cite('n4')}, with a B-spline knot spacing of about "
        f"{bias.knots:g} mm and up to {bias.iterations} iterations per level"
    )


def _describe_normalisation(settings: Settings, in_folds: bool) -> str:
    if (step := settings.normalise) is None:
        return "intensities were not normalised"
    text = f"intensities were {_NORMALISERS[step.method]}"
    if step.method in ("whitestripe", "hybrid"):
        text += format_parameters(
            {"contrast": step.contrast, "stripe width": step.width, "paired image": step.partner}
        )
    if step.method != "sqrt":
        source = step.over or ("nonzero" if step.method == "zscore" else "foreground")
        voxels = f"the reference region {step.tissue}" if step.tissue else _VOXELS[source]
        text += f", with statistics from {voxels}"
        if step.exclude_region:
            text += " outside the lesion"
    if step.clip:
        text += f", clipped at {step.clip:g} SD"
    if step.scale != 1:
        text += f", and multiplied by {step.scale:g}"
    if step.method == "nyul" and in_folds:
        text += "; unless prespecified, the standard scale was estimated in each outer training set"
    return text


def _describe_resampling(settings: Settings) -> str:
    if (step := settings.resample) is None:
        return "features were extracted on the original voxel grid, without resampling"
    sizes = step.spacing if isinstance(step.spacing, tuple) else (step.spacing,) * (2 if step.in_plane else 3)
    size = " × ".join("unchanged" if spacing is None else f"{spacing:g}" for spacing in sizes)
    if step.round:
        rounding = "with intensities rounded to the nearest integer"
    elif step.grid == "corner":
        rounding = "with integer types truncated"
    else:
        rounding = "without intensity rounding"
    if step.grid == "corner" or step.mask_interpolation == "nearest":
        mask_method = "nearest-neighbour interpolation"
    else:
        mask_method = "linear interpolation with a partial volume threshold of 0.5"
    return (
        f"images were resampled to {size} mm{' in-plane' if step.in_plane else ''} by "
        f"{_INTERPOLATIONS[step.interpolation]} interpolation on a {step.grid}-aligned grid, {rounding}, and "
        f"masks by {mask_method}"
    )


def _describe_resegmentation(settings: Settings) -> str:
    step = settings.resegment
    suffix = " HU" if settings.intensity_unit == "HU" and settings.normalise is None else ""
    unit = {"intensity": suffix, "maximum": " times the maximum", "sigma": " SD from the mean"}[step.unit]
    sides = zip(("below", "above"), step.range, strict=True)
    rules = [f"{side} {format_significant(limit, 6)}{unit}" for side, limit in sides if limit is not None]
    rules += [f"more than {step.sigma:g} SD from the region’s mean"] if step.sigma else []
    masks = "intensity and morphological masks" if step.shape else "intensity mask"
    return f"re-segmentation excluded voxels {join_words(rules, 'or')} from the {masks}" if rules else ""


def _describe_bins(step: Discretise, start: str = "the region’s minimum") -> str:
    if step.bins:
        return f"a fixed bin number of {step.bins}"
    if step.pyradiomics:
        return f"a fixed bin size of {step.width:g}, with bin edges at its multiples"
    origin = start if step.origin is None else format_significant(step.origin, 6)
    return f"a fixed bin size of {step.width:g}, starting from {origin}"


def _describe_discretisation(settings: Settings, has_ivh: bool) -> str:
    bound = settings.resegment.fixed_range[0]
    start = "the region’s minimum" if bound is None else format_significant(bound, 6)
    ivh = "integer values" if isinstance(settings.ivh, str) else _describe_bins(settings.ivh, start)
    ivh_clause = (
        f" (for the intensity-volume histogram, {ivh})" if has_ivh and "ivh" in settings.families else ""
    )
    return f"intensities were discretised with {_describe_bins(settings.discretise, start)}{ivh_clause}"


def _describe_filters(settings: Settings, columns: list[str]) -> str:
    column_text = "\n".join(columns)
    used_filters = [
        image_filter
        for image_filter in settings.filters
        if any(f"{name}_" in column_text for name in image_filter.get_response_names())
    ]
    if not used_filters:
        return ""
    descriptions = []
    for image_filter in used_filters:
        description = _FILTERS.get(image_filter.kind, f"the {image_filter.kind.replace('_', ' ')} transform")
        if image_filter.kind in _IBSI_FILTERS and not settings.pyradiomics:
            description += cite("ibsi_filters")
        descriptions.append(
            description + format_parameters(image_filter.model_dump(exclude={"kind", "name"}))
        )
    verb = "were also extracted" if settings.unfiltered else "were extracted"
    clause = f"features {verb} after filtering with {join_words(descriptions)}"
    bins = get_unitless_bins(settings)
    if bins != settings.discretise and any(image_filter.discretise is None for image_filter in used_filters):
        clause += f", with {_describe_bins(bins)} for the response maps"
    return clause


def _describe_texture(settings: Settings, families: Counter[str]) -> str:
    pyradiomics = settings.pyradiomics
    step = settings.texture
    distances = join_words(pyradiomics.distances) if pyradiomics else step.distance
    weighting = (
        f"{pyradiomics.weighting} distance weighting"
        if pyradiomics and pyradiomics.weighting
        else "no distance weighting"
    )
    is_slicewise = any(aggregation.startswith("2") for aggregation in settings.aggregations)
    plane = f" in the {settings.plane} plane" if is_slicewise else ""
    details = {
        "cm": "co-occurrence matrices were symmetric",
        "szm": _ZONES,
        "dzm": "distances of zones to the border were Manhattan distances",
        "ngl": f"the coarseness parameter of dependence matrices was {step.coarseness:g}",
    }
    clauses = [text for family, text in details.items() if family in families]
    if "dzm" in families:
        clauses.append(_ZONES)
    suffix = f"; {join_words(clauses)}" if clauses else ""
    return (
        f"texture matrices were computed{plane} "
        f"{', and '.join(map(_AGGREGATIONS.__getitem__, settings.aggregations))}, "
        f"at a Chebyshev distance of {distances} with {weighting}{suffix}"
    )


def _describe_families(metadata: StudyMetadata, families: Counter[str]) -> str:
    count = format_count(len(metadata.features), "feature")
    if not metadata.settings:
        return f"The analysis included {count} from a precomputed feature table."
    names = [
        f"{families[key]:,} {item.name[0].lower()}{item.name[1:]}"
        for key, item in FAMILIES.items()
        if key in families
    ]
    non_ibsi_count = sum(not (feature and feature.code) for feature in map(find_feature, metadata.features))
    if any(item.pyradiomics for item in metadata.settings.values()):
        source = f"Where specified, they followed the conventions of PyRadiomics{cite('pyradiomics')}."
    else:
        subject = f"All but {non_ibsi_count:,} of them" if non_ibsi_count else "They"
        source = (
            f"{subject} followed the definitions of the Image Biomarker Standardisation Initiative "
            f"(IBSI){cite('ibsi')}."
        )
    breakdown = f", including {join_words(names)} features" if names else ""
    return f"In total, {count} entered the analysis{breakdown}. {source}"
