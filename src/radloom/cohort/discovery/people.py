"""Deciding which DICOM files are one person's, where `PatientID` alone would merge or split people."""

import hashlib
import itertools
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from radloom.cohort.patient_ids import compute_spelling_key, normalise_id
from radloom.core.diagnostics import emit_warning
from radloom.core.errors import format_list
from radloom.io.dicom.deidentification.identity import Identity
from radloom.io.dicom.deidentification.person_names import (
    WORD,
    compute_letter_key,
    is_code,
    is_placeholder_id,
    is_pseudonym,
)
from radloom.io.dicom.files import DicomFile
from radloom.io.dicom.series import group_by

# A name under more ids than this may be an anonymiser's constant.
_MAX_IDS_PER_PERSON = 3
_STOCK_NAMES = (("doe", "john"), ("doe", "jane"), ("max", "mustermann"), ("erika", "mustermann"))


class Demographics(NamedTuple):
    """What a header says of its patient. A value that is absent or a placeholder is empty."""

    name: tuple[str, ...]
    birth_date: str
    sex: str
    issuer: str

    @property
    def person_key(self) -> Hashable:
        """The full name and birth date, which identify a person across ids; `None` without both."""
        is_full_name = len(self.name) > 1 and self.name not in _STOCK_NAMES
        return (self.name, self.birth_date) if is_full_name and self.has_exact_birth_date else None

    @property
    def has_exact_birth_date(self) -> bool:
        return len(self.birth_date) == len("YYYYMMDD")

    def conflicts_with(self, other: Demographics) -> bool:
        """Return whether two headers with one id are of different people."""
        # A marriage or a typing error changes one word of a name.
        if self.person_key and self.birth_date == other.birth_date and set(self.name) & set(other.name):
            return False
        pairs = ((self.birth_date, other.birth_date), (self.sex, other.sex))
        return (
            any(not left.startswith(right) and not right.startswith(left) for left, right in pairs)
            or len({self.issuer, other.issuer} - {""}) > 1
            or not (_is_abbreviation(self.name, other.name) or _is_abbreviation(other.name, self.name))
        )


def _is_abbreviation(name: tuple[str, ...], full_name: tuple[str, ...]) -> bool:
    """Return whether each word of `name` is a word or an initial of `full_name`."""
    initials = {word[0] for word in full_name if word.isalpha() and word not in name}
    return set(name) <= {*full_name, *initials}


@dataclass(eq=False)
class Person:
    files: list[DicomFile] = field(default_factory=list)
    demographics: set[Demographics] = field(default_factory=set)
    shares_id: bool = False
    """Whether another person has the same `PatientID`."""
    patient_id: str = ""
    identity: Identity = field(default_factory=lambda: Identity([]))

    @property
    def header_ids(self) -> list[str]:
        """The ids that are not placeholders, the most frequent first."""
        counts = Counter(normalise_id(file.tags.get_text("PatientID")) for file in self.files)
        ordered_ids = sorted(counts, key=lambda patient_id: (-counts[patient_id], patient_id))
        return [patient_id for patient_id in ordered_ids if not is_placeholder_id(patient_id)]

    def accepts(self, demographics: Demographics) -> bool:
        return not any(map(demographics.conflicts_with, self.demographics))


def group_by_person(files: list[DicomFile]) -> list[Person]:
    """Return the people, each with a unique `patient_id` that holds no name or birth date."""
    people: list[Person] = []
    for id_files in group_by(files, lambda file: _compute_id_key(file.tags.get_text("PatientID"))):
        people += _split_people(id_files)
    people = _merge_people(people)
    used_ids: set[str] = set()
    for person in people:
        person.identity = Identity(file.tags for file in person.files)
        person.patient_id = next(code for code in _generate_ids(person) if code not in used_ids)
        used_ids.add(person.patient_id)
    return people


@lru_cache(maxsize=4096)
def _compute_id_key(patient_id: str) -> str:
    return "" if is_placeholder_id(patient_id) else compute_spelling_key(patient_id)


def _read_demographics(file: DicomFile) -> Demographics:
    tags = file.tags
    birth_date = re.sub(r"\D", "", tags.get_text("PatientBirthDate"))
    # Anonymisers write 1900, or the study's date.
    if not "1901" <= birth_date < "9999" or birth_date == tags.get_text("StudyDate"):
        birth_date = ""
    sex = tags.get_text("PatientSex").upper()
    return Demographics(
        _compute_name_key(tags.get_text("PatientName"), tags.get_text("PatientID")),
        # They also keep the year alone, as 1 January.
        birth_date.removesuffix("0101") if len(birth_date) == len("YYYYMMDD") else birth_date,
        sex if sex in ("M", "F") else "",
        compute_spelling_key(tags.get_text("IssuerOfPatientID")),
    )


@lru_cache(maxsize=4096)
def _compute_name_key(name: str, patient_id: str) -> tuple[str, ...]:
    """Return the family name and the first given name, in alphabetical order; or a code as one word."""
    name = name.strip("=").partition("=")[0]
    # `S1_baseline` names a visit of the patient `S1`.
    extends_id = re.search(r"\d", patient_id) and re.match(rf"(?i){re.escape(patient_id)}[\W_]", name)
    if extends_id or is_pseudonym(name, patient_id):
        return ()
    if is_code(name) or re.search(r"\d", name):
        return (re.sub(r"[\W_]", "", name).casefold(),)
    family_name, _, given_names = name.strip("^").partition("^")
    words = (
        [family_name, *WORD.findall(given_names)[:1]] if given_names else re.split(r"[\s,_]+", family_name)
    )
    return tuple(sorted(filter(None, map(compute_letter_key, words))))


