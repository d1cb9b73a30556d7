"""A small synthetic cohort whose outcome shows in the lesions' texture, and not in their size."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from radloom.core.volumes import Image, Mask
from radloom.io.images.files import write_image
from radloom.io.outputs import Outputs
from radloom.io.tables.files import write_table

COHORT = "cohort.csv"
OUTCOMES = "outcomes.csv"
TARGET = "responded"
_SHAPE = (28, 56, 56)
_SPACING_ZYX = np.array([2.0, 1.0, 1.0])
_GRAIN_MM = (1.05, 1.5)
"""The median texture scale of each class. Patients vary around it, so the classes overlap."""


def write_synthetic_cohort(
    output_directory: Path, n_patients: int = 60, seed: int = 0, overwrite: bool = False
) -> None:
    """Write CT-like scans and masks, `cohort.csv` and `outcomes.csv`."""
    random = np.random.default_rng(seed)
    patients = [f"SYN_{number + 1:03}" for number in range(n_patients)]
    labels = random.permutation(n_patients) % 2
    cohort = pd.DataFrame({"patient_id": patients, "modality": "CT"})
    for kind in ("image", "mask"):
        cohort[kind] = [f"scans/{patient}_{kind}.nii.gz" for patient in patients]
    with Outputs(
        output_directory, [*cohort["image"], *cohort["mask"], COHORT, OUTCOMES], "demo", overwrite=overwrite
    ).stage() as staging_directory:
        for case, label in zip(cohort.to_dict("records"), labels, strict=True):
            image, mask = _simulate_lesion(_GRAIN_MM[label] * random.lognormal(sigma=0.17), random)
            write_image(image, staging_directory / case["image"])
            write_image(mask, staging_directory / case["mask"])
        write_table(cohort, staging_directory / COHORT)
        write_table(pd.DataFrame({"patient_id": patients, TARGET: labels}), staging_directory / OUTCOMES)


def _simulate_lesion(grain_mm: float, random: np.random.Generator) -> tuple[Image, Mask]:
    def sample_noise(scale_mm: float) -> np.ndarray:
        smooth = gaussian_filter(random.normal(size=_SHAPE), scale_mm / _SPACING_ZYX, mode="wrap")
        return smooth / smooth.std()

    millimetres = (np.moveaxis(np.indices(_SHAPE), 0, -1) - (np.array(_SHAPE) - 1) / 2) * _SPACING_ZYX
    radii = random.uniform(11, 17) * random.uniform(0.85, 1.15, size=3)
    inside = np.linalg.norm(millimetres / radii, axis=-1) < 1 + 0.08 * sample_noise(5)
    hounsfield = np.where(
        inside, random.normal(70, 8) + 45 * sample_noise(grain_mm), -60 + 12 * sample_noise(1)
    )
    spacing = tuple(_SPACING_ZYX[::-1])
    return (
        Image.from_array(hounsfield.round().astype(np.int16), spacing=spacing, axes="zyx"),
        Mask.from_array(inside, spacing=spacing, axes="zyx"),
    )
