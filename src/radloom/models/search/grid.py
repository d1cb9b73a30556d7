"""The grid that lists the pipelines to try, and says how to choose among them."""

from itertools import product
from math import prod
from typing import Annotated, Any, Literal, Self

import pydantic

from radloom.core.errors import RadloomError, format_list, suggest_name
from radloom.io.yaml_files import ConfigModel
from radloom.models.base import Count
from radloom.models.search.pipeline import EVERY_STAGE, NONE, Pipeline, Step, list_supported_steps

MAX_CANDIDATES = 5_000_000
Rule = Literal["best", "one_se", "average"]

_CORRELATION_FILTER = {"kind": "pcc", "threshold": 0.9, "keep": 64}
_STRONG_RIDGE = {"kind": "ridge", "C": 0.01}
GRIDS: dict[str, dict[str, Any]] = {
    "default": {
        "normalise": "robust",
        "reduce": _CORRELATION_FILTER,
        "keep": [4, 64],
        "classify": _STRONG_RIDGE,
        "also": [
            {
                "normalise": "robust",
                "reduce": _CORRELATION_FILTER,
                "keep": 64,
                "classify": {"kind": "extra_trees", "trees": 100, "leaf": 3},
            },
            {
                "normalise": "robust",
                "select": "none",
                "classify": [_STRONG_RIDGE, {"kind": "l1_logistic", "C": 0.15}],
            },
        ],
        "choose": "average",
        "top": 2,
    },
    "sparse": {
        "normalise": "robust",
        "reduce": _CORRELATION_FILTER,
        "keep": [1, 2, 3, 4, 6, 8, 12],
        "classify": {"kind": "ridge", "C": 0.3},
        "choose": "one_se",
    },
    "exhaustive": {
        "balance": ["none", "up", "down"],
        "normalise": ["none", "minmax", "zscore", "mean"],
        "reduce": ["none", "pcc", "pca"],
        "select": ["anova", "kruskal", "rfe", "relief"],
        "keep": list(range(1, 16)),
        "classify": [
            "svm",
            {"kind": "perceptron", "rate": 0.001},
            "lda",
            "forest",
            "logistic",
            "l1_logistic",
            "tree",
        ],
        "choose": "one_se",
    },
}


def _list_penalised_steps(kind: str, *penalties: float) -> list[dict[str, Any]]:
    return [{"kind": kind, "penalty": penalty} for penalty in penalties]


def _build_named_grids(
    ridge: str, lasso: str, elastic: str, forest: str, other_learners: list[Any]
) -> dict[str, dict[str, Any]]:
    """Return the named grids for a continuous or a survival outcome, which differ only in their learners."""
    pruned = {"normalise": "robust", "reduce": _CORRELATION_FILTER}
    unselected = {"normalise": "robust", "select": "none"}
    return {
        "default": pruned
        | {
            "keep": [4, 64],
            "classify": _list_penalised_steps(ridge, 1),
            "also": [
                pruned | {"keep": 64, "classify": {"kind": forest, "trees": 50, "leaf": 5}},
                unselected
                | {"classify": [*_list_penalised_steps(ridge, 10), *_list_penalised_steps(lasso, 0.15)]},
            ],
            "choose": "average",
            "top": 2,
        },
        "sparse": GRIDS["sparse"] | {"classify": _list_penalised_steps(ridge, 0.1)},
        "exhaustive": {
            "normalise": ["zscore", "robust"],
            "reduce": ["none", _CORRELATION_FILTER],
            "keep": [1, 2, 4, 8, 16, 32, 64],
            "classify": [
                *_list_penalised_steps(ridge, 0.1, 1, 10),
                *_list_penalised_steps(lasso, 0.03, 0.1),
                *_list_penalised_steps(elastic, 0.1, 0.3),
                {"kind": forest, "trees": 100},
                *other_learners,
            ],
            "choose": "one_se",
        },
    }


_GRIDS_BY_OUTCOME = {
    "continuous": _build_named_grids(
        ridge="ridge_regression",
        lasso="lasso_regression",
        elastic="elastic_net",
        forest="regression_forest",
        other_learners=["boosted_regression", "least_squares", {"kind": "pls", "components": 1}, "pls"],
    ),
    "survival": _build_named_grids(
        ridge="ridge_cox",
        lasso="lasso_cox",
        elastic="elastic_cox",
        forest="survival_forest",
        other_learners=[
            "boosted_cox",
            "cox",
            {"kind": "pls_cox", "components": 1},
            "pls_cox",
            "superpc",
            {"kind": "superpc", "components": 2},
        ],
    ),
}
_DEFAULT_STEPS = {
    "continuous": {"select": "pearson", "classify": "ridge_regression"},
    "survival": {"select": "univariate_cox", "classify": "ridge_cox"},
}


