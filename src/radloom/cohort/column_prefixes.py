"""The prefix of each case's feature columns: one for each thing, however the cohort's rows spell it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING
from unicodedata import normalize

from radloom.features.column_names import join_prefix
from radloom.io.dicom.series import group_by

if TYPE_CHECKING:
    from radloom.cohort.cases import Case

ModelWords = Mapping[str, Collection[str]]
"""For each channel, the parts of a stored model's column names."""

_BRITISH_SPELLINGS = {"tumour": "tumor", "oedema": "edema", "oesophag": "esophag"}
# `GTV 1` is `GTV1`, but `1.5` is not `15`, and `C-` is not `C`.
_SEPARATOR = re.compile(r"(?<=[^\W\d_])[\s_.-]+(?=[^\W_])|(?<=\d)[\s_.-]+(?=[^\W\d_])")
# `Tumor_2`, `GTV2`, `Lesion (2)`, `Nodule B` or `Met II`, but not the vertebra `L2`.
_NUMBERED = re.compile(
    r"(?P<stem>.*?[^\W\d_]{2})(?:[\s_.#(-]*(?P<number>\d+)\)?|[\s_.-]+(?:[a-hA-H]|I{1,3}|IV|VI{0,3}))"
)
# Numbers that start higher are no count: those of `PTV_60` and `PTV_70` are doses.
_MAX_FIRST_NUMBER = 9
_SCAN_MASK_NAME = re.compile(r"mask\d+")


@lru_cache(maxsize=4096)
def compute_name_key(name: str) -> str:
    """Return one key for names that differ only in case, separators, leading zeros or British spelling."""
    key = _SEPARATOR.sub("", normalize("NFKC", name).casefold())
    for british, american in _BRITISH_SPELLINGS.items():
        key = key.replace(british, american)
    return re.sub(r"(?<![\d.,])0+(?=\d)", "", key)


def compute_region_key(name: str, channel: str) -> str:
    """Return the key of a region's name without the channel's: `GTV_PET` in the channel PET is `GTV`."""
    return compute_name_key(_strip_channel(name, channel))


def _strip_channel(name: str, channel: str) -> str:
    pattern = r"[\s_.-]*".join(map(re.escape, re.split(r"[\s_.-]+", channel)))
    return (
        re.sub(rf"(?i)(?<=.)[\s_.-]+{pattern}$|^{pattern}[\s_.-]+(?=[^\W\d])", "", name) if channel else name
    )


def assign_prefixes(cases: Sequence[Case], model_words: ModelWords, pool_lesions: bool) -> tuple[Case, ...]:
    """Give each case its prefix: the channel, and whatever else tells one patient's cases apart in it.

    A name in `model_words` keeps its spelling and its place in the prefix, so a stored model finds its
    columns. With `pool_lesions`, the prefix has no lesion, and numbered regions are lesions.
    """
    cases = [replace(case, timepoint=case.written_timepoint, lesion=case.written_lesion) for case in cases]
    channels = _unify_channels(cases, model_words.keys() - {""})
    cases = [replace(case, channel=channel) for case, channel in zip(cases, channels, strict=True)]
    all_words = {word for words in model_words.values() for word in words}
    timepoints = _unify([case.timepoint for case in cases], map(_get_patient_channel, cases), all_words)
    cases = [replace(case, timepoint=timepoint) for case, timepoint in zip(cases, timepoints, strict=True)]
    lesions = _unify([case.lesion for case in cases], map(_get_visit, cases), all_words)
    cases = [replace(case, lesion=lesion) for case, lesion in zip(cases, lesions, strict=True)]
    prefixes: dict[int, str] = {}
    numbered: dict[int, str] = {}
    for indices in group_by(range(len(cases)), lambda index: cases[index].channel):
        channel_cases = [cases[index] for index in indices]
        channel = channel_cases[0].channel
        words = set(model_words.get(channel, ()))
        names = [case.region_name for case in channel_cases]
        if pool_lesions:
            stems = _find_lesion_stems(channel_cases, words)
            numbered |= {
                index: compute_region_key(name, channel)
                for index, name in zip(indices, names, strict=True)
                if name in stems
            }
            names = [stems.get(name, name) if name else None for name in names]
        regions = _unify_regions(channel_cases, names, words)
        prefixes.update(
            zip(indices, _build_prefixes(channel_cases, regions, words, pool_lesions), strict=True)
        )
    lesions_by_index = _name_numbered_lesions(cases, numbered)
    return tuple(
        replace(case, prefix=prefixes[index], lesion=lesions_by_index.get(index, case.lesion))
        for index, case in enumerate(cases)
    )


def _get_patient_channel(case: Case) -> Hashable:
    return case.patient_id, case.channel


def _get_visit(case: Case) -> Hashable:
    return case.patient_id, case.channel, case.timepoint


def _get_lesion(case: Case) -> Hashable:
    return case.patient_id, case.channel, case.timepoint, case.lesion


def _unify_channels(cases: Sequence[Case], model_channels: Collection[str]) -> list[str]:
    # Channels name files, so those that differ in case are one even within a patient.
    spellings = {name.casefold(): name for name in sorted(model_channels)}
    tidy_names = (normalize("NFKC", case.written_channel or case.channel).rstrip(".") for case in cases)
    names = [spellings.setdefault(name.casefold(), name) for name in tidy_names]
    scopes = ((case.patient_id, case.timepoint) for case in cases)
    return [name or "" for name in _unify(names, scopes, model_channels)]


