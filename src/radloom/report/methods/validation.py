"""Methods text for validation and statistical analysis, in sentences by topic."""

from radloom.models.stats.clustering import has_repeated_patients
from radloom.models.stats.p_values import format_p_relation
from radloom.report.methods.text import cite, format_count, join_sentences, join_words
from radloom.study.runner import StudyResult

_METRIC_SENTENCES = {
    "binary": "The primary performance metric was the area under the receiver operating characteristic curve "
    "(AUC). Sensitivity, specificity, positive and negative predictive values, average precision and the "
    "Brier score were also computed.",
    "multiclass": "The primary performance metric was the mean one-vs-rest area under the receiver operating "
    "characteristic curve (macro AUC). Balanced accuracy, the macro F1 score, the Brier score and the "
    "confusion matrix were also computed.",
    "continuous": "The primary performance metric was the coefficient of determination (R²). The root mean "
    "squared error, the mean absolute error and Spearman’s correlation were also computed.",
    "survival": f"The primary performance metric was Harrell’s concordance index (C-index){cite('harrell')}. "
    f"Uno’s C-index{cite('uno')}, the time-dependent area under the receiver operating characteristic curve "
    "(AUC) and Brier scores were computed for a prediction horizon of {horizon:g}.",
}
_TEST_NAMES = {
    "Mann–Whitney": "the Mann–Whitney U test",
    "Fisher": "Fisher’s exact test",
    "log-rank": "the log-rank test",
}
_BOOTSTRAP_TEST = "a paired t test with the variance estimated from the bootstrap differences"


def build_validation_topics(result: StudyResult) -> dict[str, str]:
    summary = result.summary
    return {
        "validation": _describe_validation(result),
        "splits": _describe_splits(result),
        "metrics": _METRIC_SENTENCES[summary["kind"]].format(horizon=result.study.horizon),
        "calibration": _describe_calibration(result),
        "interval": _describe_interval(result),
        "comparisons": _describe_comparisons(result),
        "sites": "To assess confounding by site, the primary metric was also computed within each site, and "
        "for a model with site as its only predictor, whose test sets included all sites."
        if summary["sites"]
        else "",
        "tests": _describe_tests(result),
    }


def _describe_validation(result: StudyResult) -> str:
    config = result.study.validation
    summary = result.summary
    repeats = f", repeated {config.repeats} times" if (config.repeats or 1) > 1 else ""
    opening = "The performance of the entire modelling procedure was estimated"
    if config.method == "nested":
        return (
            f"{opening} by nested cross-validation{cite('nested')} with {config.folds} outer folds{repeats}: "
            "model selection was repeated in each outer training set, and the selected model was evaluated "
            "on the held-out patients."
        )
    if config.method == "bbc":
        return (
            f"{opening} by bootstrap bias-corrected cross-validation{cite('bbc')}{repeats}: in each of "
            f"{config.draws:,} bootstrap samples of the out-of-fold predictions, a model was selected on the "
            "in-bag patients and evaluated on the out-of-bag patients."
        )
    if config.method == "632+":
        return (
            f"{opening} by the .632+ bootstrap{cite('632')}{repeats}, with model selection repeated in each "
            f"of {config.draws:,} bootstrap samples."
        )
    if config.method == "sites":
        return (
            f"{opening} by leave-one-site-out cross-validation over the {len(summary['sites']['by_site'])} "
            f"levels of {summary['site']}, with model selection repeated in each training set. The primary "
            "metric compared patients only within a site; classification metrics, the Brier score and "
            "calibration were pooled across sites."
        )
    test_count = result.facts.flow["n_patients"].iloc[-1]
    if temporal := summary["temporal"]:
        patients = (
            f"the {test_count:,} most recent patients (temporal validation; {temporal['column']} from "
            f"{temporal['test_from']} onwards)"
        )
    else:
        patients = f"{test_count:,} {'specified' if config.test_ids else 'randomly selected'} patients"
    return f"{opening} on a hold-out test set of {patients}{repeats}, who were not used for model selection."


def _describe_splits(result: StudyResult) -> str:
    unit = "patient" if result.facts.has_ids else "row"
    return (
        f"All data splits were made at the {unit} level (random seed {result.study.seed}). To prevent data "
        "leakage, every step from imputation to model fitting used the training data only."
    )


def _describe_calibration(result: StudyResult) -> str:
    performance = result.analysis.performance
    return join_sentences(
        (hasattr(performance, "calibration") or hasattr(performance, "line"))
        and "Calibration was assessed by comparing held-out predictions with observed outcomes.",
        hasattr(performance, "benefits") and "Net benefit was assessed by decision curve analysis.",
    )


def _uses_delong(result: StudyResult) -> bool:
    return result.study.validation.method == "holdout" and result.summary["kind"] == "binary"


