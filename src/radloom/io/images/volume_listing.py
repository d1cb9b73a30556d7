"""Listing the volumes that a path holds, from headers alone, and choosing among them."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from radloom.core.diagnostics import emit_warning
from radloom.core.errors import RadloomError, format_list
from radloom.core.volumes import Image
from radloom.io.dicom.deidentification.identity import Identity
from radloom.io.dicom.diffusion import get_map_type, list_b_values
from radloom.io.dicom.files import DicomFile, is_dicom, iter_files, read_header, read_headers
from radloom.io.dicom.pet.suv import SuvKind
from radloom.io.dicom.series import Stack, build_stacks, get_echo_time, get_image_type, group_by
from radloom.io.dicom.series_index import list_series_candidates
from radloom.io.dicom.stacks import read_stack
from radloom.io.dicom.tags import Tags
from radloom.io.dicom.times import get_acquisition_datetime, parse_datetime
from radloom.io.errors import translate_read_errors
from radloom.io.images.formats import read_file, read_geometry
from radloom.io.images.itk_files import get_image_suffix

_FRAME_CHOICE = re.compile(r"(?:(?P<volume>.+)_)?(?P<frames>frame[0-9]+|all)")


@dataclass(frozen=True, eq=False)
class StoredVolume:
    """One 3D volume on disk: a whole series or file, or one of its echoes, b-values or phases."""

    path: Path
    number: int = 1
    """Its index in its series or file, from 1, in the order of acquisition."""
    label: str = ""
    """What distinguishes it from the other volumes, such as "b800", "te4.6" or "phase2"."""
    b_value: float | None = None
    echo_time: float | None = None
    """In milliseconds."""
    seconds: float | None = None
    """Since the first volume of its series."""
    series: str = ""
    """The number, modality and description of a DICOM series."""
    series_uid: str | None = None
    frame_of_reference: str | None = None
    stack: Stack | None = field(default=None, repr=False)
    uses_all_frames: bool = field(default=False, repr=False)
    """Whether the frames of a cine loop are to be stacked as slices."""

    @property
    def source(self) -> str:
        return f"{self.path} ({self.label})" if self.label else str(self.path)

    def read(self, *, suv: SuvKind = "bw", fill_gaps: bool = False, as_itk: bool = False) -> Image:
        if self.stack is None:
            return replace(read_file(self.path, self.number - 1, as_itk), source=self.source)
        if self.stack.is_cine and not (self.uses_all_frames or as_itk):
            raise _build_cine_error(self, len(self.stack.frames))
        with translate_read_errors(self.path):
            return read_stack(self.stack, self.source, suv=suv, fill_gaps=fill_gaps, keep_padding=as_itk)


def check_image_file(path: Path) -> None:
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a name that is too long)
        raise RadloomError(f"{path.absolute()} does not exist. Check the path.")
    if not path.is_dir() and not (path.is_file() and (get_image_suffix(path) or is_dicom(path))):
        raise RadloomError(
            f"{path} is not an image that Radloom reads. Give a DICOM folder or file, or a NIfTI (.nii, "
            ".nii.gz), NRRD (.nrrd, .nhdr), MetaImage (.mha, .mhd), PNG, JPEG, BMP or TIFF file."
        )


def is_dicom_source(path: Path) -> bool:
    return path.is_dir() or not get_image_suffix(path)


def list_volumes(path: str | os.PathLike[str], series: str | int | None = None) -> list[StoredVolume]:
    """List the 3D volumes at a path, from the headers alone.

    Parameters
    ----------
    path
        A DICOM directory, a DICOM file (which stands for its series), or another image file.
    series
        The number, description or UID of the only DICOM series to list.

    Returns
    -------
    list[StoredVolume]
        One entry for each series, echo, b-value or phase. `read_image` accepts an entry.
    """
    path = Path(path)
    check_image_file(path)
    with translate_read_errors(path):
        if not is_dicom_source(path):
            return list_file_volumes(path, read_geometry(path)[1])
        by_series = group_by(_find_image_files(path), lambda file: file.series_uid or file.path.parent)
        if series is not None:
            matches = [files for files in by_series if is_series(files[0].tags, str(series))]
            if not matches:
                raise RadloomError(
                    f"{path} has no series {str(series)!r}. It has "
                    f"{format_list((describe_series(files[0].tags) for files in by_series), max_count=30)}."
                )
            by_series = matches
        return [volume for files in by_series for volume in list_series_volumes(files, path)]


def choose_volume(path: Path, series: str | int | None, volume: str | int | None) -> StoredVolume:
    """Select one volume. If `series` and `volume` match none or several, raise an error that lists them."""
    volumes = list_volumes(path, series)
    by_series = group_by(volumes, lambda candidate: candidate.series_uid)
    if len(by_series) > 1:
        names = [group[0].series for group in by_series]
        if len(set(names)) < len(names):
            names = [f"{group[0].series} {group[0].series_uid}" for group in by_series]
        raise RadloomError(
            f"{path} holds {len(names)} series: {format_list(names, max_count=30)}. Give a file of the one "
            "that you want, or its number, description or UID with --series (`image_series` in a cohort "
            "file)."
        )
    frame_choice = _FRAME_CHOICE.fullmatch(str(volume).casefold())
    if frame_choice and any(candidate.stack and candidate.stack.is_cine for candidate in volumes):
        volume = frame_choice["volume"]
    else:
        frame_choice = None
    if volume is None:
        # A radiograph is a volume by itself, so its file selects it.
        in_file = [
            candidate
            for candidate in volumes
            if candidate.stack and not candidate.stack.placed and candidate.stack.files[0].path == path
        ]
        matches = in_file or volumes
    else:
        matches = [
            candidate
            for candidate in volumes
            if str(volume).casefold() in (str(candidate.number), candidate.label)
        ]
    if len(matches) != 1:
        names = [f"{candidate.number} {candidate.label}".strip() for candidate in volumes]
        noun = "volumes" if len(names) > 1 else "volume"
        no_match = "" if volume is None else f", but no {str(volume)!r}"
        raise RadloomError(
            f"{path} holds {len(names)} {noun}{no_match}: {format_list(names, max_count=30)}. "
            "Choose one by its number or label with --volume (`image_volume` in a cohort file)."
        )
    return _select_frames(matches[0], frame_choice["frames"]) if frame_choice else matches[0]


def _select_frames(volume: StoredVolume, choice: str) -> StoredVolume:
    """One frame of a cine loop if `choice` is "frameN", or every frame if it is "all"."""
    if volume.stack is None or choice == "all":
        return replace(volume, uses_all_frames=True)
    frames = volume.stack.frames
    number = int(choice.removeprefix("frame"))
    if not 1 <= number <= len(frames):
        raise _build_cine_error(volume, len(frames))
    stack = replace(volume.stack, frames=(frames[number - 1],))
    return replace(volume, label=f"{volume.label}_frame{number}".removeprefix("_"), stack=stack)


def _build_cine_error(volume: StoredVolume, frame_count: int) -> RadloomError:
    prefix = f"{volume.label}_" if volume.label else ""
    return RadloomError(
        f"{volume.source} has {frame_count} frames with no distance between them, as a cine loop has. "
        f"Choose one with --volume {prefix}frame1 to {prefix}frame{frame_count} (`image_volume` in a "
        f"cohort file). If the mask covers several frames, use --volume {prefix}all and the preset 2d."
    )


def describe_series(tags: Tags) -> str:
    description = Identity([tags]).redact(tags.get_text("SeriesDescription"))
    return " ".join(filter(None, (tags.get_text("SeriesNumber"), tags.get_text("Modality"), description)))


def is_series(tags: Tags, query: str) -> bool:
    keywords = ("SeriesInstanceUID", "SOPInstanceUID", "SeriesNumber", "SeriesDescription")
    names = [describe_series(tags), *map(tags.get_text, keywords)]
    return query.strip().casefold() in [name.casefold() for name in names]


def _find_image_files(path: Path) -> list[DicomFile]:
    header = read_header(path)
    if header and not header.is_image:
        kind = header.tags.get_text("Modality") or "file"
        hint = "Are image and mask swapped?" if header.is_mask else "Give the folder of the series."
        raise RadloomError(f"{path} is a DICOM {kind}, not an image. {hint}")
    candidates = list_series_candidates(header) if header else iter_files(path)
    headers, damaged = read_headers([candidate for candidate in candidates if candidate != path])
    files = [file for file in headers if file.is_image]
    if header:
        files = [header, *(file for file in files if file.series_uid == header.series_uid)]
    if not files:
        raise RadloomError(damaged[0] if damaged else f"{path} holds no DICOM image. Check the path.")
    if damaged:
        remainder = f" So are {len(damaged) - 1} more files." if len(damaged) > 1 else ""
        message = Identity(file.tags for file in headers).redact(damaged[0])
        emit_warning("damaged_file", f"{message} It is left out.{remainder}")
    return files


def list_series_volumes(files: list[DicomFile], path: Path) -> list[StoredVolume]:
    stacks = build_stacks(files)
    seconds = _compute_start_seconds(stacks)
    b_values = list_b_values([stack.tags for stack in stacks])
    volumes = [
        StoredVolume(
            path,
            number + 1,
            b_value=b_values[number],
            echo_time=get_echo_time(stack.tags),
            seconds=seconds[number],
            series=describe_series(stack.tags),
            series_uid=stack.tags.get("SeriesInstanceUID"),
            frame_of_reference=stack.tags.get("FrameOfReferenceUID"),
            stack=stack,
        )
        for number, stack in enumerate(stacks)
    ]
    has_same_position = (
        len({(len(stack.frames), stack.tags.get("ImagePositionPatient")) for stack in stacks}) == 1
    )
    return _assign_labels(volumes, "phase" if has_same_position and stacks[0].placed else "volume")


def _compute_start_seconds(stacks: list[Stack]) -> list[float | None]:
    """Each volume's start time, from the first time attribute that differs between the volumes."""
    if len(stacks) == 1:
        return [0]

    def get_content_seconds(tags: Tags) -> float | None:
        timestamp = parse_datetime(tags.get_text("ContentDate"), tags.get_text("ContentTime"))
        return (timestamp - timestamp.min).total_seconds() if timestamp else None

    def get_acquisition_seconds(tags: Tags) -> float | None:
        return (
            (timestamp - timestamp.min).total_seconds()
            if (timestamp := get_acquisition_datetime(tags))
            else None
        )

    def get_trigger_seconds(tags: Tags) -> float | None:
        return (milliseconds := tags.get_number("TriggerTime")) and milliseconds / 1000

    for clock in (get_acquisition_seconds, get_trigger_seconds, get_content_seconds):
        readings = [[clock(frame.tags) for frame in stack.frames] for stack in stacks]
        starts = [min((time for time in times if time is not None), default=None) for times in readings]
        valid_starts = [start for start in starts if start is not None]
        if len(valid_starts) == len(stacks) and len(set(valid_starts)) > 1:
            return [round(start - min(valid_starts), 3) for start in valid_starts]
    return [None] * len(stacks)


