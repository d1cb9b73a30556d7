"""Finding the NIfTI and other image files in a directory, and pairing label images with their scans."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from radloom.cohort.discovery.headers import read_in_batches
from radloom.cohort.discovery.layouts import ParsedPath, parse_paths, read_json
from radloom.cohort.discovery.types import DiscoveredMask, DiscoveredScan, Exclusion, set_fallback_masks
from radloom.core.errors import RadloomError
from radloom.core.geometry import Grid
from radloom.io.dicom.acquisition import read_sidecar_acquisition
from radloom.io.dicom.deidentification.identity import Identity
from radloom.io.dicom.series import group_by
from radloom.io.dicom.tags import Tags
from radloom.io.images.formats import read_geometry
from radloom.io.images.itk_files import PICTURE_READERS, get_image_suffix
from radloom.io.images.volume_listing import list_file_volumes
from radloom.io.masks.base import make_unique_names
from radloom.io.masks.label_images import read_label_table, read_region_names
from radloom.runtime.context import RunContext


class FileSearch:
    """`scans` has every volume with its masks. A mask with no image file may join one of `series`."""

    def __init__(
        self,
        paths: list[Path],
        root: Path,
        series: list[DiscoveredScan],
        is_requested: Callable[[str], bool],
        aligned: bool,
        context: RunContext,
    ) -> None:
        self.scans: list[DiscoveredScan] = []
        self.exclusions: list[Exclusion] = []
        self._is_requested = is_requested
        self._aligned = aligned
        self._unmasked_series = {scan for scan in series if not scan.masks}
        self._series_by_directory: dict[Path, list[DiscoveredScan]] = defaultdict(list)
        for scan in series:
            for directory in (scan.location, *scan.location.parents):
                self._series_by_directory[directory].append(scan)
        self.patient_tags: list[Tags] = []
        """The names and birth dates that sidecars hold."""
        files = parse_paths(paths, root)
        # Exports hold screenshots and icons, so PNG and similar files count only where some are masks.
        if not any(file.is_mask and _is_raster_image(file) for file in files):
            files = [file for file in files if not _is_raster_image(file)]
        batches = read_in_batches(_read_geometries, [file.path for file in files], context)
        geometries = {path: result for batch in batches for path, result in batch.items()}
        for patient_files in group_by(files, lambda file: file.patient_id):
            scans: list[DiscoveredScan] = []
            unpaired_masks: dict[str, list[DiscoveredMask]] = defaultdict(list)
            for file in sorted(patient_files, key=lambda file: file.is_mask):
                try:
                    if isinstance(geometry := geometries[file.path], str):
                        raise RadloomError(geometry)
                    grid, volume_count = geometry
                    if file.is_mask:
                        self._pair_mask(file, grid, scans, unpaired_masks[file.visit])
                    else:
                        self._reject_duplicate_of_series(file, grid)
                        sidecar = read_json(file.path.with_name(f"{file.stem}.json"))
                        self.patient_tags.append(tags := _read_patient_tags(sidecar))
                        scans += _build_scans(file, grid, volume_count, sidecar, Identity([tags]))
                except RadloomError as error:
                    self.exclusions.append(Exclusion(file.patient_id, file.path, str(error)))
            for visit_scans in group_by(scans, lambda scan: scan.visit) if aligned else ():
                for scan in visit_scans:
                    set_fallback_masks(scan, visit_scans, unpaired_masks[scan.visit])
            self.scans += scans

    def _reject_duplicate_of_series(self, file: ParsedPath, grid: Grid) -> None:
        sibling_series = self._series_by_directory[file.path.parent]
        if any(grid.upright().matches(scan.grid.upright()) for scan in sibling_series):
            raise RadloomError(
                "It has the voxels of a DICOM series beside it, which is used instead. If it is a mask, "
                "put 'mask' in its name."
            )

    def _pair_mask(
        self, file: ParsedPath, grid: Grid, scans: list[DiscoveredScan], unpaired_masks: list[DiscoveredMask]
    ) -> None:
        # A NIfTI label image is one region, unless `roi` asks for a name in its label table.
        label_table = read_label_table(file.path)
        is_single_region = bool(label_table) and not any(map(self._is_requested, label_table.values()))
        names = {} if is_single_region else read_region_names(file.path)
        mask = DiscoveredMask(file.path, make_unique_names(names), file.detail)
        scans = [scan for scan in scans if scan.visit == file.visit]
        matched_scans = _match_scans(file, grid, scans)
        if not matched_scans and scans and self._aligned:
            unpaired_masks.append(mask)
            return
        if not matched_scans:
            matched_scans = self._find_nearest_series(file.path, grid)
            if any(scan not in self._unmasked_series for scan in matched_scans):
                raise RadloomError("The series that it fits has a DICOM mask, which is used instead.")
        if not matched_scans:
            raise RadloomError("No image was found for this mask.")
        for scan in matched_scans:
            scan.masks.append(mask)

    def _find_nearest_series(self, path: Path, grid: Grid) -> list[DiscoveredScan]:
        """The DICOM series with the mask's voxels that lie nearest in the tree, if they are one patient's."""
        for directory in path.parents:
            if nearest := [
                scan for scan in self._series_by_directory[directory] if _is_subgrid(grid, scan.grid)
            ]:
                return nearest if len({(scan.patient_id, scan.visit) for scan in nearest}) == 1 else []
        return []


def _read_patient_tags(sidecar: dict[str, Any]) -> Tags:
    keywords = ("PatientName", "PatientBirthDate", "PatientID")
    return Tags({keyword: sidecar[keyword] for keyword in keywords if isinstance(sidecar.get(keyword), str)})


def _read_geometries(paths: list[Path]) -> dict[Path, tuple[Grid, int] | str]:
    """Each file's grid and number of volumes, or why it cannot be read."""
    geometries: dict[Path, tuple[Grid, int] | str] = {}
    for path in paths:
        try:
            geometries[path] = read_geometry(path)
        except RadloomError as error:
            geometries[path] = str(error)
    return geometries


