"""Parsing the path of an image file into its patient, visit and channel, and whether it is a mask."""

import json
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress, takewhile
from pathlib import Path
from typing import Any

from radloom.cohort.modalities import infer_channel, split_name
from radloom.cohort.patient_ids import compute_spelling_key
from radloom.io.dicom.series import group_by
from radloom.io.images.itk_files import get_image_suffix

_MASK = re.compile(
    r"(mask|d?segm?|segmentation|label(map)?|roi|voi|[gcp]tv[pn]?|gt|truth|annotation|contour)(s|tr|ts)?\d?"
)
_GENERIC_MASK = re.compile(r"(mask|d?segm?|segmentation|label(map)?|roi|voi|gt|truth|annotation|contour)s?")
# These name a mask only in a file's own name, and only beside a scan without them.
_TARGET = re.compile(r"(tumou?r|lesion|nodule)s?\d?")
_FILLER = re.compile(
    r"(image|img|scan|volume)(s|tr|ts)?|nifti|nii|nrrd|data|raw|derivatives|anat|func|ground"
)
_VISIT = re.compile(
    r"(ses|session|visit|tp|timepoint|week|day|month)([ _-]\w{1,8}|\d\w{0,7}|[a-h])"
    r"|baseline|follow[ _-]?up[ _-]?\d*|(pre|post)([ _-]?(op|treatment|therapy|tx|rt))?"
    r"|\d{1,3}[ _-]?(day|week|month|year)s?|\d{4}[-_.]\d\d[-_.]\d\d",
    re.IGNORECASE,
)
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
LESION_NAME = re.compile(r"(tumou?r|lesion|nodule)[ _-]?\d\d?|left|right", re.IGNORECASE)
_REPEAT_NAME = re.compile(
    rf"(v|fu|scan|study|exam|time|cycle)[ _-]?0?\d|{LESION_NAME.pattern}", re.IGNORECASE
)
_BIDS_SUBDIRECTORY = re.compile(r"derivatives|rawdata|sourcedata|sub-.*")
_MAX_SCANS_PER_PATIENT = 6
_PATIENT_CODE = re.compile(r"(p|pt|pat|patient|case|sub|subj|subject|id)[ _-]?\d+", re.IGNORECASE)
_PATIENT_AND_VISIT = re.compile(
    rf"(?P<patient>{_PATIENT_CODE.pattern})[ _-](?P<visit>{_VISIT.pattern}|{_COMPACT_DATE.pattern})",
    re.IGNORECASE,
)
_SCAN_CODE = re.compile(r"(phase|echo|slice|series|seq|frame|run|acq|b|t|te)[ _-]?\d+", re.IGNORECASE)
_GROUP = re.compile(
    r"\D+|(site|cent(er|re)|hospital|class|grade|group|stage|fold|batch|cohort)[ _-]?\d+", re.IGNORECASE
)
_NNU_NET_DIRECTORY = re.compile(r"(images|labels)T[rs]")
_BRATS_VISIT = re.compile(r"(BraTS-\w+-\d{5})-(\d{3})")


@dataclass(eq=False)
class ParsedPath:
    path: Path
    is_mask: bool
    channel: str
    stem_id: str = ""
    """The patient, if the file's own name gives it."""
    directories: tuple[str, ...] = ()
    """The parent directories that could name a patient."""
    visit: str = ""
    patient_id: str = ""
    volume_channels: tuple[str, ...] = ()
    has_id_in_name: bool = True
    roles: tuple[str, ...] = ()
    """The directories above it that say what it is, such as `images` or `tumor`."""

    @property
    def stem(self) -> str:
        return self.path.name[: -len(get_image_suffix(self.path))]

    @property
    def detail(self) -> str:
        """What is left of its name, without the patient, the visit and the channel."""
        # Each counts once: `benign (1)_mask_1` keeps its second number.
        patient_id = self.patient_id if self.has_id_in_name else ""
        remaining_counts = Counter(split_name(f"{patient_id} {self.visit}"))
        words = []
        for word in split_name(self.stem):
            remaining_counts[word] -= 1
            if remaining_counts[word] < 0 and not infer_channel(word):
                words.append(word)
        return "_".join(word for word in words if not _FILLER.fullmatch(word))


