"""What a run reports while it works. Events are frozen, and `dataclasses.asdict` gives JSON data."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Self


class Stage(StrEnum):
    """A step of a run. Its value is a stable id, and its `label` is shown to users."""

    label: str

    def __new__(cls, value: str, label: str = "") -> Self:
        stage = str.__new__(cls, value)
        stage._value_ = value
        stage.label = label
        return stage

    READ_HEADERS = "read_headers", "Reading headers"
    CHECK = "check", "Checking"
    SEGMENT = "segment", "Segmenting"
    EXTRACT = "extract", "Measuring"
    MAP_FEATURES = "map_features", "Mapping"
    SEARCH = "search", "Searching"
    SCORE = "score", "Scoring"
    FIT = "fit", "Fitting"
    TEST = "test", "Testing"
    PERMUTE = "permute", "Permuting"
    COMPUTE_PARAMETER_MAPS = "compute_parameter_maps", "Making maps"
    READ_REGIONS = "read_regions", "Reading regions"
    COMPARE_CLASSIFIERS = "compare_classifiers", "Holding out regions"
    SAMPLE_VOXELS = "sample_voxels", "Sampling voxels"
    MAP_TISSUE = "map_tissue", "Mapping tissue"


@dataclass(frozen=True)
class StageStarted:
    """`done` is above 0 if the stage resumes."""

    stage: Stage
    done: int
    total: int


@dataclass(frozen=True)
class StageProgress:
    stage: Stage
    done: int
    total: int


@dataclass(frozen=True)
class StageFinished:
    stage: Stage


@dataclass(frozen=True)
class Message:
    text: str


type Event = StageStarted | StageProgress | StageFinished | Message
type EventHandler = Callable[[Event], None]

Progress = Callable[[str, int, int], None]
"""The public keyword `progress`: called with a stage's label, its finished item count and its total."""


def no_progress(stage: str, done: int, total: int) -> None:
    """The default of the public keyword `progress`."""


def say_nothing(message: str) -> None:
    """The default of the public keyword `announce`."""


def ignore_event(event: Event) -> None:
    """The default `EventHandler`."""