def _to_list(document: Any) -> Any:
    return (
        list(document)
        if isinstance(document, list | tuple | range) and not isinstance(document, Step)
        else [document]
    )


def _parse_step(document: Any, info: pydantic.ValidationInfo) -> Step:
    return Step.parse(document, str(info.field_name), EVERY_STAGE)


_Step = Annotated[Any, pydantic.PlainValidator(_parse_step), pydantic.PlainSerializer(Step.to_document)]
_Options = pydantic.BeforeValidator(_to_list)
Steps = Annotated[tuple[_Step, ...], _Options, pydantic.Field(min_length=1)]


class Block(ConfigModel):
    """Every combination of these is a pipeline."""

    balance: Steps = (NONE,)
    normalise: Steps = (Step("zscore"),)
    reduce: Steps = (NONE,)
    select: Steps = (Step("anova"),)
    keep: Annotated[tuple[Count | Literal["all"], ...], _Options, pydantic.Field(min_length=1)] = (
        1,
        2,
        4,
        8,
        16,
    )
    classify: Steps = (Step("ridge"),)

    def _count_pipelines(self) -> int:
        selections = sum(1 if step == NONE or step.is_external else len(self.keep) for step in self.select)
        return selections * prod(map(len, (self.balance, self.normalise, self.reduce, self.classify)))

    def _expand_pipelines(self, column_count: int) -> list[Pipeline]:
        counts = [None if keep == "all" else min(keep, column_count) for keep in self.keep]
        return [
            Pipeline(balance, normalise, reduce, select, keep, classify)
            for balance, normalise, reduce, select in product(
                self.balance, self.normalise, self.reduce, self.select
            )
            for keep in ([None] if select == NONE or select.is_external else counts)
            for classify in self.classify
        ]


class SearchGrid(Block):
    """A grid file. `base` names a built-in grid whose keys the others replace."""

    base: str | None = pydantic.Field(default=None, exclude=True)
    also: tuple[Block, ...] = ()
    """More blocks, for pipelines that are not all combinations of one."""
    choose: Rule = "best"
    top: Annotated[int, pydantic.Field(ge=1, le=100)] = 5
    """How many pipelines `average` takes."""
    _document: dict[str, Any] = pydantic.PrivateAttr(default_factory=dict)
    """The document as written. Its defaults depend on the outcome kind, which may come from the data."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _start_from_base(cls, document: Any) -> Any:
        if not isinstance(document, dict) or document.get("base") is None:
            return document
        if (name := str(document["base"])) not in GRIDS:
            raise ValueError(f"there is no grid called {name!r}. {suggest_name(name, GRIDS)}")
        return GRIDS[name] | document | {"base": None}

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _store_document(cls, document: Any, validate: pydantic.ModelWrapValidatorHandler[Self]) -> Self:
        grid = validate(document)
        if isinstance(document, dict):
            grid._document = dict(document)
        return grid

    @pydantic.model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.size > MAX_CANDIDATES:
            raise ValueError(f"it has {self.size:,} pipelines, and the limit is {MAX_CANDIDATES:,}.")
        return self

    @classmethod
    def from_name(cls, name: str = "default") -> Self:
        return cls.parse({"base": name}, "The grid")

    def resolve_for_outcome(self, outcome: str) -> SearchGrid:
        """Apply the named grid and default steps for `outcome`. Raise RadloomError for unsupported steps."""
        grid = self
        default_steps = _DEFAULT_STEPS.get(outcome)
        if default_steps:
            document = _GRIDS_BY_OUTCOME[outcome].get(str(self._document.get("base")), {}) | self._document
            also = [default_steps | dict(block) for block in document.get("also", ())]
            grid = self.parse(default_steps | document | {"base": None, "also": also}, "The grid")
        for block, stage in product((grid, *grid.also), EVERY_STAGE):
            for step in getattr(block, stage):
                if step != NONE and outcome not in step.type.supported_outcomes:
                    valid = list_supported_steps(stage, outcome)
                    if stage != "classify":
                        valid.append("none")
                    raise RadloomError(
                        f"The grid has {step} under `{stage}`, which cannot learn from a {outcome} outcome. "
                        f"Choose from {format_list(valid, 20)}."
                    )
        return grid

    @property
    def size(self) -> int:
        return sum(block._count_pipelines() for block in (self, *self.also))

    def list_pipelines(self, column_count: int) -> list[Pipeline]:
        """The distinct pipelines for a table this wide."""
        return list(
            dict.fromkeys(
                pipeline for block in (self, *self.also) for pipeline in block._expand_pipelines(column_count)
            )
        )
