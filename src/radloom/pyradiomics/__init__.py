"""PyRadiomics' interface on Radloom's engine: `from radloom.pyradiomics import featureextractor`."""

from radloom.pyradiomics import featureextractor

__all__ = ["featureextractor"]
