"""How a search is validated, as written in a study file."""

import datetime
from typing import Annotated, Any, Literal, Self

import pydantic

from radloom.io.yaml_files import ConfigModel, Text

Method = Literal["nested", "bbc", "632+", "holdout", "sites"]
_MAX_NESTED_CANDIDATES = 5000
_MAX_PERMUTED_CANDIDATES = 100
_DEFAULT_DRAW_COUNTS = {"bbc": 1000, "holdout": 1000, "632+": 50}


def _validate_id(value: Any) -> Any:
    if not isinstance(value, str):
        raise ValueError(f"put quotes round the id {value!r}, since YAML may change a number such as 007.")
    return value


def _format_date(value: Any) -> Any:
    return value.isoformat() if isinstance(value, datetime.date) else value


class ValidationConfig(ConfigModel):
    """The defaults of omitted fields depend on `method`."""

    method: Method | None = None
    folds: int = pydantic.Field(default=5, ge=3, le=100)
    """The outer folds of nested cross-validation."""
    inner_folds: int = pydantic.Field(default=5, ge=2, le=100)
    """The folds of each search."""
    repeats: int | None = pydantic.Field(default=None, ge=1, le=1000)
    draws: int | None = pydantic.Field(default=None, ge=10, le=10_000)
    """Bootstrap samples."""
    test_share: float | None = pydantic.Field(default=None, gt=0, lt=1)
    test_ids: tuple[Annotated[str, pydantic.BeforeValidator(_validate_id)], ...] | None = None
    date: Text | None = None
    """The column by which the latest patients are the hold-out."""
    test_from: Annotated[Text, pydantic.BeforeValidator(_format_date)] | None = None
    permutations: int | None = pydantic.Field(default=None, ge=0, le=10_000)

    @pydantic.model_validator(mode="after")
    def _check_hold_out(self) -> Self:
        if self.test_from and (not self.date or self.test_share):
            raise ValueError("test_from needs the column of dates, as `date`, and takes no test_share.")
        if self.date and self.test_ids:
            raise ValueError("give date or test_ids, not both.")
        if (self.date or self.method == "sites") and (self.repeats or 1) > 1:
            raise ValueError("a split by site or by date is the same each time. Remove repeats.")
        if (self.test_share or self.test_ids or self.date) and self.method not in (None, "holdout"):
            raise ValueError(f"a test set needs the method 'holdout', not {self.method!r}.")
        if self.test_ids and self.test_share:
            raise ValueError("give test_ids or test_share, not both.")
        if self.test_ids and (self.repeats or 1) > 1:
            raise ValueError("listed test patients are scored once. Remove repeats.")
        return self

    def with_defaults(self, candidate_count: int, outcome: str = "binary") -> Self:
        """Return a copy with all defaults set. A large search gets `bbc`: nesting repeats it 26 times."""
        default_method = "nested" if candidate_count <= _MAX_NESTED_CANDIDATES else "bbc"
        method = self.method or (
            "holdout" if self.test_share or self.test_ids or self.date else default_method
        )
        # Out-of-fold risk groups have no log-rank p-value without permutations.
        needs_permutations = (
            outcome == "survival" and method != "holdout" and candidate_count <= _MAX_PERMUTED_CANDIDATES
        )
        default_permutations = 99 if needs_permutations else 0
        resolved = {
            "permutations": default_permutations if self.permutations is None else self.permutations,
            "method": method,
            "repeats": self.repeats or (5 if method == "nested" else 1),
            "draws": self.draws or _DEFAULT_DRAW_COUNTS.get(method),
            "test_share": self.test_share
            or (0.2 if method == "holdout" and not (self.test_ids or self.test_from) else None),
        }
        return self.model_copy(update=resolved)
