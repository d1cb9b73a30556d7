"""Finding the DICOM series in a directory, and the masks that were delineated on each."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from radloom.cohort.discovery.headers import read_in_batches
from radloom.cohort.discovery.people import Person, group_by_person
from radloom.cohort.discovery.types import DiscoveredMask, DiscoveredScan, Exclusion, set_fallback_masks
from radloom.cohort.modalities import infer_channel
from radloom.core.errors import RadloomError
from radloom.io.dicom.acquisition import read_acquisition
from radloom.io.dicom.deidentification.identity import Identity
from radloom.io.dicom.files import DicomFile, read_headers
from radloom.io.dicom.masks.rtstruct import read_polygons
from radloom.io.dicom.masks.seg_reader import compute_segment_layout, find_segments_with_frames
from radloom.io.dicom.series import group_by
from radloom.io.dicom.stacks import compute_layout
from radloom.io.errors import translate_read_errors
from radloom.io.images.volume_listing import StoredVolume, list_series_volumes
from radloom.io.masks.base import make_unique_names
from radloom.runtime.context import RunContext

_DUPLICATE_UID_MESSAGE = (
    "Another patient's file has the same UID, and only that can name it here. Put each patient's files in "
    "a directory whose name holds no name or birth date."
)


@dataclass
class Headers:
    files: list[DicomFile] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    regions: dict[Path, dict[int, str]] = field(default_factory=dict)
    """For each mask, those of its regions that have any voxels."""


def read_all_headers(paths: list[Path], context: RunContext) -> Headers:
    headers = Headers()
    for result in read_in_batches(_read_batch, paths, context):
        headers.files += result.files
        headers.damaged += result.damaged
        headers.regions |= result.regions
    return headers


def _read_batch(paths: list[Path]) -> Headers:
    headers = Headers(*read_headers(paths))
    for file in (file for file in headers.files if file.is_mask):
        try:
            if file.tags.get_text("Modality") == "SEG":
                nonempty_numbers = find_segments_with_frames(file)
            else:
                nonempty_numbers = {number for number, polygons in read_polygons(file)[0].items() if polygons}
        except RadloomError as error:
            headers.damaged.append(str(error))
            continue
        names = make_unique_names(file.regions)
        headers.regions[file.path] = {
            number: name for number, name in names.items() if number in nonempty_numbers
        }
    return headers


class DicomSearch:
    """`scans` has every volume with its masks, and `exclusions` the masks and files that match none."""

    def __init__(self, headers: Headers, root: Path, base: Path, aligned: bool) -> None:
        """Paths will be relative to `base`. `aligned` shares masks within a frame of reference."""
        self._root = root
        self._base = base
        self.scans: list[DiscoveredScan] = []
        people = group_by_person(headers.files)
        self.people = people
        self._cohort_identity = Identity(file.tags for file in headers.files)
        self.exclusions = [Exclusion("", None, reason) for reason in headers.damaged]
        # For each directory and UID of a series or a mask, the people who have it there.
        self._series_owners: dict[Path, dict[str, set[Person]]] = defaultdict(lambda: defaultdict(set))
        self._mask_owners: dict[Path, dict[str, set[Person]]] = defaultdict(lambda: defaultdict(set))
        for person in people:
            series = {(file.path.parent, file.series_uid) for file in person.files if file.is_image}
            masks = {
                (file.path.parent, file.tags.get_text("SOPInstanceUID"))
                for file in person.files
                if file.is_mask
            }
            for owners, locations in ((self._series_owners, series), (self._mask_owners, masks)):
                for directory, uid in locations:
                    for ancestor in (directory, *directory.parents):
                        owners[ancestor][uid].add(person)
        for person in people:
            self._add_patient(person, headers.regions, aligned)

    def _add_patient(self, person: Person, regions: dict[Path, dict[int, str]], aligned: bool) -> None:
        files = person.files
        identity = person.identity
        patient = person.patient_id
        volumes: dict[DiscoveredScan, StoredVolume] = {}
        by_series = group_by((file for file in files if file.is_image), lambda file: file.series_uid)
        for series in sorted(by_series, key=lambda series: series[0].tags.get_integer("SeriesNumber")):
            path, selector = self._get_series_address(series, identity)
            try:
                if selector and len(self._series_owners[path][selector]) > 1:
                    raise RadloomError(_DUPLICATE_UID_MESSAGE)
                with translate_read_errors(path):
                    series_volumes = list_series_volumes(series, path)
                    scans = [_build_scan(patient, volume, selector, identity) for volume in series_volumes]
            except RadloomError as error:
                self.exclusions.append(Exclusion(patient, path, str(error), identity))
                continue
            volumes |= zip(scans, series_volumes, strict=True)
        self.scans += volumes
        scans_by_frame: dict[str, list[DiscoveredScan]] = defaultdict(list)
        for scan, volume in volumes.items():
            if volume.frame_of_reference:
                scans_by_frame[volume.frame_of_reference].append(scan)
        unpaired_masks: dict[str, list[DiscoveredMask]] = defaultdict(list)
        masks = (file for file in files if file.path in regions)
        for mask, *_ in group_by(masks, lambda file: (file.tags.get("SOPInstanceUID"), _get_file_size(file))):
            path = self._get_anonymous_ancestor(mask.path, identity)
            selector = "" if path == mask.path else mask.tags.get_text("SOPInstanceUID")
            discovered_mask = DiscoveredMask(path, regions[mask.path], series=selector)
            matched_scans = _match_scans(mask, volumes)
            frame = mask.tags.get_text("FrameOfReferenceUID")
            if selector and len(self._mask_owners[path][selector]) > 1:
                self.exclusions.append(Exclusion(patient, path, _DUPLICATE_UID_MESSAGE, identity))
            elif not discovered_mask.regions:
                self.exclusions.append(Exclusion(patient, path, "The mask is empty.", identity))
            elif matched_scans:
                for scan in matched_scans:
                    scan.masks.append(discovered_mask)
            elif aligned and frame in scans_by_frame:
                unpaired_masks[frame].append(discovered_mask)
            else:
                reason = "The series that this mask refers to is missing or ambiguous."
                self.exclusions.append(Exclusion(patient, path, reason, identity))
        for frame, scans in scans_by_frame.items() if aligned else ():
            for scan in scans:
                set_fallback_masks(scan, scans, unpaired_masks[frame])

    def _get_series_address(self, series: list[DicomFile], identity: Identity) -> tuple[Path, str]:
        """Return a path to `series`, and its UID if the path alone is ambiguous."""
        directories = {file.path.parent for file in series}
        path = Path(os.path.commonpath(directories))
        is_unambiguous = len(self._series_owners[path]) == 1
        if len(directories) == 1 and not is_unambiguous:
            path = series[0].path
            is_unambiguous = True
        anonymous_path = self._get_anonymous_ancestor(path, identity)
        return anonymous_path, "" if is_unambiguous and anonymous_path == path else series[0].series_uid

    def _get_anonymous_ancestor(self, path: Path, identity: Identity) -> Path:
        """Return `path`, or its nearest ancestor with no patient's name, which can be searched by UID."""
        # Another patient's name counts too, but not above the root, which would widen the search.
        while self._root in path.parents and self._cohort_identity.is_in(
            path.relative_to(self._root).as_posix()
        ):
            path = path.parent
        while path != path.parent and identity.is_in(to_relative_path(path, self._base)):
            path = path.parent
        return path


