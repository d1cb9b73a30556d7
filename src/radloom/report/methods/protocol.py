"""Methods text for the extraction protocol: parameter maps, registration, regions and fusion."""

from radloom.batch.protocol import ExtractionProtocol, Fusion, RegionConfig
from radloom.report.methods.text import format_parameters, join_sentences, join_words

_MAP_NAMES = {
    "adc": "an apparent diffusion coefficient",
    "fat_fraction": "a fat fraction",
    "enhancing_fraction": "an enhancing fraction",
}
_LESION_AGGREGATIONS = {
    "min": "minimum",
    "max": "maximum",
    "weighted": "volume-weighted mean",
    "largest": "value in the largest lesion",
}
_FUSION_RULES = {
    "sum": "a weighted sum",
    "outlier": "a weighted mean of sym8 wavelet sub-bands with rejection of the second image’s outliers",
    "detail": "a sym8 wavelet fusion that retains the steeper detail",
}


def build_protocol_topics(protocol: ExtractionProtocol, requested: ExtractionProtocol) -> dict[str, str]:
    """Return sentences by topic. `requested` is `protocol` before any step was fitted to the cohort."""
    return {
        "maps": _describe_maps(protocol),
        "registration": _describe_registration(protocol),
        "tissue": _describe_tissue(protocol, requested),
        "regions": _describe_regions(protocol),
        "fusion": _describe_fusions(protocol),
        "combining": _describe_aggregation(protocol),
    }


def _describe_maps(protocol: ExtractionProtocol) -> str:
    sentences = []
    for channel, config in protocol.maps.items():
        if config.ready:
            origin = "that had been computed beforehand"
        else:
            origin = f"computed from {join_words(config.sources)}"
            if config.kind == "adc":
                origin += " by a log-linear fit over all b-values"
        sentences.append(f"{channel} was {_MAP_NAMES[config.kind]} map {origin}.")
    return join_sentences(*sentences)


def _describe_registration(protocol: ExtractionProtocol) -> str:
    sentences = []
    for channel, config in protocol.registration.items():
        route = f" via {config.via}" if config.via else ""
        transform = "a rigid" if config.transform == "rigid" else "an affine"
        parameters = format_parameters({"initialisation": config.start, "anchored": config.anchor})
        sentences.append(
            f"{channel} was registered to {config.to}{route} with {transform} transform that maximised "
            f"Mattes mutual information{parameters}."
        )
    return join_sentences(*sentences)


def _describe_tissue(protocol: ExtractionProtocol, requested: ExtractionProtocol) -> str:
    if (tissue := protocol.tissue) is None:
        return ""
    if habitats := requested.tissue and requested.tissue.habitats:
        classes = f"{habitats.count} habitats, which were obtained by clustering in each outer training set"
    else:
        classes = f"the classes {join_words(protocol.classes)} by a fixed tissue model"
    return (
        f"The voxels of each lesion were classified by their values in {join_words(tissue.channels)} into "
        f"{classes}{format_parameters({'smoothing': tissue.smoothing or None})}."
    )


def _describe_regions(protocol: ExtractionProtocol) -> str:
    if not protocol.regions:
        return ""
    return f"Features were extracted from {join_words(map(_describe_region, protocol.regions))}."


def _describe_region(region: RegionConfig) -> str:
    if region.slices == (1,):
        return "the largest slice"
    if region.slices:
        return f"slabs of {join_words(region.slices)} slices around the largest slice"
    if widths := join_words(f"{width:g}" for width in region.ring or region.rim):
        if region.ring:
            return f"the peritumoral region within {widths} mm of the lesion border"
        return f"the intratumoral rim within {widths} mm of the lesion border"
    return "each tissue class" if region.tissue else "the whole lesion"


def _describe_fusions(protocol: ExtractionProtocol) -> str:
    return join_sentences(
        *map(_describe_fusion, protocol.fuse),
        any(fusion.level != "average" for fusion in protocol.fuse)
        and "Fused images and matrices used the settings of the first channel, except that a fixed bin "
        "number of 32 replaced any fixed bin size.",
    )


def _describe_fusion(fusion: Fusion) -> str:
    channels = join_words(fusion.channels)
    if fusion.level != "image":
        method = "summing their texture matrices" if fusion.level == "matrix" else "averaging their features"
        return f"{channels} were fused by {method}."
    inversion = ", with the second inverted," if fusion.invert else ""
    weights = join_words(f"{weight:g}" for weight in fusion.weights)
    return (
        f"{channels} were each rescaled to 0–255{inversion} and fused at the image level by "
        f"{_FUSION_RULES[fusion.rule]}, with the second image weighted {weights}."
    )


def _describe_aggregation(protocol: ExtractionProtocol) -> str:
    sentences = []
    if lesions := protocol.lesions:
        if lesions.split:
            sentences.append(
                f"Each connected component of a mask with at least {lesions.min_voxels} voxels was treated "
                "as a lesion."
            )
        statistics = join_words(_LESION_AGGREGATIONS.get(name, name) for name in lesions.combine)
        sentences.append(f"Features were aggregated over each patient’s lesions by the {statistics}.")
    if change := protocol.change:
        sentences.append(
            f"Delta radiomics features were computed as the {join_words(change.kinds)} change in each "
            f"feature from {change.before} to {change.after}."
        )
    return join_sentences(*sentences)
