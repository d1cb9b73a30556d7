"""Masks from any kind of file, with their regions chosen by name or number."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from radloom.core.diagnostics import emit_warning
from radloom.core.errors import RadloomError, format_list
from radloom.core.volumes import Image, Mask
from radloom.io.dicom.deidentification.identity import Identity
from radloom.io.dicom.files import DicomFile, iter_files, read_header, read_headers
from radloom.io.dicom.masks.rtstruct import Contours
from radloom.io.dicom.masks.seg_reader import Segments
from radloom.io.errors import translate_read_errors
from radloom.io.images.files import ImageSource, check_image_file, list_source_files, read_image
from radloom.io.images.formats import read_file
from radloom.io.images.itk_files import PICTURE_READERS, get_image_suffix
from radloom.io.images.nifti import get_label_names
from radloom.io.images.volume_listing import describe_series, is_dicom_source, is_series
from radloom.io.masks.alignment import align_mask
from radloom.io.masks.base import MaskSource, make_unique_names
from radloom.io.masks.connected_components import extract_component
from radloom.io.masks.label_images import Labels, SlicerSegments, read_label_table, read_slicer_segments
from radloom.io.masks.pictures import read_picture_labels

ALL_REGIONS = "all"
_INTEGER = re.compile(r"-?\d+(\.0*)?([eE]\+?\d\d?)?")
_PART = re.compile(r"(.*):(?:largest|part(\d+))", re.IGNORECASE)


class Segmentation:
    """The regions of a label image, an RTSTRUCT, a DICOM SEG or a `.seg.nrrd`.

    Iterating over it yields a `Mask` for each name in `names`.

    Parameters
    ----------
    source, like, series, threshold, as_itk
        As for `read_mask`.

    Attributes
    ----------
    names
        The regions that have voxels.
    unusable
        For each other region, by name, the reason why it has none.
    """

    def __init__(
        self,
        source: ImageSource,
        *,
        like: ImageSource | None = None,
        series: str | None = None,
        threshold: float | None = None,
        as_itk: bool = False,
    ) -> None:
        self._like = None if like is None else read_image(like, suv="none", as_itk=as_itk)
        self._regions = regions = _open_mask_source(source, self._like, series, threshold, as_itk)
        self.source = regions.source
        self.names = [name for number, name in regions.names.items() if number not in regions.unusable]
        self.unusable = {regions.names[number]: reason for number, reason in regions.unusable.items()}
        if not self.names:
            raise RadloomError(f"{self.source} is empty: no region has any voxels. Export it again.")
        frame = regions.frame_of_reference
        like = self._like
        if like and frame != like.frame_of_reference and like.series_uid in regions.drawn_on:
            message = (
                f"{self.source} names another frame of reference than {like.source}, but was drawn on that "
                "very series, so it is taken as aligned. Anonymising can cause this."
            )
            emit_warning("other_frame_of_reference", message)
            regions.frame_of_reference = like.frame_of_reference

    def __iter__(self) -> Iterator[Mask]:
        return map(self.mask, self.names)

    def mask(self, roi: str | int | None = None) -> Mask:
        """The region `roi`, given as for `read_mask`. None selects the only region."""
        if roi is None:
            if len(self.names) > 1:
                raise RadloomError(
                    f"{self.source} has the regions {format_list(self.names, max_count=30)}. Choose one, "
                    f"or a union such as '{'+'.join(self.names[:2])}', with `roi` (the option, or the "
                    "cohort's column)."
                )
            roi = self.names[0]
        name = str(roi)
        regions = self._regions
        if self._find_region_number(name) is None and (part := _PART.fullmatch(name)):
            return extract_component(self.mask(part[1] or None), int(part[2] or 1), name)
        numbers = self.numbers(name)
        with translate_read_errors(self.source):
            inside, grid = regions.rasterise(numbers)
        frame = regions.frame_of_reference
        mask = Mask(inside, grid, self.source, name, frame_of_reference=frame, placed=regions.placed)
        return align_mask(mask, self._like)

    def numbers(self, roi: str) -> list[int]:
        """The numbers of the regions in the union `roi`."""
        regions = self._regions
        if roi.casefold() == ALL_REGIONS and self._find_region_number(roi) is None:
            return [number for number in regions.names if number not in regions.unusable]
        words = roi.split("+")
        numbers = []
        while words:
            # A name may contain a plus sign, as "PTV+5" does, so the longest match wins.
            for count in range(len(words), 0, -1):
                if (number := self._find_region_number("+".join(words[:count]))) is not None:
                    break
            else:
                raise RadloomError(
                    f"{self.source} has no region {words[0].strip()!r}. It has "
                    f"{format_list(self.names, max_count=30)}: choose from those."
                )
            if reason := regions.unusable.get(number):
                raise RadloomError(
                    f"Region {regions.names[number]!r} of {self.source} {reason}. "
                    f"Choose from {format_list(self.names, max_count=30)}."
                )
            numbers.append(number)
            del words[:count]
        return list(dict.fromkeys(numbers))

    def _find_region_number(self, query: str) -> int | None:
        query = query.strip()
        names = self._regions.names
        stored_names = self._regions.stored_names
        for matches in (
            [number for number, name in names.items() if name == query],
            [number for number, name in stored_names.items() if name == query],
            [number for number, name in names.items() if name.casefold() == query.casefold()],
            [number for number, name in stored_names.items() if name.casefold() == query.casefold()],
            [number for number in names if _INTEGER.fullmatch(query) and float(query) == number],
        ):
            if len(matches) == 1:
                return matches[0]
        return None


def read_mask(
    source: ImageSource,
    roi: str | int | None = None,
    *,
    like: ImageSource | None = None,
    series: str | None = None,
    threshold: float | None = None,
    as_itk: bool = False,
) -> Mask:
    """Read one region of interest from a mask file.

    Parameters
    ----------
    source
        A label image, an RTSTRUCT, a DICOM SEG, a `.seg.nrrd`, or a SimpleITK or nibabel image.
    roi
        A name or a number, a union such as "1+2" or "all", or a connected component such as "GTV:largest"
        or "GTV:part2". It may be omitted if the file has one region.
    like
        The image that the mask belongs to. An RTSTRUCT requires it.
    series
        The number, description or UID of the mask, if a DICOM directory holds several.
    threshold
        The value from which a voxel of a probability map is inside the mask.
    as_itk
        As for `read_image`.

    Returns
    -------
    Mask
        The region, as a Boolean array on a grid.
    """
    if isinstance(source, Mask) and roi in (None, source.name):
        return align_mask(source, None if like is None else read_image(like, suv="none", as_itk=as_itk))
    return Segmentation(source, like=like, series=series, threshold=threshold, as_itk=as_itk).mask(roi)


def list_mask_files(path: Path, series: str | None = None) -> list[Path]:
    """The files that a mask may be read from."""
    return [file.path for file in _find_dicom_masks(path, series)] or list_source_files(path, series)


def _open_mask_source(
    source: ImageSource, like: Image | None, series: str | None, threshold: float | None, as_itk: bool
) -> MaskSource:
    if not isinstance(source, str | os.PathLike):
        return Labels(read_image(source), threshold, get_label_names(getattr(source, "header", None)))
    path = Path(source)
    check_image_file(path)
    if not is_dicom_source(path):
        if get_image_suffix(path) in PICTURE_READERS:
            return read_picture_labels(path, threshold)
        if read_slicer_segments(path):
            return SlicerSegments(path)
        return Labels(read_file(path, None, as_itk), threshold, read_label_table(path))
    files = _find_dicom_masks(path, series)
    if not files:
        image = read_image(path, series=series, suv="none", as_itk=True)
        if like is not None and image.series_uid is not None and image.series_uid == like.series_uid:
            raise RadloomError(
                f"{path} holds the image itself, but no RTSTRUCT or SEG. Give the mask's file."
            )
        return Labels(image, threshold)
    files = [file for file in files if like and like.series_uid in file.drawn_on] or files
    if len(files) > 1:
        raise RadloomError(
            f"{path} holds {len(files)} masks: {format_list(describe_series(file.tags) for file in files)}. "
            "Give the file of one."
        )
    regions: MaskSource
    if files[0].tags.get_text("Modality") == "SEG":
        regions = Segments(files[0], str(path), like, threshold)
    else:
        regions = Contours(files[0], str(path), like)
    identity = Identity([files[0].tags])
    regions.names = make_unique_names(
        {number: identity.redact(name) for number, name in regions.names.items()}
    )
    return regions


def _find_dicom_masks(path: Path, series: str | None) -> list[DicomFile]:
    if not is_dicom_source(path):
        return []
    files = read_headers(list(iter_files(path)))[0] if path.is_dir() else [read_header(path)]
    return [file for file in files if file and file.is_mask and (not series or is_series(file.tags, series))]
