"""The `sequences` recipe, whole, on a synthetic cohort of 99 patients and four sequences.

    python benchmarks/search_sequences.py FOLDER [--jobs N]

Each sequence has a texture of its own grain. The outcome follows the sum of the grains of T2 and FLAIR, so
neither tells it alone, and T1 and T1Gd tell nothing. Memory is that of the largest process.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

import radloom

SEQUENCES = ("T1", "T1Gd", "T2", "FLAIR")
PLANTED = {"T2", "FLAIR"}
PATIENT_COUNT = 99
POSITIVE_COUNT = 72
SIDE = 28


def write_cohort(directory):
    random = np.random.default_rng(0)
    rows = []
    grains = pd.DataFrame(random.normal(size=(PATIENT_COUNT, 4)), columns=SEQUENCES)
    grains.index = [f"SYN_{number:03}" for number in range(PATIENT_COUNT)]
    geometry = {"spacing": (2.0, 2.0, 2.0), "axes": "zyx"}
    for patient, grain in grains.iterrows():
        offsets = np.moveaxis(np.indices((SIDE,) * 3), 0, -1) - SIDE / 2
        inside = np.linalg.norm(offsets / random.uniform(8, 12, size=3), axis=-1) < 1
        radloom.write_image(radloom.Mask.from_array(inside, **geometry), directory / f"{patient}_mask.nii.gz")
        for sequence in SEQUENCES:
            texture = gaussian_filter(random.normal(size=inside.shape), 0.9 * np.exp(0.15 * grain[sequence]))
            voxels = random.normal(500, 50) + random.uniform(40, 80) * texture / texture.std()
            name = f"{patient}_{sequence}.nii.gz"
            radloom.write_image(
                radloom.Image.from_array(voxels.astype(np.float32), **geometry), directory / name
            )
            rows.append((patient, sequence, name, f"{patient}_mask.nii.gz"))
    pd.DataFrame(rows, columns=["patient_id", "modality", "image", "mask"]).to_csv(
        directory / "cohort.csv", index=False
    )
    positive = grains[sorted(PLANTED)].sum(axis=1).rank(ascending=False) <= POSITIVE_COUNT
    positive.astype(int).rename("mutant").rename_axis("patient_id").to_csv(directory / "outcomes.csv")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", default="1")
    options = parser.parse_args()
    directory = options.folder
    start = time.perf_counter()
    write_cohort(directory)
    study = radloom.init(
        "sequences",
        directory / "cohort.csv",
        "mutant",
        directory / "study.yaml",
        outcomes=directory / "outcomes.csv",
    )
    command = [
        sys.executable,
        "-m",
        "radloom",
        "run",
        study,
        "-o",
        directory / "results",
        "--jobs",
        options.jobs,
    ]
    subprocess.run(command, check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    summary = json.loads((directory / "results" / "summary.json").read_text())
    chosen = summary["chosen_pipelines"][0]
    print(f"{summary['n_candidates']:,} candidates on {summary['n_features']:,} features; chose {chosen}")
    print(f"{time.perf_counter() - start:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU")
    print(f"{usage.ru_maxrss / 1024:.0f} MB")
    sys.exit(set(chosen["feature_set"].split(",")[0].split("+")) != PLANTED)


if __name__ == "__main__":
    main()