def list_file_volumes(path: Path, volume_count: int) -> list[StoredVolume]:
    b_value_path = path.with_name(path.name[: -len(get_image_suffix(path))] + ".bval")
    b_values: list[float | None] = [None] * volume_count
    if b_value_path.is_file():
        with translate_read_errors(b_value_path):
            b_values = [float(word) for word in b_value_path.read_text(encoding="utf-8-sig").split()]
        if len(b_values) != volume_count:
            raise RadloomError(
                f"{b_value_path} has {len(b_values)} b-values for {volume_count} volumes. Export both again."
            )
    return _assign_labels(
        [StoredVolume(path, number, b_value=b_value) for number, b_value in enumerate(b_values, 1)], "volume"
    )


def _assign_labels(volumes: list[StoredVolume], default_prefix: str) -> list[StoredVolume]:
    """Label each volume by the attributes that differ, and number those whose labels are equal or empty."""
    if len(volumes) == 1:
        return volumes
    label_parts = [
        ["" if volume.b_value is None else f"b{volume.b_value:g}" for volume in volumes],
        ["" if volume.echo_time is None else f"te{volume.echo_time:g}" for volume in volumes],
    ]
    if any(volume.b_value for volume in volumes):
        label_parts.append(
            [get_map_type(volume.stack.tags).lower() if volume.stack else "" for volume in volumes]
        )
    label_parts = [part for part in label_parts if len(set(part)) > 1]
    stacks = [volume.stack for volume in volumes if volume.stack]
    if stacks and len(set(zip(*label_parts, strict=True))) < len(volumes):
        type_sets = [set(get_image_type(stack.tags).lower().split("\\")) for stack in stacks]
        common_types = set.intersection(*type_sets)
        distinct_types = ["-".join(sorted(types - common_types)) for types in type_sets]
        if any(distinct_types):
            label_parts.append(distinct_types)
    if any(stack.view_index for stack in stacks):
        label_parts.append(
            ["" if stack.view_index is None else f"view{stack.view_index + 1}" for stack in stacks]
        )
    if len({id(stack.frames[0]) for stack in stacks}) < len(stacks):  # One volume in several units.
        label_parts.append([re.sub(r"[\W_]+", "-", stack.unit or "").strip("-").lower() for stack in stacks])
    labels = ["_".join(filter(None, (part[index] for part in label_parts))) for index in range(len(volumes))]
    for duplicates in group_by(range(len(volumes)), labels.__getitem__):
        if len(duplicates) == 1 and labels[duplicates[0]]:
            continue
        for count, index in enumerate(duplicates, 1):
            labels[index] = f"{labels[index]}_{count}" if labels[index] else f"{default_prefix}{count}"
    return [replace(volume, label=label) for volume, label in zip(volumes, labels, strict=True)]
