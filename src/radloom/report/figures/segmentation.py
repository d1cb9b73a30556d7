"""A quality-control figure of a lesion segmented by region growing."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from radloom.core.geometry import find_bounding_box, pad_box
from radloom.core.volumes import Image
from radloom.imaging.segmentation.region_growing import GrownLesion
from radloom.io.atomic import replace_atomically


def draw_lesion(image: Image, lesion: GrownLesion, path: Path) -> None:
    """Save three planes through the seed, with the outline and the reasons why growth ended."""
    image = image.upright()
    inside = lesion.mask.upright().array
    spacing = image.grid.spacing
    shape = image.grid.shape
    seed = image.grid.indices_of(lesion.seed)
    box = pad_box(find_bounding_box(inside) or (), np.ceil(lesion.diameter / 2 / spacing).astype(int), shape)
    grey = image.array[box].astype(float)
    inside = inside[box]
    seed = seed - [side.start for side in box]
    low, high = np.percentile(grey[np.isfinite(grey)], [1, 99.5])
    figure = Figure((10, 4), layout="constrained")
    for axis, plane in enumerate(("Axial", "Coronal", "Sagittal")):
        panel = figure.add_subplot(1, 3, axis + 1, title=plane, xticks=[], yticks=[])
        index = int(np.clip(round(seed[axis]), 0, grey.shape[axis] - 1))
        row_spacing, column_spacing = np.delete(spacing, axis)
        panel.imshow(grey.take(index, axis), "gray", vmin=low, vmax=high, aspect=row_spacing / column_spacing)
        panel.autoscale(False)
        mask_slice = np.pad(inside.take(index, axis), 1)
        if mask_slice.any():
            rows, columns = (np.arange(size) - 1 for size in mask_slice.shape)
            panel.contour(columns, rows, mask_slice, [0.5], colors="orange", linewidths=1.2)
        panel.plot(*np.delete(seed, axis)[::-1], "+", color="deepskyblue")
        if axis:
            panel.invert_yaxis()
    figure.supxlabel(lesion.describe_stops(), fontsize=9)
    with replace_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=100)
