"""Sentences about results, which every front end words alike."""

from typing import TYPE_CHECKING

from radloom.core.errors import format_list

if TYPE_CHECKING:
    from radloom.batch.runner import CohortFeatures
    from radloom.study.prediction.external_validation import Evaluation
    from radloom.study.runner import StudyResult


def describe_channel_settings(features: CohortFeatures) -> list[str]:
    """Return a line for the extraction settings of each channel."""
    from radloom.extraction.presets import describe_settings

    return [
        f"{channel or 'Every image'}: {describe_settings(settings)}."
        for channel, settings in features.settings.items()
    ]


def describe_evaluation(evaluation: Evaluation) -> list[str]:
    """Return the lines that summarise an external validation."""
    from radloom.study.results.summary import describe_sites

    return [evaluation.sentence, *describe_sites(evaluation.summary)]


def describe_study(result: StudyResult) -> list[str]:
    """Return the lines that summarise a study's performance and baselines."""
    from radloom.study.results.summary import describe_permutation_test, describe_sites, format_interval

    summary = result.summary
    lines = []
    if summary["n_feature_sets"] > 1:
        feature_sets = dict.fromkeys(pipeline["feature_set"] for pipeline in summary["chosen_pipelines"])
        lines.append(f"Chosen feature set: {format_list(feature_sets)}.")
    lines += [result.sentence, *describe_permutation_test(summary)]
    if baseline := summary["baseline"]:
        lines.append(f"Volume alone gives {format_interval(baseline)}.")
    if clinical := summary["clinical"]:
        clinical_only = format_interval(clinical["clinical_only"])
        radiomics_only = format_interval(clinical["radiomics_only"])
        lines.append(f"Clinical only gives {clinical_only}, and radiomics only {radiomics_only}.")
        lines.append(f"The features' added value has a one-sided p of {clinical['added_value_p']:.2g}.")
    if robustness := summary["robustness"]:
        lines.append("{n_stable:,} of {n_judged:,} features are stable.".format(**robustness))
    return lines + describe_sites(summary)
