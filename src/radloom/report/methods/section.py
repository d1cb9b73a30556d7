"""The methods section of a paper, generated from a study's result."""

import re
from dataclasses import dataclass

from radloom.report.methods.extraction import build_extraction_topics
from radloom.report.methods.modelling import build_modelling_topics
from radloom.report.methods.protocol import build_protocol_topics
from radloom.report.methods.text import format_count, join_sentences, join_words, number_citations
from radloom.report.methods.validation import build_validation_topics
from radloom.study.runner import StudyResult

_PARAGRAPHS = {
    "Patients": "patients outcome size ask_patients",
    "Image acquisition and preprocessing": (
        "scans ask_images suv maps registration bias normalise tissue regions resample resegment"
    ),
    "Feature extraction": "ask_features families discretise filters fusion texture combining clinical",
    "Model development": "robustness combat missing grid choice output final",
    "Validation and statistical analysis": (
        "validation splits metrics interval calibration comparisons sites tests"
    ),
    "Software": "software",
}
_ACQUISITION_PHRASES = {
    "scanner": "scanner {}",
    "field_strength_t": "field strength {} T",
    "kvp": "tube voltage {} kVp",
    "tracer": "tracer {}",
    "pixel_mm": "pixel spacing {} mm",
    "slice_spacing_mm": "slice spacing {} mm",
}
_MARKUP = re.compile(r"[\\*`<&~$]|(?<=\])\(|(?<![^\W_])_+|_+(?![^\W_])")
_PLACEHOLDER = "[Author:"
"""The prefix of each placeholder that the author must fill in."""


@dataclass(frozen=True)
class Methods:
    paragraphs: dict[str, str]
    references: list[str]

    @classmethod
    def from_topics(cls, topics: dict[str, str]) -> Methods:
        paragraphs = {
            title: join_sentences(*map(topics.get, names.split())) for title, names in _PARAGRAPHS.items()
        }
        return cls(*number_citations({title: text for title, text in paragraphs.items() if text}))

    @property
    def markdown(self) -> str:
        parts = ["# Methods"]
        for title, text in self.paragraphs.items():
            parts += [f"## {title}", _MARKUP.sub(_escape_markup, " ".join(text.split()))]
        references = (f"{number}. {text}" for number, text in enumerate(self.references, 1))
        return "\n\n".join([*parts, "## References", "\n".join(references)]) + "\n"


def _escape_markup(match: re.Match[str]) -> str:
    return "".join(f"\\{character}" for character in match[0])


def build_topics(result: StudyResult) -> dict[str, str]:
    """Every sentence of the methods, by topic. The checklists quote them as evidence."""
    metadata = result.facts
    topics = build_extraction_topics(metadata) | build_protocol_topics(metadata.protocol, result.study)
    topics |= (
        build_modelling_topics(result) | build_validation_topics(result) | {"scans": _describe_scans(result)}
    )
    topics["ask_patients"] = (
        f"{_PLACEHOLDER} add the study design, setting and dates, the eligibility criteria, ethical "
        "approval, and the reference standard for the outcome.]"
    )
    topics["ask_images"] = (
        f"{_PLACEHOLDER} add the imaging protocol, any prior preprocessing, and the segmentation method and "
        "readers.]"
    )
    if not metadata.settings:
        topics["ask_features"] = f"{_PLACEHOLDER} name the feature extraction software and its settings.]"
    return topics | {"software": _describe_software(result, topics)}


def _describe_scans(result: StudyResult) -> str:
    sentences = []
    for channel, rows in result.facts.acquisition.groupby("channel", sort=False):
        recorded = dict(rows.loc[rows["n_known"] > 0, ["key", "value"]].to_numpy())
        details = join_words(
            text.format(recorded[key]) for key, text in _ACQUISITION_PHRASES.items() if key in recorded
        )
        scans = format_count(rows["n_scans"].iloc[0], f"{channel} scan".strip())
        sentences.append(
            f"The analysis used {scans}, with {details}." if details else f"The analysis used {scans}."
        )
    has_ranges = " to " in "".join(sentences)
    return join_sentences(*sentences, has_ranges and "Parameters that varied are given as median (range).")


def _describe_software(result: StudyResult, topics: dict[str, str]) -> str:
    metadata = result.facts
    formats = " ".join(metadata.acquisition.loc[metadata.acquisition["key"] == "format", "value"])
    is_used = {
        "SimpleITK": metadata.from_scans,
        "PyWavelets": metadata.from_scans and "wavelet" in topics["filters"] + topics["fusion"],
        "pydicom": "DICOM" in formats,
        "NiBabel": "NIfTI" in formats,
    }
    libraries = join_words(
        f"{name} {version}" for name, version in metadata.versions.items() if is_used.get(name, True)
    )
    return join_sentences(
        f"{'Feature extraction and modelling' if metadata.from_scans else 'Modelling'} "
        f"{'were' if metadata.from_scans else 'was'} performed in Radloom {result.summary['radloom']}, "
        f"with {libraries}.",
        metadata.settings
        and not metadata.from_scans
        and "The features had been extracted previously with Radloom, using the settings stored with the "
        "feature table.",
    )