def _describe_interval(result: StudyResult) -> str:
    kind = result.summary["kind"]
    validation = result.analysis.validation
    test_outcome = validation.outcome.take_rows(validation.interval_basis[0])
    is_clustered = has_repeated_patients(test_outcome.patients)
    if _uses_delong(result) and not is_clustered and 0 < validation.estimate.value < 1:
        return (
            f"The 95% confidence interval (CI) of the AUC was computed by DeLong’s method{cite('delong')} on "
            "the logit scale."
        )
    if kind != "continuous":
        method = f"a score interval based on the variance of Hanley and McNeil{cite('hanley')}"
    elif validation.within:
        method = "computed by a jackknife over patients"
    else:
        method = "computed by the delta method on log(1 − R²)"
    if validation.config.method != "holdout":
        method += ", with the variance doubled because each patient contributed to both training and testing"
    scope = " at the included sites" if validation.within else ""
    scale = "log(1 − R²)" if kind == "continuous" else "the logit of the metric"
    return join_sentences(
        f"The 95% confidence interval (CI) of the primary metric{scope} was {method}.",
        is_clustered and "Variance estimates accounted for the clustering of lesions within patients.",
        validation.new_site
        and f"A random-effects model of {scale} provided the reported 95% CI for the mean across sites, and "
        "a 95% prediction interval for a new site. Both were averaged over the confidence distribution of "
        f"the between-site variance{cite('nagashima')}, derived here from Cochran’s generalised Q statistic.",
    )


def _describe_comparison_test(result: StudyResult) -> str:
    is_clustered = has_repeated_patients(result.analysis.validation.outcome.patients)
    if _uses_delong(result):
        clustering = f", clustered by patient{cite('obuchowski')}" if is_clustered else ""
        return f"DeLong’s test{cite('delong')}{clustering}"
    match result.study.validation.method:
        case "nested":
            return (
                "a paired t test over the outer folds, with the variance corrected for overlapping training "
                "sets"
            )
        case "sites":
            return "a paired test with a doubled jackknife variance"
        case "holdout" if is_clustered:
            return "a paired t test, clustered by patient"
        case "holdout":
            return "a paired z test in the test set"
        case _:
            return _BOOTSTRAP_TEST


def _describe_comparisons(result: StudyResult) -> str:
    summary = result.summary
    test = _describe_comparison_test(result)
    baselines = []
    if summary["baseline"]:
        baselines.append("a linear model of lesion volume alone")
    if summary["clinical"]:
        baselines += ["a clinical-only model (one-sided test)", "a radiomics-only model"]
    if result.study.validation.method == "holdout":
        feature_set_test = f"{_BOOTSTRAP_TEST}, within the training set"
    else:
        feature_set_test = "the same test" if baselines else test
    return join_sentences(
        baselines and f"On the same splits, the model was compared with {join_words(baselines)} by {test}.",
        summary["clinical"]
        and "The clinical-only and radiomics-only models were developed by the same procedure.",
        summary["n_feature_sets"] > 1
        and f"Feature sets were compared by {feature_set_test}, with Holm’s correction{cite('holm')} for "
        f"{format_count(len(result.comparisons), 'pairwise comparison')}.",
    )


def _describe_tests(result: StudyResult) -> str:
    summary = result.summary
    sentences = []
    if permutation_count := result.study.validation.permutations:
        unit = " among patients" if result.facts.has_ids else ""
        strata = " within sites" if summary["site"] else ""
        sentences.append(
            "The best cross-validation score was assessed by a permutation test, in which the final model "
            f"selection was repeated on {permutation_count:,} permutations of the outcome{unit}{strata}."
        )
    if summary["permutation_p_is_bound"] or summary.get("log_rank_p_is_bound"):
        bound = format_p_relation(1 / (summary["n_permutations"] + 1), is_bound=True)
        sentences.append(
            "A permutation p-value was given as an upper bound where no permutation reached the observed "
            f"statistic ({bound})."
        )
    if summary.get("log_rank_p") is not None:
        if getattr(result.analysis.performance, "by_permutation", False):
            sentences.append(
                "The out-of-fold risk groups of the final model selection were compared by a one-sided "
                "log-rank test, with its null distribution estimated from those permutations."
            )
        else:
            sentences.append("The risk groups were compared by a one-sided log-rank test.")
    if summary["kind"] == "survival":
        sentences += [
            "The proportional hazards assumption was assessed by a score test against the rank of time.",
            "Median time to event was estimated by the Kaplan–Meier method, and median follow-up by the "
            "reverse Kaplan–Meier method.",
        ]
    characteristics = result.facts.characteristics
    methods = " ".join(characteristics["method"]) if "method" in characteristics else ""
    if tests := join_words(name for key, name in _TEST_NAMES.items() if key in methods):
        sentences.append(f"Patient characteristics were compared by {tests}.")
    if result.univariate is not None:
        sentences.append("Univariable tests of the features were performed for descriptive purposes only.")
    return join_sentences(*sentences)
