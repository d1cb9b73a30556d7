"""The error of registration on the sarcoma data in RADLOOM_REFERENCE_DATA, by start and route.

    python benchmarks/registration.py

Each moving scan is shifted by 10 mm and turned by 10 degrees about the tumour, in seeded directions. The
error is the mean distance of the tumour's voxels from where the data's own alignment has them. No method
sees that alignment. The cohort's PET and MR masks are nearly one outline, which flatters a start from
masks, so each such row is repeated with an outline that `radloom.segment` grows on the PET.
"""

import os
import tarfile
import tempfile
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation
from segmentation import compute_point_and_diameter

import radloom
from radloom.imaging.registration.alignment import (
    Alignment,
    Registration,
    compute_mask_centroid,
    find_alignment,
)

FREE = Registration(start="masks", anchor=False)


def draw_displacement(centre, seed):
    axis, shift = (
        10 * vector / np.linalg.norm(vector) for vector in np.random.default_rng(seed).normal(size=(2, 3))
    )
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(axis, degrees=True).as_matrix()
    matrix[:3, 3] = centre - matrix[:3, :3] @ centre + shift
    return Alignment(matrix)


def run_trial(fixed, fixed_mask, moving, outlines, routes, seed):
    """Each method's name and error. The first of the `outlines` is the tumour that is followed."""
    tumour = next(iter(outlines.values()))
    planted = draw_displacement(compute_mask_centroid(tumour, moving), seed)
    points = tumour.grid.affine @ np.insert(np.nonzero(tumour.array), 3, 1, axis=0)
    moved = planted.move_image(moving)

    def compute_error(matrix):
        return np.linalg.norm(matrix @ planted.matrix @ points - points, axis=0).mean()

    yield "Not registered", compute_error(np.eye(4))
    for name, outline in outlines.items():
        shift = np.eye(4)
        shift[:3, 3] = compute_mask_centroid(fixed_mask, fixed) - compute_mask_centroid(
            planted.move_mask(outline), moved
        )
        yield f"Centres of {name} only, no search", compute_error(shift)
    for route, via in routes.items():
        methods = {f"`{start}`": (Registration(start=start), tumour) for start in ("frame", "centres")}
        for name, outline in outlines.items():
            methods |= {f"{name}, no anchor": (FREE, outline), f"{name}, anchored": (Registration(), outline)}
        for name, (settings, outline) in methods.items():
            masks = {"fixed_mask": fixed_mask, "moving_mask": planted.move_mask(outline)}
            alignment = find_alignment(fixed, moved, settings, via=via and planted.move_image(via), **masks)
            yield f"{route}: {name}", compute_error(alignment.matrix)


def register_pet_to_mr(directory, seed):
    images = {path.name.removesuffix("_image.nii.gz"): path for path in directory.glob("*_image.nii.gz")}
    images = {name: radloom.read_image(path) for name, path in images.items()}
    reference_mask, target = (
        radloom.read_mask(directory / f"{name}_mask.nii.gz") for name in ("PET", "MR_T1")
    )
    grown = radloom.segment(images["PET"], *compute_point_and_diameter(reference_mask)).mask
    outlines = {"the cohort's masks": reference_mask, "a grown mask": grown}
    return run_trial(
        images["MR_T1"], target, images["PET"], outlines, {"Direct": None, "Via CT": images["CT"]}, seed
    )


def register_t2_to_t1(data):
    scans = []
    with tempfile.TemporaryDirectory() as temporary_path:
        for name in ("sts_001_mr_t1", "sts_001_mr_t2fs"):
            with tarfile.open(data / f"dicom/{name}.tar.xz") as archive:
                archive.extractall(temporary_path, filter="data")
            image = radloom.read_image(Path(temporary_path, name, "image"))
            scans += [image, radloom.read_mask(Path(temporary_path, name, "mask"), "GTV_Mass", like=image)]
    return [run_trial(*scans[:3], {"the masks": scans[3]}, {"Direct": None}, seed) for seed in range(3)]


def show(title, trials):
    errors = defaultdict(list)
    start = time.process_time()
    for name, error in (row for trial in trials for row in trial):
        errors[name].append(error)
    print(f"| {title} | Trials | Median, mm | Worst, mm |\n|---|---|---|---|")
    for name, method_errors in errors.items():
        print(
            f"| {name} | {len(method_errors)} | {np.median(method_errors):.1f} | {max(method_errors):.1f} |"
        )
    searches = sum(len(method_errors) for name, method_errors in errors.items() if ":" in name)
    print(f"\n{(time.process_time() - start) / searches:.1f} CPU seconds a search\n", flush=True)


def main():
    warnings.simplefilter("ignore", radloom.RadloomWarning)
    data = Path(os.environ["RADLOOM_REFERENCE_DATA"])
    show("T2 to T1", register_t2_to_t1(data))
    with_ct = sorted(path.parent for path in data.glob("sts/*/CT_image.nii.gz"))
    show("PET to T1", (register_pet_to_mr(directory, seed) for seed, directory in enumerate(with_ct)))


if __name__ == "__main__":
    main()
