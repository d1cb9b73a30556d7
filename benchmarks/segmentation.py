"""Dice of `radloom.segment` against the reference masks in RADLOOM_REFERENCE_DATA.

    python benchmarks/segmentation.py

The seed is the mask's voxel nearest to its centre of mass, and the diameter the longest on that slice.
The baseline is a ball of that diameter around the seed, which does not look at the image.
"""

import os
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import pdist

import radloom


def compute_dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def compute_point_and_diameter(mask):
    mask = mask.upright()
    spacing = mask.grid.spacing
    voxels = np.argwhere(mask.array)
    centre = voxels[np.square((voxels - voxels.mean(axis=0)) * spacing).sum(axis=1).argmin()]
    section = mask.array[centre[0]]
    diameter = pdist(np.argwhere(section & ~ndimage.binary_erosion(section)) * spacing[1:]).max()
    return (mask.grid.affine @ [*centre, 1])[:3], diameter


def measure(path):
    image = radloom.read_image(path).upright()
    mask = radloom.read_mask(path.with_name(path.name.replace("image", "mask"))).upright()
    point, diameter = compute_point_and_diameter(mask)
    lesion = radloom.segment(image, point, diameter)
    centre = np.rint(mask.grid.indices_of(point))
    axes = zip(np.indices(mask.grid.shape, sparse=True), centre, mask.grid.spacing, strict=True)
    ball = sum(((index - middle) * step) ** 2 for index, middle, step in axes) <= diameter**2 / 4
    return compute_dice(lesion.mask.array, mask.array), compute_dice(ball, mask.array)


def main():
    data = Path(os.environ["RADLOOM_REFERENCE_DATA"])
    sets = {f"Sarcoma {kind}": f"sts/*/{kind}_image.nii.gz" for kind in ("PET", "MR_T1", "CT")}
    print("| Images | Cases | Median Dice | Quartiles | Worst | Ball's median |\n|---|---|---|---|---|---|")
    for name, pattern in (sets | {"CT phantom": "ibsi1/ct_phantom/image.nii.gz"}).items():
        segmented, ball = np.array([measure(path) for path in sorted(data.glob(pattern))]).T
        worst, low, median, high = np.percentile(segmented, [0, 25, 50, 75])
        figures = f"{median:.3f} | {low:.2f} to {high:.2f} | {worst:.2f} | {np.median(ball):.3f}"
        print(f"| {name} | {len(segmented)} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
