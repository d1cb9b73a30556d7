"""Writing masks, as a label image or a DICOM SEG."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from radloom.core.errors import RadloomError
from radloom.core.volumes import Image, Mask
from radloom.imaging.grid_mapping import map_mask_to_image
from radloom.io.dicom.masks.seg_writer import write_segments
from radloom.io.images.files import ImageSource, read_image, write_image
from radloom.io.images.volume_listing import StoredVolume, choose_volume
from radloom.io.masks.files import read_mask


def write_mask(
    masks: Mask | Iterable[Mask], path: str | os.PathLike[str], *, like: ImageSource | None = None
) -> None:
    """Write regions as a DICOM SEG or as a label image.

    Parameters
    ----------
    masks : Mask or iterable of Mask
        The regions. In a label image they are numbered from 1, and must not overlap.
    path : str or path
        The output file. The suffix `.dcm` selects a DICOM SEG.
    like : path or image, optional
        The image whose grid is used; by default, the first mask. For a SEG it must be a DICOM series: its
        path, or an entry of `list_volumes`.
    """
    path = Path(path)
    masks = [masks] if isinstance(masks, Mask) else list(masks)
    if not masks:
        raise RadloomError(f"There is no region to write to {path}. Give at least one mask.")
    if isinstance(like, str | os.PathLike):
        like = choose_volume(Path(like), None, None)
    image = read_image(masks[0] if like is None else like, suv="none")
    regions = [(mask.name, _rasterise_mask(mask, image)) for mask in masks]
    if path.suffix.lower() == ".dcm":
        if not isinstance(like, StoredVolume) or like.stack is None or not like.stack.placed:
            raise RadloomError(
                f"A SEG belongs to a series of DICOM slices. To write {path}, give it as `like`."
            )
        write_segments(regions, image.grid, like.stack, path)
        return
    labels = np.zeros(image.grid.shape, np.min_scalar_type(len(regions)))
    for label, (name, inside) in enumerate(regions, 1):
        if overlapping_label := labels[inside].max():
            raise RadloomError(
                f"The regions {regions[overlapping_label - 1][0]!r} and {name!r} overlap, which a label "
                "image cannot show. Write each to its own file, or all to a DICOM SEG."
            )
        labels[inside] = label
    write_image(replace(image, array=labels), path)


def _rasterise_mask(mask: Mask, image: Image) -> NDArray[np.bool_]:
    inside, box = map_mask_to_image(read_mask(mask, like=image), image)
    full_mask = np.zeros(image.grid.shape, bool)
    full_mask[box] = inside
    return full_mask
