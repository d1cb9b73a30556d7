"""Methods text for model development, in sentences by topic. A topic that does not apply is empty."""

from collections.abc import Iterable

from radloom.models.search.grid import Block
from radloom.models.search.pipeline import NONE, Pipeline, Step
from radloom.report.methods.text import (
    cite,
    format_count,
    format_parameters,
    join_sentences,
    join_words,
    load_data_rows,
)
from radloom.study.runner import StudyResult

_MAX_LISTED_NAMES = 12
_HYPERPARAMETER_NAMES = {
    "trees": "number of trees",
    "depth": "maximum depth",
    "leaf": "minimum leaf size",
    "rate": "learning rate",
    "hidden": "hidden units",
    "patience": "early stopping patience",
    "penalty": "regularisation strength",
    "l1_share": "L1 ratio",
    "keep": "maximum number of features",
}
_UNREPORTED_PARAMETERS = {"kind", "seed", "random_state"}
_ICC = {"oneway": "ICC(1,1)", "agreement": "ICC(2,1)", "consistency": "ICC(3,1)"}
_OUTPUT_SENTENCES = {
    "binary": "Scores were calibrated to probabilities by logistic regression on the out-of-fold scores, and "
    "the classification threshold maximised the Youden index on the same scores; neither step used the test "
    "data.",
    "multiclass": "Class probabilities were calibrated on the out-of-fold scores, and the most probable "
    "class was predicted.",
    "continuous": "The model returned a point prediction, with a prediction interval that covered 95% of the "
    "out-of-fold residuals.",
    "survival": f"Survival probabilities were obtained from a Cox model{cite('cox')} of the out-of-fold risk "
    "scores, with the Breslow estimator of the baseline hazard. Patients were stratified into low-risk and "
    "high-risk groups at the median risk score of the training set.",
}


def build_modelling_topics(result: StudyResult) -> dict[str, str]:
    summary = result.summary
    metadata = result.facts
    clinical = summary["clinical"]
    return {
        "patients": _describe_patients(result),
        "outcome": _describe_outcome(result),
        "size": _describe_sample_size(result),
        "clinical": f"Clinical variables ({_join_truncated(clinical['variables'])}) were candidate "
        "predictors together with the radiomic features; categorical variables were dummy-coded."
        if clinical
        else "",
        "robustness": _describe_robustness(result),
        "combat": _describe_combat(result),
        "missing": f"Missing values, in {format_count(metadata.n_incomplete, 'column')}, were imputed with "
        "the median of the training set."
        if metadata.n_incomplete
        else "There were no missing values.",
        "grid": _describe_grid(result),
        "choice": _describe_selection(result),
        "output": _OUTPUT_SENTENCES[summary["kind"]],
        "final": _describe_final_model(result),
    }


def build_stage_topics(result: StudyResult) -> dict[str, str]:
    """Describe each preprocessing stage of the search grid separately, as checklist evidence."""
    grid = result.study.grid

    def describe_stages(purpose: str, *stages: str) -> str:
        steps = [step for stage in stages for block in (grid, *grid.also) for step in getattr(block, stage)]
        alternatives = _describe_steps(step for step in steps if step != NONE)
        return (
            f"For {purpose}, the grid search evaluated {alternatives}, fitted to the training data only."
            if alternatives
            else f"No {purpose} was applied."
        )

    return {
        "balancing": describe_stages("class imbalance correction", "balance"),
        "scaling": describe_stages("feature scaling", "normalise"),
        "reducing": describe_stages("dimensionality reduction or feature selection", "reduce", "select"),
    }


def _join_truncated(names: list[str]) -> str:
    if len(names) <= _MAX_LISTED_NAMES:
        return join_words(names)
    return join_words([*names[:_MAX_LISTED_NAMES], f"{len(names) - _MAX_LISTED_NAMES:,} more"])


