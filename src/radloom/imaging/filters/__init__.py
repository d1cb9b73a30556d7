"""Image filters. Each is its own settings, and computes only the box that it is asked for."""

from typing import Annotated

from pydantic import Field

from radloom.imaging.filters.custom import Custom
from radloom.imaging.filters.fourier import Riesz, Simoncelli
from radloom.imaging.filters.gabor import Gabor
from radloom.imaging.filters.lbp import Patterns2D, Patterns3D
from radloom.imaging.filters.pointwise import Pointwise
from radloom.imaging.filters.smoothing import Gradient, LaplacianOfGaussian, Mean, RecursiveLaplacian
from radloom.imaging.filters.wavelet import Laws, Wavelet

AnyFilter = Annotated[
    Mean
    | LaplacianOfGaussian
    | RecursiveLaplacian
    | Gradient
    | Laws
    | Wavelet
    | Gabor
    | Simoncelli
    | Riesz
    | Pointwise
    | Patterns2D
    | Patterns3D
    | Custom,
    Field(discriminator="kind"),
]