def read_json(path: Path) -> dict[str, Any]:
    """Return a sidecar's content, or `{}` if it is missing or invalid."""
    with suppress(OSError, ValueError, RecursionError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    return {}


def is_generic_mask_name(name: str) -> bool:
    """Return whether a name, such as `seg`, says no more than that the file is a mask."""
    return all(_GENERIC_MASK.fullmatch(word) for word in split_name(name))


def remove_layout_words(path: Path) -> str:
    """Return `path` without its suffix, and without words such as `mask`, `ct` and `post`."""
    return re.sub(
        r"[^\W_]+",
        lambda word: "/" if _is_role(word[0].casefold()) or _VISIT.fullmatch(word[0]) else word[0],
        path.as_posix().removesuffix(get_image_suffix(path)),
    )


def parse_paths(paths: list[Path], root: Path) -> list[ParsedPath]:
    visit_directories = _find_date_directories(paths, root) | _find_repeat_directories(paths, root)
    files = [
        _parse_nnu_net_path(path)
        or _parse_bids_path(path)
        or _parse_generic_path(path, root, visit_directories)
        for path in paths
    ]
    generic_files = [file for file in files if not file.patient_id]
    _separate_data_sets([file for file in files if file.patient_id], root)
    _separate_classes(generic_files)
    for siblings in group_by(generic_files, lambda file: file.directories):
        if not any(file.is_mask for file in siblings):
            _mark_targets(siblings)
        _match_mask_stems(siblings)
    # Two sites may each have a directory called 001.
    paths_by_directory_name = defaultdict(set)
    for file in generic_files:
        if not file.is_mask:
            paths_by_directory_name[file.directories[-1:]].add(file.directories)
    by_stem_id = group_by((file for file in generic_files if not file.is_mask), lambda file: file.stem_id)
    recurring = {group[0].stem_id for group in by_stem_id if len({file.directories for file in group}) > 1}
    groups = group_by(generic_files, lambda file: file.directories)
    has_several_patients = [_has_several_patients(siblings, recurring) for siblings in groups]
    patient_stem_ids = {
        file.stem_id for siblings in compress(groups, has_several_patients) for file in siblings
    }
    for siblings, use_stem_id in zip(groups, has_several_patients, strict=True):
        directories = siblings[0].directories
        directory_id = "_".join(
            directories if len(paths_by_directory_name[directories[-1:]]) > 1 else directories[-1:]
        )
        # A site with one patient is named as the other sites are.
        if directories and _GROUP.fullmatch(directories[-1]):
            use_stem_id |= all(file.stem_id in patient_stem_ids for file in siblings)
        for file in siblings:
            file.patient_id = (use_stem_id and file.stem_id) or directory_id or root.name
    for group in group_by(generic_files, lambda file: file.patient_id):
        if len({file.directories for file in group if not file.is_mask}) > 1:
            for file in group:
                file.patient_id = "_".join((*file.directories, file.patient_id))
    _join_brats_visits(files)
    _respell_mask_ids(files)
    # In patient 1's `mask_1` and `mask_2`, the number is not the id.
    for masks in group_by((file for file in generic_files if file.is_mask), lambda file: file.patient_id):
        if masks[0].patient_id.isdecimal():
            has_id_in_name = all(file.patient_id in split_name(file.stem) for file in masks)
            for file in masks:
                file.has_id_in_name = has_id_in_name
    return files


def _find_repeat_directories(paths: list[Path], root: Path) -> set[tuple[str, ...]]:
    """Return the directories such as `P1/V1` and `P1/lesion_2`, which hold several scans of one patient."""
    children: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for path in paths:
        parts = path.parent.relative_to(root).parts
        roles = [name for name in parts if all(map(_is_role, split_name(name)))]
        if not any(map(_MASK.fullmatch, split_name(" ".join((path.stem, *roles))))):
            for depth in range(1, len(parts)):
                name = parts[depth]
                if LESION_NAME.fullmatch(name) or not all(map(_is_role, split_name(name))):
                    children[parts[:depth]].add(name)
    counts = Counter(name for names in children.values() for name in names)

    def is_patient(parts: tuple[str, ...], child_names: set[str]) -> bool:
        name = next((name for name in reversed(parts) if not _VISIT.fullmatch(name)), parts[-1])
        if _PATIENT_CODE.fullmatch(name):
            # `case1/001` may be a group and its first patient.
            return not any(
                _PATIENT_CODE.fullmatch(child) or re.fullmatch(r"\d{3,}", child) for child in child_names
            )
        is_repeat = (_REPEAT_NAME.fullmatch(child) or _VISIT.fullmatch(child) for child in child_names)
        return not _GROUP.fullmatch(name) and all(is_repeat)

    return {
        (*parent, name)
        for parent, names in children.items()
        if is_patient(parent, names) and any(counts[name] > 1 for name in names)
        for name in names
    }


def _find_date_directories(paths: list[Path], root: Path) -> set[tuple[str, ...]]:
    """Return the directories such as `20210317` that are visits.

    An id may look like a date, so all names at that depth must, below a directory that could be a patient.
    """
    by_depth: dict[int, set[tuple[str, ...]]] = defaultdict(set)
    for parts in {path.parent.relative_to(root).parts for path in paths}:
        for depth in range(1, len(parts)):
            if not all(map(_is_role, split_name(parts[depth]))):
                by_depth[depth].add(parts[: depth + 1])
    return {
        parts
        for directories in by_depth.values()
        if all(_COMPACT_DATE.fullmatch(parts[-1]) for parts in directories)
        and not all(_is_role(word) for parts in directories for word in split_name(parts[-2]))
        for parts in directories
    }


def _separate_data_sets(files: list[ParsedPath], root: Path) -> None:
    """Prefix the ids that several BIDS or nnU-Net data sets have, since each numbers its patients from 1."""

    def get_data_set(file: ParsedPath) -> tuple[str, ...]:
        directories = takewhile(
            lambda name: not _BIDS_SUBDIRECTORY.fullmatch(name), file.path.parent.relative_to(root).parts
        )
        return tuple(
            name
            for name in directories
            if not all(map(_is_role, split_name(name))) and not _NNU_NET_DIRECTORY.fullmatch(name)
        )

    for same_id in group_by(files, lambda file: file.patient_id):
        if len({get_data_set(file) for file in same_id if not file.is_mask}) > 1:
            for file in same_id:
                file.patient_id = "_".join((*get_data_set(file), file.patient_id))


def _separate_classes(files: list[ParsedPath]) -> None:
    """Treat directories such as `tumor` and `nodule` as classes where both hold an image of one name."""

    def get_classes(file: ParsedPath) -> tuple[str, ...]:
        return tuple(role for role in file.roles if _TARGET.fullmatch(role.casefold()))

    for siblings in group_by(files, lambda file: file.directories):
        images = [file for file in siblings if not file.is_mask and get_classes(file)]
        if any(
            len(set(map(get_classes, same_name))) > 1
            for same_name in group_by(images, lambda file: file.path.name)
        ):
            for file in siblings:
                file.directories += get_classes(file)


def _match_mask_stems(files: list[ParsedPath]) -> None:
    """Give a mask such as `P1_mask_2` the id of the image `P1`, if no image has its whole id."""
    image_ids = {tuple(split_name(file.stem_id)): file.stem_id for file in files if not file.is_mask}
    exact_ids = set(image_ids.values())
    for file in (file for file in files if file.is_mask and file.stem_id not in exact_ids):
        words = split_name(file.stem_id)
        for count in range(len(words), 0, -1):
            if tuple(words[:count]) in image_ids and all(map(_is_role, words[count : count + 1])):
                file.stem_id = image_ids[tuple(words[:count])]
                break


def _respell_mask_ids(files: list[ParsedPath]) -> None:
    """Give masks the spelling of their images' id, as for `images/P1` and `masks/p1`."""
    for same_key in group_by(files, lambda file: compute_spelling_key(file.patient_id)):
        if len(image_ids := {file.patient_id for file in same_key if not file.is_mask}) == 1:
            for file in same_key:
                file.patient_id = next(iter(image_ids))


def _parse_nnu_net_path(path: Path) -> ParsedPath | None:
    if not (kind := _NNU_NET_DIRECTORY.fullmatch(path.parent.name)):
        return None
    file = ParsedPath(path, kind[1] == "labels", "")
    file.patient_id = file.stem
    if not file.is_mask:
        description = read_json(path.parent.with_name("dataset.json"))
        names = description.get("channel_names") or description.get("modality")
        channels = (
            {str(key): _to_channel_name(str(name)) for key, name in names.items()}
            if isinstance(names, dict)
            else {}
        )
        label_path = path.parent.with_name(path.parent.name.replace("images", "labels")) / path.name
        if (numbered := re.fullmatch(r"(.+)_(00\d\d)", file.stem)) and not label_path.exists():
            file.patient_id = numbered[1]
            number = int(numbered[2])
            file.channel = channels.get(str(number), f"channel{number}")
        elif (named := re.fullmatch(r"(.+)__(CT|PT)", file.stem)) and not label_path.exists():  # HECKTOR
            file.patient_id = named[1]
            file.channel = _to_channel_name(named[2])
        elif len(channels) == 1:
            file.channel = channels.popitem()[1]
        else:  # The Medical Segmentation Decathlon keeps a patient's channels in one 4D file.
            file.volume_channels = tuple(name for _, name in sorted(channels.items()))
    return file


def _to_channel_name(name: str) -> str:
    return infer_channel(name) or "_".join(split_name(name))


def _parse_bids_path(path: Path) -> ParsedPath | None:
    file = ParsedPath(path, False, "")
    if not (entities := re.match(r"(sub-[^\W_]+)(?:_(ses-[^\W_]+))?(_.*)", file.stem)):
        return None
    file.patient_id = entities[1]
    file.visit = entities[2] or ""
    rest = entities[3]
    suffix = rest.rpartition("_")[2]
    file.is_mask = any(_MASK.fullmatch(word) or _TARGET.fullmatch(word) for word in split_name(suffix))
    file.channel = infer_channel(rest) if file.is_mask else _to_channel_name(suffix)
    if file.channel == "MR_T1" and "_ce-" in rest:
        file.channel = "MR_T1CE"
    return file


def _parse_generic_path(path: Path, root: Path, visit_directories: set[tuple[str, ...]]) -> ParsedPath:
    file = ParsedPath(path, False, "")
    directories = path.relative_to(root).parts[:-1]
    are_visits = [
        bool(_VISIT.fullmatch(name)) or directories[:depth] in visit_directories
        for depth, name in enumerate(directories, 1)
    ]
    file.visit = " ".join(compress(directories, are_visits))
    repeats = [name for name in compress(directories, are_visits) if not _VISIT.fullmatch(name)]
    directories = tuple(name for name, is_visit in zip(directories, are_visits, strict=True) if not is_visit)
    if directories and not file.visit and (match := _PATIENT_AND_VISIT.fullmatch(directories[-1])):
        directories = (*directories[:-1], match["patient"])
        file.visit = match["visit"]
    file.roles = roles = tuple(
        directory for directory in directories if all(map(_is_role, split_name(directory)))
    )
    file.directories = tuple(directory for directory in directories if directory not in roles)
    file.is_mask = any(map(_MASK.fullmatch, split_name(" ".join((file.stem, *roles)))))
    words = list(re.finditer(r"[^\W_]+", file.stem))
    id_words = [word for word in words if not _is_role(word[0].casefold())]
    numbered = [word for word in id_words if re.search(r"\d", word[0])] or id_words
    # After a site's name, a number that looks like a date may be the id.
    visit_patterns = (_VISIT, _COMPACT_DATE) if _PATIENT_CODE.match(file.stem) else (_VISIT,)
    if visits := [
        word for word in numbered[1:] if any(pattern.fullmatch(word[0]) for pattern in visit_patterns)
    ]:
        file.visit = visits[0][0]
        numbered = [word for word in numbered if word not in visits]
    if numbered:
        file.stem_id = file.stem[id_words[0].start() : numbered[-1].end()]
        for opening, closing in ("()", "[]"):
            if file.stem_id.count(opening) > file.stem_id.count(closing):
                file.stem_id += closing
    if not file.visit:
        file.visit = next(
            (word[0] for word in id_words if word[0].casefold() in ("baseline", "followup")), ""
        )
    # In `pt_01`, the prefix means patient, not PET.
    stem = re.sub(r"(?i)^pt(?=[ _-]\d)", "", file.stem)
    file.channel = infer_channel(stem) or infer_channel(" ".join(roles)) or infer_channel(" ".join(repeats))
    return file


def _is_role(word: str) -> bool:
    return any(pattern.fullmatch(word) for pattern in (_MASK, _TARGET, _FILLER)) or bool(infer_channel(word))


def _mark_targets(files: list[ParsedPath]) -> None:
    targets = [file for file in files if any(map(_TARGET.fullmatch, split_name(file.stem)))]
    if len(targets) < len(files):
        for file in targets:
            file.is_mask = True


def _has_several_patients(files: list[ParsedPath], recurring: set[str]) -> bool:
    """Return whether the file names of one directory identify several patients."""
    mask_ids = {file.stem_id for file in files if file.is_mask and file.stem_id}
    scans = [file for file in files if not file.is_mask and file.stem_id in mask_ids]
    if not files[0].directories:
        return bool(scans)
    directory = files[0].directories[-1]
    has_patient_codes = all(map(_PATIENT_CODE.fullmatch, mask_ids))
    if _PATIENT_CODE.fullmatch(directory) and not has_patient_codes:
        return False
    is_numbered_group = _GROUP.fullmatch(directory) and not any(map(_SCAN_CODE.fullmatch, mask_ids))
    # A few names that have no number, or that every patient's directory has, are one patient's scans.
    shared_ids = set() if has_patient_codes or is_numbered_group else recurring
    if len(mask_ids) <= _MAX_SCANS_PER_PATIENT and all(
        stem_id in shared_ids or not re.search(r"\d", stem_id) for stem_id in mask_ids
    ):
        return False
    return any(
        len({file.stem_id for file in same_channel}) > 1
        for same_channel in group_by(scans, lambda file: file.channel)
    )


def _join_brats_visits(files: list[ParsedPath]) -> None:
    """BraTS gives each visit its own directory, which would put one patient on both sides of a split."""
    matches = [(file, match) for file in files if (match := _BRATS_VISIT.fullmatch(file.patient_id))]
    if len({match[1] for _, match in matches}) < len({match[0] for _, match in matches}):
        for file, match in matches:
            file.patient_id, file.visit = match.groups()
