"""Learners of a number or a time to an event. Each is a scikit-learn estimator, saved as plain arrays."""

from radloom.models.learners.linear import (
    Cox,
    ElasticCox,
    ElasticNet,
    LassoCox,
    LassoRegression,
    LeastSquares,
    Pls,
    PlsCox,
    RidgeCox,
    RidgeRegression,
    SuperPc,
)
from radloom.models.learners.trees import BoostedCox, BoostedRegression, RegressionForest, SurvivalForest

__all__ = [
    "BoostedCox",
    "BoostedRegression",
    "Cox",
    "ElasticCox",
    "ElasticNet",
    "LassoCox",
    "LassoRegression",
    "LeastSquares",
    "Pls",
    "PlsCox",
    "RegressionForest",
    "RidgeCox",
    "RidgeRegression",
    "SuperPc",
    "SurvivalForest",
]