def to_relative_path(path: Path, base: Path) -> str:
    return Path(os.path.relpath(path, base)).as_posix() if path.anchor == base.anchor else path.as_posix()


def _get_file_size(mask: DicomFile) -> int:
    """The size distinguishes a copy from another mask that an anonymiser gave the same UID."""
    return mask.path.stat().st_size


def _build_scan(patient: str, volume: StoredVolume, selector: str, identity: Identity) -> DiscoveredScan:
    assert volume.stack is not None
    stack = volume.stack
    tags = stack.tags
    description = tags.get_text("SeriesDescription", "ProtocolName")
    if "ADC" in tags.get_text("ImageType"):
        description += " ADC"
    channel = infer_channel(description, tags.get_text("Modality") or "image")
    scan = DiscoveredScan(
        patient,
        "_".join(filter(None, (channel, volume.label))),
        volume.path,
        compute_layout(stack, volume.source, fill_gaps=True).grid,
        visit=" ".join(map(tags.get_text, ("StudyDate", "StudyTime", "StudyInstanceUID"))),
        location=Path(os.path.commonpath(file.path for file in stack.files)),
        is_dated=True,
        series=selector,
        volume=volume.label,
        acquisition=read_acquisition(stack),
        identity=identity,
    )
    try:
        compute_layout(stack, volume.source)
    except RadloomError as error:
        scan.missing_slices_error = str(error)
    return scan


def _match_scans(mask: DicomFile, volumes: dict[DiscoveredScan, StoredVolume]) -> list[DiscoveredScan]:
    frame = mask.tags.get("FrameOfReferenceUID")
    in_frame = [scan for scan, volume in volumes.items() if frame and volume.frame_of_reference == frame]
    matches = [scan for scan, volume in volumes.items() if volume.series_uid in mask.drawn_on]
    if not matches and not mask.drawn_on and mask.tags.get_text("Modality") == "SEG":
        matches = [scan for scan in in_frame if _is_on_scan_lattice(mask, scan)]
    if not matches and len({volumes[scan].series_uid for scan in in_frame}) == 1:
        matches = in_frame
    return matches


def _is_on_scan_lattice(segments: DicomFile, scan: DiscoveredScan) -> bool:
    try:
        return compute_segment_layout(segments, "", scan.grid)[0].shares_lattice(scan.grid)
    except RadloomError:
        return False