def _describe_patients(result: StudyResult) -> str:
    flow = result.facts.flow
    summary = result.summary
    listed_count = flow["n_patients"].iloc[0]
    exclusions = flow[flow["stage"] == "excluded"]
    reasons = "; ".join(f"{row.description.lower()}: {row.n_patients:,}" for row in exclusions.itertuples())
    excluded_count = exclusions["n_patients"].sum()
    verb = "was" if excluded_count == 1 else "were"
    outcome_counts = flow.loc[flow["stage"] == "analysed", "outcomes"].iloc[0]
    breakdown = f" ({outcome_counts})" if outcome_counts else ""
    return join_sentences(
        excluded_count and f"Of {listed_count:,} patients, {excluded_count:,} {verb} excluded ({reasons}).",
        f"The analysis included {summary['n_patients']:,} patients{breakdown}.",
        summary["n_rows"] != summary["n_patients"]
        and f"They contributed {summary['n_rows']:,} observations.",
        not result.facts.has_ids and "Each observation was assumed to be from a different patient.",
    )


def _describe_outcome(result: StudyResult) -> str:
    return {
        "binary": "The outcome was the binary variable “{target}”, with “{positive}” as the positive class.",
        "multiclass": "The outcome was the multiclass variable “{target}”.",
        "continuous": "The outcome was the continuous variable “{target}”.",
        "survival": "The outcome was the right-censored time (“{time}”) to the event “{target}”.",
    }[result.summary["kind"]].format(**result.summary)


def _describe_sample_size(result: StudyResult) -> str:
    candidates, selected, effective = result.facts.sample_size.query("signal == 'modest'").itertuples()
    scope = ", applied to each pair of classes" if result.summary["kind"] == "multiclass" else ""
    requirement = (
        f"{candidates.n_needed:,} patients for the "
        f"{format_count(candidates.n_features, 'non-constant candidate predictor')}"
    )
    if selected.n_features < candidates.n_features:
        requirement += f", or {selected.n_needed:,} for the {selected.n_features:,} in the final model"
    return join_sentences(
        f"Sample size was assessed post hoc by the criteria of Riley et al.{cite('riley')}{scope}, assuming "
        f"an R² of {candidates.r2_share:.0%} of its maximum. The minimum sample size was {requirement}; the "
        f"model was fitted to {candidates.n_patients:,} patients.",
        effective.n_features < candidates.n_features
        and "As an adaptation of the criteria to correlated, penalised predictors, their effective dimension "
        "(the sum over predictors of the reciprocal of each one’s sum of squared Spearman correlations, "
        "corrected for sampling noise and computed without the outcome) was "
        f"{effective.n_features:,}, for which the minimum sample size was {effective.n_needed:,} patients.",
    )


def _describe_robustness(result: StudyResult) -> str:
    if (rule := result.study.robustness) is None:
        return ""
    counts = result.summary["robustness"]
    if (perturbation := rule.perturb) is None:
        source = f"{len(rule.repeats) + 1} repeated measurements"
    else:
        sizes = {
            "translations of up to {:g} mm": perturbation.shift,
            "rotations of up to {:g}°": perturbation.rotation,
            "added noise of {:g} times the noise level of the region": perturbation.noise,
            "mask dilation of up to {:g} mm": perturbation.growth,
            "mask erosion of up to {:g} mm": perturbation.erosion,
        }
        perturbations = join_words(text.format(size) for text, size in sizes.items() if size)
        source = f"{perturbation.count} perturbed copies of each scan{cite('perturbation')} ({perturbations})"
    statistic = "the lower 95% confidence limit of " if rule.judge == "low" else ""
    return (
        f"Within each training fold, a feature was retained only if {statistic}its intraclass correlation "
        f"coefficient, {_ICC[str(rule.form)]}{cite('icc')}, over {source} was at least {rule.min_icc:g}. "
        f"For the final model, {counts['n_stable']:,} of {counts['n_judged']:,} features met this criterion, "
        f"assessed in {counts['n_patients']:,} patients."
    )


def _describe_combat(result: StudyResult) -> str:
    if (config := result.summary["combat"]) is None:
        return ""
    reference = f", to the reference batch {config['reference']}" if config["reference"] else ""
    covariates = (
        f", preserving the effects of {join_words(config['covariates'])}" if config["covariates"] else ""
    )
    return join_sentences(
        f"Features were harmonised across {result.summary['site']} by ComBat{cite('combat')}, "
        f"{'with' if config['shrink'] else 'without'} empirical Bayes shrinkage{reference}{covariates}.",
        "The location and scale parameters were estimated within each training fold, without the outcome.",
        result.summary["validation"] == "sites"
        and "A held-out site received the average correction of the training sites, so its batch effect "
        "remained.",
    )


