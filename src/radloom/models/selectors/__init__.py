"""Feature selectors. Each is a scikit-learn transformer, and none depends on the columns' units."""

from radloom.models.selectors.embedded import L0, Fsv, Lasso, Rfe
from radloom.models.selectors.graphs import Ecfs, InfFs, Llcfs, Udfs
from radloom.models.selectors.multivariate import Cfs, Mrmr, Relief, ReliefF
from radloom.models.selectors.univariate import (
    Anova,
    Fisher,
    KruskalWallis,
    MutualInformation,
    Pearson,
    Spearman,
    UnivariateCox,
)

__all__ = [
    "L0",
    "Anova",
    "Cfs",
    "Ecfs",
    "Fisher",
    "Fsv",
    "InfFs",
    "KruskalWallis",
    "Lasso",
    "Llcfs",
    "Mrmr",
    "MutualInformation",
    "Pearson",
    "Relief",
    "ReliefF",
    "Rfe",
    "Spearman",
    "Udfs",
    "UnivariateCox",
]