def _is_raster_image(file: ParsedPath) -> bool:
    return get_image_suffix(file.path) in PICTURE_READERS


def _build_scans(
    file: ParsedPath, grid: Grid, volume_count: int, sidecar: dict[str, Any], identity: Identity
) -> list[DiscoveredScan]:
    volumes = list_file_volumes(file.path, volume_count)
    acquisition = read_sidecar_acquisition(sidecar)
    channels = file.volume_channels
    if len(channels) != len(volumes):
        channels = tuple(f"{file.channel or 'image'}_{volume.label}".strip("_") for volume in volumes)
    return [
        DiscoveredScan(
            file.patient_id,
            channel,
            file.path,
            grid,
            file.visit,
            location=file.path,
            is_dated=file.visit[:4].isdecimal() and len(file.visit) > 4,
            volume=volume.label,
            detail=file.detail,
            acquisition=acquisition | {"b_value": volume.b_value},
            identity=identity,
        )
        for channel, volume in zip(channels, volumes, strict=True)
    ]


def _is_subgrid(mask: Grid, image: Grid) -> bool:
    """Whether a mask has the image's voxels, or some of them."""
    corner_indices = (mask.index_map(image) @ mask.corners())[:3].T
    return bool(
        (corner_indices > -0.5).all() and (corner_indices < image.shape).all()
    ) and mask.shares_lattice(image)


def _match_scans(mask: ParsedPath, grid: Grid, scans: list[DiscoveredScan]) -> list[DiscoveredScan]:
    """Return the scans that the mask's name indicates; of several, those on its grid."""
    if mask.channel:
        same_channel = [
            scan
            for scan in scans
            if mask.channel in (scan.channel, scan.channel.removesuffix(f"_{scan.volume}"))
        ]
        scans = same_channel or [
            scan for scan in scans if scan.channel == "image" or scan.channel.startswith(mask.channel)
        ]
    words = set(mask.detail.split("_"))
    scans = [scan for scan in scans if scan.detail and set(scan.detail.split("_")) <= words] or scans
    if len({scan.path for scan in scans}) == 1:
        return scans
    return [scan for scan in scans if _is_subgrid(grid, scan.grid)]