def _describe_steps(steps: Iterable[Step]) -> str:
    """Join `steps` as alternatives, each with its citation and hyperparameters."""
    rows_by_kind = {row["kind"]: row for row in load_data_rows("steps")}

    def describe_step(step: Step) -> str:
        if step.kind not in rows_by_kind:
            return str(step)
        document = step.to_document()
        parameters = {} if isinstance(document, str) else document
        hyperparameters = {
            _HYPERPARAMETER_NAMES.get(key, key): value
            for key, value in parameters.items()
            if key not in _UNREPORTED_PARAMETERS
        }
        row = rows_by_kind[step.kind]
        return row["words"] + cite(row["reference"]) + format_parameters(hyperparameters)

    return join_words(map(describe_step, steps), "or")


def _describe_block(block: Block) -> str:
    counts = [str(count) for count in block.keep]
    is_range = len(counts) > 3 and block.keep == tuple(range(1, len(counts) + 1))
    keep = f"1 to {counts[-1]}" if is_range else join_words(counts, "or")
    stages = {
        "class imbalance correction by": block.balance,
        "feature scaling by": block.normalise,
        "dimensionality reduction by": block.reduce,
        f"selection of {'all' if keep == 'all' else f'up to {keep}'} features by": block.select,
    }
    parts = []
    for stage, steps in stages.items():
        if set(steps) != {NONE}:
            prefix = "optional " if NONE in steps else ""
            parts.append(f"{prefix}{stage} {_describe_steps(step for step in steps if step != NONE)}")
    learners = _describe_steps(block.classify)
    return f"{', '.join(parts)}, followed by {learners}" if parts else learners


def _describe_grid(result: StudyResult) -> str:
    grid = result.study.grid
    space = result.analysis.space
    blocks = [_describe_block(item) for item in (grid, *grid.also)]
    description = (
        "; ".join(f"({chr(ord('a') + index % 26)}) {text}" for index, text in enumerate(blocks))
        if grid.also
        else blocks[0]
    )
    return join_sentences(
        f"The grid search comprised {format_count(len(space.pipelines), 'pipeline')}: {description}.",
        len(space.sets) > 1
        and f"Each was evaluated on {len(space.sets):,} feature sets "
        f"({_join_truncated([item.name for item in space.sets])}), "
        f"giving {len(space):,} candidate models.",
    )


def _describe_selection(result: StudyResult) -> str:
    grid = result.study.grid
    folds = result.study.validation.inner_folds
    if result.summary["n_candidates"] == 1:
        return f"Out-of-fold predictions were obtained by {folds}-fold cross-validation."
    rule = {
        "best": "the best-performing model was selected",
        "one_se": "the most parsimonious model (fewest channels, then fewest features) within one "
        "standard error of the best was selected",
        "average": f"the scores of the top {len(result.summary['chosen_pipelines'])} were averaged as an "
        "ensemble",
    }[grid.choose]
    return f"Candidate models were ranked by {folds}-fold cross-validation, and {rule}."


def get_final_pipelines(result: StudyResult) -> list[Pipeline]:
    return [result.analysis.space[index][1] for index in result.analysis.validation.choice.members]


def _describe_final_model(result: StudyResult) -> str:
    summary = result.summary
    patients = "the training set" if result.study.validation.method == "holdout" else "all patients"
    learners = join_words(_describe_steps([pipeline.classify]) for pipeline in get_final_pipelines(result))
    sets = join_words(pipeline["feature_set"] for pipeline in summary["chosen_pipelines"])
    source = f" from {sets}" if summary["n_feature_sets"] > 1 else ""
    return (
        f"The final model, selected and fitted on {patients}, used {learners} with "
        f"{format_count(len(summary['chosen_features']), 'predictor')}{source}."
    )