def _split_people(files: list[DicomFile]) -> list[Person]:
    """Return the people among files with one id. Under a placeholder id, each study is a person."""
    has_id = bool(_compute_id_key(files[0].tags.get_text("PatientID")))
    people_by_scope: dict[str, list[Person]] = {}
    owners: dict[str, dict[Person, None]] = {}

    def find_person(file: DicomFile) -> Person:
        demographics = _read_demographics(file)
        study_uid = file.tags.get_text("StudyInstanceUID")
        people = people_by_scope.setdefault("" if has_id else study_uid, [])
        candidates = (*owners.get(study_uid, ()), *people)
        person = next((candidate for candidate in candidates if candidate.accepts(demographics)), None)
        if person is None:
            person = Person()
            people.append(person)
        person.demographics.add(demographics)
        return person

    images = [file for file in files if file.is_image]
    # The most complete headers go first, so that one with no birth date cannot join two people.
    image_groups = group_by(images, lambda file: (file.series_uid, _read_demographics(file)))
    for series in sorted(image_groups, key=lambda group: -sum(map(bool, _read_demographics(group[0])))):
        person = find_person(series[0])
        person.files += series
        for uid in (series[0].series_uid, *_list_context_uids(series[0])):
            owners.setdefault(uid, {})[person] = None
    imaged_people = [person for people in people_by_scope.values() for person in people]
    for person in imaged_people:
        person.shares_id = has_id and len(imaged_people) > 1
    # Contouring programs rewrite the patient's attributes, so a mask goes with the images that it refers to.
    for file in (file for file in files if not file.is_image):
        uids = (*sorted(file.drawn_on), *_list_context_uids(file))
        referenced = (owners[uid] for uid in uids if len(owners.get(uid, ())) == 1)
        sole_person = imaged_people if has_id and len(imaged_people) == 1 else ()
        owner = next(iter(next(referenced, sole_person)), None) or find_person(file)
        owner.files.append(file)
    return [person for people in people_by_scope.values() for person in people]


def _list_context_uids(file: DicomFile) -> list[str]:
    return [
        uid for keyword in ("StudyInstanceUID", "FrameOfReferenceUID") if (uid := file.tags.get_text(keyword))
    ]


def _merge_people(people: list[Person]) -> list[Person]:
    """Merge those who have the same full name, birth date and sex."""
    name_counts = Counter(name for person in people for name in {entry.name for entry in person.demographics})

    def get_key(person: Person) -> Hashable:
        rare = (entry for entry in person.demographics if name_counts[entry.name] <= _MAX_IDS_PER_PERSON)
        return min((key for entry in rare if (key := entry.person_key)), key=str, default=person)

    merged = []
    for matching_people in group_by(people, get_key):
        if len({entry.sex for person in matching_people for entry in person.demographics} - {""}) > 1:
            merged += matching_people
            continue
        first_person = matching_people[0]
        for person in matching_people[1:]:
            first_person.files += person.files
            first_person.shares_id |= person.shares_id
        merged.append(first_person)
    return merged


def _generate_ids(person: Person) -> Iterator[str]:
    """Yield ids in order of preference. Those with a code come from UIDs, so a second scan repeats them."""
    header_ids = [patient_id for patient_id in person.header_ids if not person.identity.is_in(patient_id)]
    if header_ids and not person.shares_id:
        yield header_ids[0]
    stem = header_ids[0] if header_ids else "study"
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID"):
        uid = min(file.tags.get_text(keyword) for file in person.files)
        code = f"{stem}-{hashlib.sha256(uid.encode()).hexdigest()[:8]}"
        yield code
    yield from (f"{code}-{number}" for number in itertools.count(2))


def warn_of_changed_ids(people: list[Person]) -> None:
    """Warn of each `patient_id` that is not simply the headers' `PatientID`."""
    messages = []
    if split_ids := [person.patient_id for person in people if person.shares_id]:
        messages.append(
            "Headers with one PatientID differ in birth date, sex, name or issuer, so they are listed as "
            f"different patients: {format_list(split_ids)}. If some are one person, give them one patient_id."
        )
    if coded_ids := [person.patient_id for person in people if not person.header_ids]:
        messages.append(
            f"The PatientID of {format_list(coded_ids, 3)} is blank or a placeholder, so each study is "
            "listed as a patient. If some are one person, give them one patient_id."
        )
    if hidden_ids := [
        person.patient_id
        for person in people
        if person.header_ids and all(map(person.identity.is_in, person.header_ids))
    ]:
        messages.append(
            f"The PatientID of {format_list(hidden_ids, 3)} holds a name or birth date, so a code is listed "
            "instead. Give these patients the ids of your outcome table."
        )
    for person in people:
        if len(header_ids := person.header_ids) > 1:
            messages.append(
                f"The PatientIDs {format_list(map(person.identity.redact, header_ids))} differ only in "
                "case or spaces, or have one name and birth date. They are listed as one patient, "
                f"{person.patient_id!r}."
            )
    for message in messages:
        emit_warning("patient_id_changed", message)
