"""Removing the smooth shading of an MR image, by N4."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from radloom.core.errors import RadloomError
from radloom.core.volumes import Image
from radloom.imaging.intensity.histogram_landmarks import find_foreground
from radloom.imaging.itk_threads import use_single_thread
from radloom.io.yaml_files import ConfigModel

_SAMPLE_MM = 4.0
_MAX_SAMPLES = 40_000
_MAX_LEVELS = 3
_SPLINE_ORDER = 3
_MIN_VOXELS = 100


class Bias(ConfigModel):
    """N4. The field is a spline with `knots` about so many millimetres apart, refined in `iterations`."""

    knots: float = Field(80, ge=20)
    iterations: int = Field(50, ge=1, le=1000)

    def apply(self, image: Image) -> Image:
        """The image divided by its field, whose geometric mean over the foreground is 1."""
        return replace(image, array=image.array / self.estimate_field(image))

    def estimate_field(self, image: Image) -> NDArray[np.float32]:
        import SimpleITK as sitk
        from scipy.ndimage import zoom

        shape = np.array(image.grid.shape)
        is_extended = shape > 1
        extent = (shape * image.grid.spacing)[is_extended]
        step = max(_SAMPLE_MM, (extent.prod() / _MAX_SAMPLES) ** (1 / max(len(extent), 1)))
        counts = np.clip(np.rint(extent / step), 2, shape[is_extended])
        sample_indices = (
            np.linspace(0, size - 1, int(n)).round()
            for size, n in zip(shape[is_extended], counts, strict=True)
        )
        samples = image.array.squeeze()[np.ix_(*(indices.astype(int) for indices in sample_indices))].astype(
            np.float32
        )
        foreground = find_foreground(samples)
        if samples.ndim < 2 or foreground.sum() < _MIN_VOXELS or np.ptp(samples[foreground]) == 0:
            raise RadloomError(
                f"{image.source} is too small, flat or dark to show a bias field. "
                "Give the whole MR image, with its positive values, or leave `bias` out."
            )
        levels = int(np.clip(np.log2(extent.max() / self.knots).round() + 1, 1, _MAX_LEVELS))
        spans = np.clip(np.rint(extent / self.knots / 2 ** (levels - 1)), 1, counts).astype(int)
        n4 = sitk.N4BiasFieldCorrectionImageFilter()
        n4.SetMaximumNumberOfIterations([self.iterations] * levels)
        n4.SetNumberOfControlPoints((spans[::-1] + _SPLINE_ORDER).tolist())
        downsampled = sitk.GetImageFromArray(np.where(foreground, samples, np.float32(1)))
        with use_single_thread():
            n4.SetNumberOfThreads(1)
            n4.Execute(downsampled, sitk.GetImageFromArray(foreground.view(np.uint8)))
            log_field = sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(downsampled))
        field = np.exp(log_field - log_field[foreground].mean())
        return zoom(field, shape[is_extended] / counts, order=1, mode="nearest").reshape(shape)
