"""Classifiers. Each is a scikit-learn estimator for two or more classes, and saves as plain arrays."""

from radloom.models.classifiers.kernel_methods import NaiveBayes, NearestNeighbours, RbfSvm
from radloom.models.classifiers.linear import LassoLogistic, Lda, LinearSvm, Logistic, RidgeLogistic
from radloom.models.classifiers.mlp import Perceptron
from radloom.models.classifiers.trees import AdaBoost, ExtraTrees, Forest, Tree

__all__ = [
    "AdaBoost",
    "ExtraTrees",
    "Forest",
    "LassoLogistic",
    "Lda",
    "LinearSvm",
    "Logistic",
    "NaiveBayes",
    "NearestNeighbours",
    "Perceptron",
    "RbfSvm",
    "RidgeLogistic",
    "Tree",
]
