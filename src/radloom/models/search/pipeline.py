"""Pipelines written as plain data: the name of each kind of step, and the order of the stages."""

from typing import Any, NamedTuple

from radloom.core.errors import RadloomError, suggest_name
from radloom.models import balancing, classifiers, learners, preparing, selectors
from radloom.models.base import Invariance, Selector, SerialisableEstimator
from radloom.models.sklearn_adapters import (
    SklearnClassifierAdapter,
    SklearnLearnerAdapter,
    SklearnTransformerAdapter,
)

STAGES: dict[str, dict[str, type[SerialisableEstimator]]] = {
    "balance": {
        "up": balancing.UpSample,
        "down": balancing.DownSample,
        "smote": balancing.Smote,
        "weights": balancing.ClassWeights,
    },
    "normalise": {
        "minmax": preparing.MinMax,
        "zscore": preparing.ZScore,
        "mean": preparing.MeanNormalise,
        "robust": preparing.Robust,
    },
    "reduce": {"pcc": preparing.Pcc, "pca": preparing.Pca},
    "select": {
        "anova": selectors.Anova,
        "kruskal": selectors.KruskalWallis,
        "rfe": selectors.Rfe,
        "relief": selectors.Relief,
        "relieff": selectors.ReliefF,
        "lasso": selectors.Lasso,
        "cfs": selectors.Cfs,
        "llcfs": selectors.Llcfs,
        "ecfs": selectors.Ecfs,
        "fsv": selectors.Fsv,
        "fisher": selectors.Fisher,
        "inffs": selectors.InfFs,
        "mrmr": selectors.Mrmr,
        "mutual_information": selectors.MutualInformation,
        "udfs": selectors.Udfs,
        "l0": selectors.L0,
    },
    "classify": {
        "svm": classifiers.LinearSvm,
        "rbf_svm": classifiers.RbfSvm,
        "perceptron": classifiers.Perceptron,
        "lda": classifiers.Lda,
        "forest": classifiers.Forest,
        "extra_trees": classifiers.ExtraTrees,
        "logistic": classifiers.Logistic,
        "l1_logistic": classifiers.LassoLogistic,
        "ridge": classifiers.RidgeLogistic,
        "tree": classifiers.Tree,
        "adaboost": classifiers.AdaBoost,
        "knn": classifiers.NearestNeighbours,
        "naive_bayes": classifiers.NaiveBayes,
    },
}
"""The name in grid files and model files of each step for binary and multiclass outcomes."""
_REGRESSION_AND_SURVIVAL_STAGES: dict[str, dict[str, type[SerialisableEstimator]]] = {
    "select": {
        "pearson": selectors.Pearson,
        "spearman": selectors.Spearman,
        "univariate_cox": selectors.UnivariateCox,
    },
    "classify": {
        "least_squares": learners.LeastSquares,
        "ridge_regression": learners.RidgeRegression,
        "lasso_regression": learners.LassoRegression,
        "elastic_net": learners.ElasticNet,
        "pls": learners.Pls,
        "regression_forest": learners.RegressionForest,
        "boosted_regression": learners.BoostedRegression,
        "cox": learners.Cox,
        "ridge_cox": learners.RidgeCox,
        "lasso_cox": learners.LassoCox,
        "elastic_cox": learners.ElasticCox,
        "pls_cox": learners.PlsCox,
        "superpc": learners.SuperPc,
        "survival_forest": learners.SurvivalForest,
        "boosted_cox": learners.BoostedCox,
    },
}
EVERY_STAGE = {
    stage: kinds | _REGRESSION_AND_SURVIVAL_STAGES.get(stage, {}) for stage, kinds in STAGES.items()
}
KINDS = {"fill": preparing.Fill} | {
    name: kind for stage in EVERY_STAGE.values() for name, kind in stage.items()
}
_ADAPTERS: dict[str, type[SerialisableEstimator]] = {
    "transformer": SklearnTransformerAdapter,
    "classifier": SklearnClassifierAdapter,
    "learner": SklearnLearnerAdapter,
}


def list_supported_steps(stage: str, outcome: str) -> list[str]:
    """The kinds of step of a stage that can learn from a kind of outcome."""
    return [name for name, kind in EVERY_STAGE[stage].items() if outcome in kind.supported_outcomes]


