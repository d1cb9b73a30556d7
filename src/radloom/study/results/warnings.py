"""Warnings that qualify a result: small samples, confounding by site, and what a saved model discloses."""

from radloom.core.errors import format_list
from radloom.io.problems import DiagnosticLog
from radloom.models.evaluation.analysis import Analysis
from radloom.models.outcomes import Outcome
from radloom.models.trained.model import Model

_MIN_STUDY_CLASS_SIZE = 15
_MIN_TEST_CLASS_SIZE = 10
_SUSPICIOUS_ESTIMATE = 0.98


def _is_small_sample(outcome: Outcome, min_class_size: int) -> bool:
    # Events and patients with a continuous outcome form one group, so they need the size of two classes.
    factor = 1 if len(outcome.counts) > 1 else 2
    return min(outcome.counts) < factor * min_class_size


def _describe_smallest_group(outcome: Outcome) -> str:
    noun = {"continuous": "patients", "survival": "events"}.get(
        outcome.kind, "patients in its smallest class"
    )
    return f"only {min(outcome.counts)} {noun}"


def warn_of_small_test_set(
    test_outcome: Outcome, name: str, diagnostics: DiagnosticLog, remedy: str = ""
) -> None:
    if _is_small_sample(test_outcome, _MIN_TEST_CLASS_SIZE):
        diagnostics.add_warning(
            f"{name} has {_describe_smallest_group(test_outcome)}, so its result is very uncertain.{remedy}"
        )


def warn_of_weak_evidence(analysis: Analysis, diagnostics: DiagnosticLog) -> None:
    outcome = analysis.outcome
    validation = analysis.validation
    if _is_small_sample(outcome, _MIN_STUDY_CLASS_SIZE):
        diagnostics.add_warning(
            f"The study has {_describe_smallest_group(outcome)}, so the result is exploratory only."
        )
    if validation.config.method == "holdout":
        held_out = validation.outcome.take_rows(validation.trials[0].cases)
        warn_of_small_test_set(
            held_out, "The hold-out", diagnostics, " Nested cross-validation would test every patient."
        )
    if (
        (sites := analysis.sites)
        and sites.site_baseline
        and sites.site_baseline.estimate.low > outcome.chance
        and not validation.within
    ):
        diagnostics.add_warning(
            "The site alone predicts the outcome, so part of the estimate may come from recognising the "
            "site. Use --validation sites for one that cannot."
        )
    if validation.estimate.value >= _SUSPICIOUS_ESTIMATE:
        diagnostics.add_warning(
            "The outcome is predicted almost perfectly, which is rare in real patients. Check that "
            f"{format_list(analysis.chosen['feature'][:3])} cannot reflect the outcome, the scanner or the "
            "site."
        )


def warn_of_model_storage(model: Model, diagnostics: DiagnosticLog) -> None:
    """Warn if `model` cannot be saved, or if its file would contain training rows."""
    if not model.can_save:
        diagnostics.add_warning(
            "The model has a step from outside Radloom, so it cannot be saved as model.radloom."
        )
    elif model.holds_training_rows:
        diagnostics.add_warning(
            "The model file holds the feature values and outcomes of training patients, without their ids: "
            "knn and rbf_svm store training rows. Share model.radloom only as you would share the data, or "
            "leave these classifiers out of the grid."
        )
