"""The study file: its keys, and reading and writing it."""

import os
from pathlib import Path
from typing import Annotated, Any, Final, Literal, Self

import pydantic

from radloom.batch.protocol import ExtractionProtocol, resolve_in_directory
from radloom.core.errors import RadloomError, format_list
from radloom.extraction.presets import load_settings
from radloom.imaging.perturbation import Perturbations
from radloom.io.yaml_files import ConfigModel, Names, OneOrMore, Text, read_yaml
from radloom.models.base import Kind
from radloom.models.search.grid import GRIDS, SearchGrid
from radloom.models.validation.config import ValidationConfig
from radloom.models.validation.fold_preprocessing import ComBatConfig, StabilityRule
from radloom.tabular.column_selection import ColumnSelection
from radloom.tabular.covariates import CovariateConfig
from radloom.tabular.feature_sets import FeatureSets
from radloom.tabular.targets import TargetConfig, check_target_options

FORMAT_VERSION: Final = 1
_PATH_KEYS = ("data", "outcomes")


class Describe(ConfigModel):
    """Options for univariate tests, feature correlations, and the model of each feature set."""

    correlate_with: Names = ()
    threshold: float = pydantic.Field(0.8, gt=0, lt=1)
    variables: Names = ()
    """Columns of the outcome sheet on which to compare training and test patients."""


def _expand_boolean(value: Any) -> Any:
    """Read `true` as a section with every default, and `false` as no section."""
    if value is True:
        return {}
    return None if value is False else value


_Switch = pydantic.BeforeValidator(_expand_boolean)


class Robustness(StabilityRule):
    """Which features are stable enough to model, and the repeated measurements that show it."""

    perturb: Annotated[Perturbations | None, _Switch] = None
    repeats: Annotated[tuple[Path, ...], OneOrMore] = ()
    """Further cohorts or tables of the same patients: a second observer's masks, or a retest."""

    @pydantic.model_validator(mode="after")
    def _check_single_source(self) -> Self:
        if bool(self.perturb) == bool(self.repeats):
            raise ValueError("give either `perturb` or `repeats` (--retest).")
        return self

    @property
    def resolved(self) -> Self:
        return self.model_copy(update={"form": self.form or ("oneway" if self.perturb else "agreement")})