class Step(NamedTuple):
    """An estimator's kind, and those of its parameters that are not at their defaults."""

    kind: str
    parameters: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def parse(cls, specification: Any, stage: str, stages: dict[str, Any] = STAGES) -> Step:
        """From `lda`, from `{kind: ridge, C: 0.1}`, or from a scikit-learn estimator."""
        kinds = stages[stage]
        if isinstance(specification, Step):
            return specification
        if hasattr(specification, "fit"):
            if (
                name := next((name for name, kind in kinds.items() if type(specification) is kind), None)
            ) is None:
                return _wrap_external_estimator(specification, stage)
            estimator_parameters = {
                key: value
                for key, value in specification.get_params(deep=False).items()
                if key not in _get_reserved_parameters(stage)
            }
            specification = {"kind": name} | estimator_parameters
        parameters = (
            dict(specification)
            if isinstance(specification, dict)
            else {"kind": "none" if specification is None else specification}
        )
        name = str(parameters.pop("kind", ""))
        if name == "none" and stage != "classify" and not parameters:
            return NONE
        if name not in kinds:
            valid = list(kinds) if stage == "classify" else [*kinds, "none"]
            raise RadloomError(f"unknown kind {name!r}. {suggest_name(name, valid)}")
        for key in parameters.keys() & _get_reserved_parameters(stage):
            raise RadloomError(f"{name} takes no {key!r} here, since the grid sets it. Remove it.")
        defaults = kinds[name]().get_params()
        valid_values = kinds[name].validate_parameters(parameters)
        return cls(name, tuple(sorted(item for item in valid_values.items() if item[1] != defaults[item[0]])))

    @property
    def type(self) -> type[SerialisableEstimator]:
        return KINDS.get(self.kind) or _ADAPTERS[self.kind]

    @property
    def is_external(self) -> bool:
        return self.kind in _ADAPTERS

    def build(self, **overrides: Any) -> Any:
        return self.type(**dict(self.parameters), **overrides)

    def to_document(self) -> str | dict[str, Any]:
        """As in a grid file, with every default filled in."""
        if self == NONE or self.is_external:
            return str(self)
        stage = next(stage for stage, kinds in EVERY_STAGE.items() if self.kind in kinds)
        parameters = {
            key: value
            for key, value in self.build().get_params().items()
            if key not in _get_reserved_parameters(stage)
        }
        return {"kind": self.kind} | parameters if parameters else self.kind

    def __str__(self) -> str:
        if self.is_external:
            return " ".join(repr(self.parameters[0][1]).split())
        settings = ", ".join(f"{name}={value}" for name, value in self.parameters)
        return f"{self.kind} ({settings})" if settings else self.kind


NONE = Step("none")


def _get_reserved_parameters(stage: str) -> set[str]:
    """The parameters that the grid itself sets."""
    return {"select": {"keep"}, "balance": {"estimator"}}.get(stage, set())


def _wrap_external_estimator(estimator: Any, stage: str) -> Step:
    if stage != "classify":
        kind = "transformer"
        required_methods = ["transform"]
    elif hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function"):
        kind = "classifier"
        required_methods = []
    else:
        kind = "learner"
        required_methods = ["predict"]
    if (
        stage == "balance"
        or isinstance(estimator, type)
        or not all(hasattr(estimator, name) for name in required_methods)
    ):
        raise RadloomError(f"{estimator!r} cannot {stage}. Give a built-in kind, or an estimator that can.")
    return Step(kind, (("estimator", estimator),))


class Pipeline(NamedTuple):
    """The steps that follow imputation, in order."""

    balance: Step
    normalise: Step
    reduce: Step
    select: Step
    keep: int | None
    """How many columns the selector keeps at most. `None` is all that it ranks."""
    classify: Step

    def to_canonical(self) -> Pipeline:
        """One pipeline for all those that differ only in a normaliser that makes no difference."""
        return self._replace(
            normalise=get_canonical_normaliser(self.normalise, self.reduce, self.select, self.classify)
        )

    def __str__(self) -> str:
        names = [str(step) for step in self[:4] if step != NONE]
        if self.keep:
            names[-1] += f" {self.keep}"
        return " > ".join([*names, str(self.classify)])


_AFFINE_NORMALISERS = (NONE, Step("minmax"), Step("zscore"), Step("mean"))


def get_canonical_normaliser(normalise: Step, *following: Step) -> Step:
    """Return one representative of the normalisers that are equivalent for the `following` steps."""
    if normalise not in _AFFINE_NORMALISERS:
        return normalise
    invariance = Invariance.SHIFT_AND_SCALE
    for step in following:
        # A selector passes its columns on as they came, so the steps after it decide.
        if step != NONE and not issubclass(step.type, Selector):
            invariance = step.type.invariance
            break
    if invariance == Invariance.SHIFT_AND_SCALE:
        return Step("zscore")
    return Step("minmax") if invariance == Invariance.SHIFT and normalise.kind == "mean" else normalise
