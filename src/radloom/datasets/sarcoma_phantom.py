"""A synthetic sarcoma, imaged by the signal equations of diffusion, Dixon and contrast-enhanced MR."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt, gaussian_filter, zoom

from radloom.core.volumes import Image, Mask
from radloom.tissue.base import TISSUES

B_VALUES = (50, 600, 900)
SCANS = ("PRE", "POST", "FAT", "WATER")
UNKNOWN = len(TISSUES) + 1
"""The label of a myxoid tissue that enhances and has a high ADC, as none of the four classes does."""
_FINE_SHAPE = (48, 132, 132)
_FINE_MM = np.array([2.5, 1.0, 1.0])
# In voxels of the fine grid.
_VOXEL = np.array([2, 2, 2])
_DIFFUSION_VOXEL = np.array([2, 3, 3])
# By label, from the muscle around the tumour on: EF (%), FF (%), ADC, T1-weighted and T2-weighted signal.
_PROPERTIES = np.array(
    [
        [10, 8, 1.4, 1.0, 0.6],
        [40, 3, 1.05, 1.0, 1.0],
        [4, 3, 1.15, 1.0, 1.0],
        [0, 1, 2.4, 0.8, 1.8],
        [2, 88, 0.3, 1.8, 0.5],
        [45, 2, 2.3, 0.8, 1.6],
    ]
)
_BETWEEN_PATIENT_SD = np.array([3, 1.5, 0.08, 0.05, 0.05])
_WITHIN_TISSUE_SD = np.array([2, 1, 0.05, 0.02, 0.02])
_ADC_INCREASE = 0.1


@dataclass(frozen=True, eq=False)
class PhantomVisit:
    """The scans of one time point, and their ground truth. Diffusion has larger pixels than the rest."""

    scans: dict[str, Image]
    diffusion: list[Image]
    mask: Mask
    labels: Image
    """The tissue that fills most of each voxel, counting `TISSUES` from 1."""
    volumes_ml: NDArray[np.float64]
    """The volume of each label from 1, on the fine grid, without partial volume effects."""

    def find_deepest_point(self, label: int) -> NDArray[np.float64]:
        """Where a training region of this tissue lies furthest from the others."""
        grid = self.labels.grid
        depth = distance_transform_edt(self.labels.array == label, grid.spacing)
        return grid.affine[:3] @ [*np.unravel_index(depth.argmax(), grid.shape), 1]


def simulate_patient(seed: int, snr: float = 20, unknown: bool = False) -> tuple[PhantomVisit, PhantomVisit]:
    """Before and after a treatment that shrinks the tumour, and turns enhancing tissue into the next two.

    `snr` is the signal of cellular tumour, before contrast or diffusion weighting, over the noise.
    """
    random = np.random.default_rng(seed)
    properties = _PROPERTIES + _BETWEEN_PATIENT_SD * random.normal(size=_PROPERTIES.shape)
    radii = random.uniform(44, 54, size=3)
    z, y, x = np.ix_(
        *((np.arange(n) - (n - 1) / 2) * mm for n, mm in zip(_FINE_SHAPE, _FINE_MM, strict=True))
    )
    z, y, x = z / radii[0], y / radii[1], x / radii[2]
    angle = random.uniform(0, 2 * np.pi)
    along = x * np.cos(angle) + y * np.sin(angle) + 0.06 * _sample_random_field(random)
    across = y * np.cos(angle) - x * np.sin(angle) + 0.06 * _sample_random_field(random)
    depth = np.sqrt(along**2 + across**2 + z**2)
    core = np.sqrt((along + 0.25) ** 2 + (across + 0.1) ** 2 + z**2)
    core_size, fat_start, non_enhancing_start = random.uniform([0.46, 0.35, 0.25], [0.54, 0.5, 0.4])
    response = random.uniform(0.4, 1)
    visits = []
    for effect in (0, response):
        labels = np.where(across > non_enhancing_start - 0.55 * effect, 2, 1)
        labels[core < core_size + 0.1 * effect] = 3
        labels[along > fat_start] = 4
        if unknown:
            labels[np.sqrt((along - 0.1) ** 2 + (across + 0.6) ** 2 + z**2) < 0.36] = UNKNOWN
        labels[depth > 1 - 0.04 * effect] = 0
        treated = properties.copy()
        treated[1:4, 2] += _ADC_INCREASE * effect
        visits.append(_simulate_scans(labels, treated, snr, random))
    return visits[0], visits[1]


def _sample_random_field(random: np.random.Generator) -> NDArray[np.float32]:
    """Smooth noise with a standard deviation of 1."""
    coarse = gaussian_filter(
        random.normal(size=np.array(_FINE_SHAPE) // (4, 6, 6)), (1, 1.7, 1.7), mode="wrap"
    )
    return zoom((coarse / coarse.std()).astype(np.float32), (4, 6, 6), order=1)


def _simulate_scans(
    labels: NDArray, properties: NDArray, snr: float, random: np.random.Generator
) -> PhantomVisit:
    grain = _sample_random_field(random)
    # Shifted copies of one field vary each property on its own.
    enhancing, fat, adc, t1, t2 = (
        properties[:, column].astype(np.float32)[labels]
        + np.float32(sd) * np.roll(grain, 25 * column, axis=2)
        for column, sd in enumerate(_WITHIN_TISSUE_SD)
    )
    fat = fat.clip(0, 100) / 100

    def acquire_image(signal: NDArray, voxel: NDArray = _VOXEL) -> Image:
        mean = _downsample(signal, voxel)
        real, imaginary = random.normal(size=(2, *mean.shape)) / snr
        return _to_image((1000 * np.hypot(mean + real, imaginary)).astype(np.float32), voxel)

    signals = (t1, t1 * (100 + enhancing) / (100 - enhancing), t1 * fat, t1 * (1 - fat))
    scans = {name: acquire_image(signal) for name, signal in zip(SCANS, signals, strict=True)}
    diffusion = [acquire_image(t2 * (1 - fat) * np.exp(-b / 1000 * adc), _DIFFUSION_VOXEL) for b in B_VALUES]
    fractions = np.array([_downsample(labels == label, _VOXEL) for label in range(len(properties))])
    # A voxel that is half tumour is given to either side by chance, as a contour would.
    inside = fractions[0] + random.uniform(-0.01, 0.01, fractions[0].shape) < 0.5
    truth = _to_image((inside * (1 + fractions[1:].argmax(axis=0))).astype(np.uint8), _VOXEL)
    volumes = np.bincount(labels.ravel(), minlength=len(properties))[1:] * _FINE_MM.prod() / 1000
    return PhantomVisit(scans, diffusion, Mask(inside, truth.grid), truth, volumes)


def _downsample(fine: NDArray, voxel: NDArray) -> NDArray:
    for axis, size in enumerate(voxel):
        along = np.moveaxis(fine, axis, 0)
        parts = np.array([along[start::size] for start in range(size)], np.float32)
        fine = np.moveaxis(parts.mean(axis=0), 0, axis)
    return fine


def _to_image(array: NDArray, voxel: NDArray) -> Image:
    spacing = (voxel * _FINE_MM)[::-1]
    return Image.from_array(array, spacing=tuple(spacing), axes="zyx", origin=tuple(spacing / 2))