class Study(ExtractionProtocol):
    """Everything that decides a result. `docs/studies.md` explains each key."""

    format: Literal[1] = FORMAT_VERSION
    data: Path
    """A cohort or a feature table."""
    outcomes: Path | None = None
    target: Text
    kind: Kind | None = None
    """The outcome kind. By default it is inferred from `time` and the target's values."""
    positive: Text | None = None
    time: Text | None = None
    horizon: pydantic.PositiveFloat | None = None
    id: Text | None = None
    settings: dict[Text, str | dict[str, Any]] = {}  # noqa: RUF012 - pydantic copies defaults
    """For each channel: a preset, a settings file or the settings themselves."""
    features: Names = ()
    ignore: Names = ()
    clinical: Names = ()
    categorical: Names = ()
    site: Text | None = None
    combat: Annotated[ComBatConfig | None, _Switch] = None
    robustness: Robustness | None = None
    trust: Names = ()
    volume: Names = ()
    feature_sets: FeatureSets = pydantic.Field(default_factory=FeatureSets)
    grid: SearchGrid = pydantic.Field(default_factory=SearchGrid.from_name)
    validation: ValidationConfig = pydantic.Field(default_factory=ValidationConfig)
    describe: Describe | None = None
    subgroups: Names | None = None
    """The columns by which results are broken down. By default, the clinical variables and the site."""
    seed: pydantic.NonNegativeInt = 0

    @pydantic.model_validator(mode="after")
    def _check_outcome(self) -> Self:
        check_target_options(self.kind, self.positive, self.time, self.horizon)
        return self

    @pydantic.model_validator(mode="after")
    def _check_site(self) -> Self:
        if not self.site and (self.combat or self.validation.method == "sites"):
            raise ValueError("name the column of sites with --site (`site` in a study file).")
        return self

    @classmethod
    def resolve(cls, document: dict[str, Any], directory: Path, source: object) -> Self:
        """Validate a study whose paths are relative to `directory`, reading the grid file that it names."""
        if isinstance(version := document.get("format"), int) and version > FORMAT_VERSION:
            raise RadloomError(
                f"{source} has study format {version}, and this Radloom reads up to {FORMAT_VERSION}. "
                "Upgrade Radloom."
            )
        if isinstance(document.get("grid"), str | Path):
            document = document | {"grid": _load_grid(str(document["grid"]), directory)}
        study = cls.parse(document, source).resolve_paths(directory)
        changes: dict[str, Any] = {
            key: directory / path for key in _PATH_KEYS if (path := getattr(study, key)) is not None
        }
        changes["settings"] = {
            name: _resolve_settings_paths(choice, directory) for name, choice in study.settings.items()
        }
        if study.robustness:
            repeats = tuple(directory / path for path in study.robustness.repeats)
            changes["robustness"] = study.robustness.model_copy(update={"repeats": repeats})
        return study.model_copy(update=changes)

    @property
    def inputs(self) -> list[Path]:
        return [self.data, self.outcomes] if self.outcomes else [self.data]

    @property
    def repeats(self) -> tuple[Path, ...]:
        return self.robustness.repeats if self.robustness else ()

    @property
    def column_selection(self) -> ColumnSelection:
        return ColumnSelection(self.data, features=self.features, ignore=self.ignore, volume=self.volume)

    @property
    def target_config(self) -> TargetConfig:
        return TargetConfig(**{name: getattr(self, name) for name in TargetConfig.model_fields})

    @property
    def covariate_config(self) -> CovariateConfig:
        return CovariateConfig(self.site, self.combat, self.validation, self.trust)

    def to_document(self, directory: Path) -> dict[str, Any]:
        """Plain data for a study file that will be saved in `directory`."""
        paths = {
            key: _to_relative_path(path, directory) for key in _PATH_KEYS if (path := getattr(self, key))
        }
        document = self.model_dump(
            mode="json", exclude_none=True, exclude=set(ExtractionProtocol.model_fields)
        )
        if self.repeats:
            document["robustness"]["repeats"] = [_to_relative_path(path, directory) for path in self.repeats]
        return document | paths | self.protocol.model_dump(mode="json", exclude_none=True)


def read_study(path: str | Path) -> Study:
    path = Path(path)
    return Study.resolve(read_yaml(path), path.parent, path)


def _resolve_settings_paths(settings: str | dict[str, Any], directory: Path) -> str | dict[str, Any]:
    """Return `settings` with its paths resolved against `directory`."""
    if (
        isinstance(settings, dict)
        and isinstance(step := settings.get("normalise"), dict)
        and "references" in step
    ):
        return load_settings(settings, folder=directory).model_dump(mode="json")
    return resolve_in_directory(settings, directory)


def _load_grid(name: str, directory: Path) -> SearchGrid:
    if name in GRIDS:
        return SearchGrid.from_name(name)
    if not Path(name).suffix:
        raise RadloomError(
            f"There is no grid called {name!r}. Give one of {format_list(GRIDS)}, or a YAML file."
        )
    return SearchGrid.parse(read_yaml(directory / name), directory / name)


def _to_relative_path(path: Path, directory: Path) -> str:
    """Return `path` relative to `directory`, or absolute if their only common ancestor is the root."""
    # The file itself may be a link, and a cohort's images are looked for beside the link.
    path = path.parent.resolve() / path.name
    directory = directory.resolve()
    if path.parts[:2] != directory.parts[:2]:
        return path.as_posix()
    return Path(os.path.relpath(path, directory)).as_posix()