def _unify_regions(cases: Sequence[Case], names: Sequence[str | None], words: set[str]) -> list[str | None]:
    channel = cases[0].channel
    # The lesions of one stem are meant to collide, so only the names that are unchanged can conflict.
    scopes = [
        _get_lesion(case) if name == case.region_name else index
        for index, (case, name) in enumerate(zip(cases, names, strict=True))
    ]
    return _unify(names, scopes, words, lambda name: compute_region_key(name, channel))


def _unify(
    names: Sequence[str | None],
    scopes: Iterable[Hashable],
    model_words: Collection[str],
    compute_key: Callable[[str], str] = compute_name_key,
) -> list[str | None]:
    """Return each name in the model's spelling, or else in the most frequent one.

    Two spellings within one scope, such as one patient's scan, name different things, and are kept.
    """
    keys = {name: compute_key(name) for name in set(names) if name}
    spellings_by_scope: dict[tuple[Hashable, str], set[str]] = defaultdict(set)
    for scope, name in zip(scopes, names, strict=True):
        if name:
            spellings_by_scope[scope, keys[name]].add(name)
    distinct_keys = {key for (_, key), spellings in spellings_by_scope.items() if len(spellings) > 1}
    preferred = {compute_key(word): word for word in sorted(model_words)} if keys else {}
    for name, _ in Counter(filter(None, names)).most_common():
        preferred.setdefault(keys[name], name)
    return [
        preferred[keys[name]]
        if name and name not in model_words and keys[name] not in distinct_keys
        else name
        for name in names
    ]


def _find_lesion_stems(cases: Sequence[Case], model_words: set[str]) -> dict[str, str]:
    """Return the stem, such as `Tumor`, of each region name of a channel that numbers a lesion."""
    # Where the cohort names the lesions itself, numbered regions are parts of them.
    if any(case.lesion and not _SCAN_MASK_NAME.fullmatch(case.lesion) for case in cases):
        return {}
    channel = cases[0].channel
    model_keys = {compute_region_key(word, channel) for word in model_words}
    stems = {}
    numbers = {}
    for name in dict.fromkeys(case.region_name for case in cases if case.region_name):
        bare_name = _strip_channel(name, channel)
        if not (match := _NUMBERED.fullmatch(bare_name)):
            stems[name] = name
        # A model that was trained before these were pooled has columns for each.
        elif compute_name_key(bare_name) not in model_keys:
            stems[name] = match["stem"]
            numbers[name] = int(match["number"] or 1)
    lesion_stems: dict[str, str] = {}
    for family in group_by(stems, lambda name: compute_region_key(stems[name], channel)):
        is_count = any(numbers[name] <= _MAX_FIRST_NUMBER for name in family if name in numbers)
        has_several = len({compute_region_key(name, channel) for name in family}) > 1
        if is_count and (has_several or compute_region_key(stems[family[0]], channel) in model_keys):
            lesion_stems |= {name: stems[name] for name in family}
    return lesion_stems


def _name_numbered_lesions(cases: Sequence[Case], numbered: Mapping[int, str]) -> dict[int, str]:
    """Return a lesion's name for each numbered region of a patient who has several in some channel."""
    groups = group_by(numbered, lambda index: _get_lesion(cases[index]))
    patient_ids = {cases[group[0]].patient_id for group in groups if len(group) > 1}
    return {
        index: " ".join(filter(None, (cases[index].lesion, key)))
        for index, key in numbered.items()
        if cases[index].patient_id in patient_ids
    }


def _build_prefixes(
    cases: Sequence[Case], regions: Sequence[str | None], model_words: set[str], pool_lesions: bool
) -> list[str]:
    """Return the prefixes of one channel's cases."""

    def has_several_values(values: Sequence[str | None], get_scope: Callable[[Case], Hashable]) -> bool:
        scopes = list(map(get_scope, cases))
        return len(set(zip(scopes, values, strict=True))) > len(set(scopes))

    timepoints = [case.timepoint for case in cases]
    lesions = [case.lesion for case in cases]
    if pool_lesions:
        has_regions = has_several_values(regions, _get_lesion)
        varies_over_time = has_several_values(regions, lambda case: (case.patient_id, case.lesion))
    else:
        has_regions = has_several_values(regions, _get_visit)
        varies_over_time = has_several_values(regions, _get_patient_channel)
    # A name such as `GTV_post` only repeats the time point. It stays if it splits no time point's columns.
    has_regions |= varies_over_time and not has_several_values(regions, lambda case: case.timepoint)
    parts = [
        (timepoints, has_several_values(timepoints, _get_patient_channel)),
        (regions, has_regions),
    ]
    if not pool_lesions:
        parts.insert(1, (lesions, has_several_values(lesions, _get_patient_channel)))
    columns = [values for values, is_needed in parts if is_needed or not model_words.isdisjoint(values)]
    return [
        join_prefix(filter(None, (case.channel, *names)))
        for case, *names in zip(cases, *columns, strict=True)
    ]
