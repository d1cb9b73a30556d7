"""A synthetic cohort for tissue maps: raw scans before and after treatment, and training points."""

from pathlib import Path

import nibabel
import pandas as pd

from radloom.datasets.sarcoma_phantom import B_VALUES, SCANS, PhantomVisit, simulate_patient
from radloom.io.atomic import write_text
from radloom.io.images.files import write_image
from radloom.io.outputs import Outputs
from radloom.io.tables.files import write_table
from radloom.tissue.base import TISSUES

TRAINING = "training.csv"
POINTS = "points.csv"
TREATED = "treated.csv"
TRUTH = "truth.csv"
_TIMEPOINTS = ("before", "after")
_FILES = (*(f"{name}.nii.gz" for name in (*SCANS, "DWI", "mask", "truth")), "DWI.bval")


def write_phantom_cohort(
    output_directory: Path, n_training: int = 10, n_treated: int = 3, seed: int = 0, overwrite: bool = False
) -> None:
    """Training patients have one visit, and four points. The last treated patient has an unknown tissue."""
    patients = [f"SYN_{number + 1:02}" for number in range(n_training + n_treated)]
    timepoints = {
        name: _TIMEPOINTS[:1] if index < n_training else _TIMEPOINTS for index, name in enumerate(patients)
    }
    names = [
        f"scans/{name}_{timepoint}/{file}"
        for name in patients
        for timepoint in timepoints[name]
        for file in _FILES
    ]
    tables: dict[str, list[dict[str, object]]] = {TRAINING: [], POINTS: [], TREATED: [], TRUTH: []}
    with Outputs(
        output_directory, [*names, *tables], "demo", overwrite=overwrite
    ).stage() as staging_directory:
        for number, patient in enumerate(patients):
            is_training = number < n_training
            visits = simulate_patient(
                1000 * seed + number, unknown=not is_training and patient == patients[-1]
            )
            for timepoint, visit in zip(timepoints[patient], visits, strict=False):
                prefix = f"scans/{patient}_{timepoint}"
                key = {"patient_id": patient, "timepoint": timepoint}
                _write_visit(visit, staging_directory / prefix)
                tables[TRAINING if is_training else TREATED] += [
                    key
                    | {"modality": name, "image": f"{prefix}/{name}.nii.gz", "mask": f"{prefix}/mask.nii.gz"}
                    for name in (*SCANS, "DWI")
                ]
                tables[TRUTH] += [
                    key | {"class": name, "volume_ml": volume}
                    for name, volume in zip((*TISSUES, "unknown"), visit.volumes_ml, strict=True)
                ]
                for label, name in enumerate(TISSUES if is_training else (), 1):
                    point = dict(zip("xyz", visit.find_deepest_point(label), strict=True))
                    tables[POINTS].append({"patient_id": patient, "class": name, **point})
        for name, rows in tables.items():
            write_table(pd.DataFrame(rows), staging_directory / name)


def _write_visit(visit: PhantomVisit, directory: Path) -> None:
    for name, volume in (*visit.scans.items(), ("mask", visit.mask), ("truth", visit.labels)):
        write_image(volume, directory / f"{name}.nii.gz")
    parts = [directory / f"b{b}.nii" for b in B_VALUES]
    for image, path in zip(visit.diffusion, parts, strict=True):
        write_image(image, path)
    nibabel.save(
        nibabel.concat_images([nibabel.load(path, mmap=False) for path in parts]), directory / "DWI.nii.gz"
    )
    for path in parts:
        path.unlink()
    write_text(directory / "DWI.bval", " ".join(map(str, B_VALUES)) + "\n")
