"""Kinds of outcome. Each supplies the splits, scores and metrics to the one search and validation."""

from radloom.models.outcomes.base import Calibrator, FoldPredictions, Outcome
from radloom.models.outcomes.binary import BinaryCalibrator, BinaryOutcome
from radloom.models.outcomes.continuous import ContinuousCalibrator, ContinuousOutcome
from radloom.models.outcomes.multiclass import MulticlassCalibrator, MulticlassOutcome
from radloom.models.outcomes.splitting import Split
from radloom.models.outcomes.survival import SurvivalCalibrator, SurvivalOutcome

OUTCOMES: dict[str, type[Outcome]] = {
    outcome_type.kind: outcome_type
    for outcome_type in (BinaryOutcome, MulticlassOutcome, ContinuousOutcome, SurvivalOutcome)
}

__all__ = [
    "OUTCOMES",
    "BinaryCalibrator",
    "BinaryOutcome",
    "Calibrator",
    "ContinuousCalibrator",
    "ContinuousOutcome",
    "FoldPredictions",
    "MulticlassCalibrator",
    "MulticlassOutcome",
    "Outcome",
    "Split",
    "SurvivalCalibrator",
    "SurvivalOutcome",
]
