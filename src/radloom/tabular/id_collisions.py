"""Refusing tables in which one id covers several people, or one person has several ids."""

import re
from collections.abc import Callable, Collection
from pathlib import Path

import pandas as pd

from radloom.cohort.patient_ids import compute_near_match_key, compute_spelling_key, find_id_variants
from radloom.core.errors import RadloomError, format_list
from radloom.tabular.missing_labels import DASHES, UNKNOWN_OUTCOME

_SUFFIX = "(id|no|nr|number|name|code|index|label)?"
_SITE_COLUMN = re.compile(
    "(study|clinical|trial|source|data|recruit(ing|ment)|enroll?(ing|ment)|treating"
    "|acquisition|imaging|medical)?"
    r"(site|cent(er|re|ro)|\w*hospital|\w*institut(e|ion)|clinic|facility|\w*klinik(um)?"
    "|zentrum|standort|krankenhaus|h[oô]pital|ospedale|ziekenhuis|医院|醫院|中心|施設|병원"
    f"|cohort|dataset|database|collection|country|city|split){_SUFFIX}"
)
_SEX_COLUMN = re.compile(r"(patients?)?(sex|gender)")
_BIRTH_COLUMN = re.compile(r"(patients?)?(dob|birth(date|day|year)|(date|year)ofbirth)")
_AGE_COLUMN = re.compile(r"(patients?)?age(years?|atdiagnosis|atscan)?")
_MAX_AGE_DIFFERENCE = 20
_MAX_AGE = 120
_LESION = "lesion|tumou?r|nodule|node|roi|region|slice"
_ROW_KEY_COLUMN = re.compile(f"({_LESION}|timepoint|visit|channel|modality|sequence){_SUFFIX}")
_LESION_ID = re.compile(
    rf"(.*\d)[\W_]*({_LESION}|timepoint|visit|les|seg|mask|voi|gtv|(?<=[\W_])l)[\W_]*\d+", re.IGNORECASE
)
_ANATOMY = re.compile(
    r"(?i)(?<![a-z])(left|right|upper|lower|primary|metasta|[rl][uml]l\b|lobe|liver\b|hepat|lung|pulmon|pleura"
    r"|bone|brain|nod(e|al)|lymph|ln\b|adrenal|kidney|renal|spleen|pancrea|periton|oment|breast|skin|soft"
    r"|muscle|spine|vertebra|rib\b|pelvi|abdom|thora|chest|mediastin|neck|head|thigh|arm\b|leg\b|colon|rect"
    r"|ovar|prostat|bladder|stomach|frontal|parietal|temporal|occipital|cerebell|[pt]z\b|periph|transition"
    r"|tonsil|laryn|\w*pharyn|tongue|oral|parotid|thyroid|o?esophag|gastr|bowel|uter|cervi|axill|inguin|iliac"
    r"|femur|tibia|humer|sacr|skull|subcut|segment|apex)"
)
_MIN_COORDINATE_COUNT = 10
_MIN_NEAR_MATCH_COUNT = 3
_MIN_AGREEMENT = 0.9


def check_id_collisions(table: pd.DataFrame, path: Path, trust: Collection[str] = ()) -> None:
    """Raise if rows of one id disagree on the site, sex, birth date or age. `table` is indexed by id."""
    if table.index.is_unique:
        return
    rows = table.index.duplicated(keep=False)
    names = {
        column: re.sub(r"[\W_]", "", column).casefold() for column in table.columns if column not in trust
    }
    row_keys = [column for column, name in names.items() if _ROW_KEY_COLUMN.fullmatch(name)]
    for column, name in names.items():
        if _SITE_COLUMN.fullmatch(name):
            repeated = table.loc[rows, [column, *row_keys]]
            if not _describes_lesion(repeated[column]) and not _identifies_rows(repeated, column, row_keys):
                check_one_site_per_id(repeated[column], path, can_trust=True)
        elif _SEX_COLUMN.fullmatch(name):
            _refuse_conflicts(_find_conflicts(table.loc[rows, column], lambda sex: sex[0]), column, path)
        elif _BIRTH_COLUMN.fullmatch(name):
            _refuse_conflicts(_find_conflicts(table.loc[rows, column]), column, path)
        elif _AGE_COLUMN.fullmatch(name):
            ages = pd.to_numeric(table.loc[rows, column], errors="coerce")
            groups = ages[ages.between(1, _MAX_AGE)].groupby(level=0, sort=False)
            differences = groups.max() - groups.min()
            if ages.median() <= _MAX_AGE:
                _refuse_conflicts(differences.index[differences > _MAX_AGE_DIFFERENCE], column, path)


def check_one_site_per_id(sites: pd.Series, path: Path, *, can_trust: bool = False) -> None:
    """Raise if an id, the index of `sites`, occurs at several sites."""
    if len(patient_ids := _find_conflicts(sites)):
        override = f" {_describe_override(str(sites.name))}" if can_trust else ""
        raise RadloomError(
            f"{path} has the ids {format_list(patient_ids, 3)} under more than one {sites.name!r}, so "
            "different people would be merged. If each site numbers its own patients, put the site into "
            f"the id, as in 'A-{patient_ids[0]}'. If each id is one person, give them one {sites.name!r}, "
            f"or rename a column that describes the lesion or the scan, as in 'lesion_site'.{override}"
        )


def check_lesion_ids(patient_ids: pd.Index, path: Path) -> None:
    """Raise if ids such as `P1_lesion1` and `P1_lesion2` would count one patient as several."""
    lesion_ids = filter(_LESION_ID.fullmatch, patient_ids.unique())
    if groups := find_id_variants(lesion_ids, lambda lesion_id: _LESION_ID.sub(r"\1", lesion_id)):
        raise RadloomError(
            f"{path}: the ids {format_list(groups[0], 3)} name parts of one patient, who would be "
            "in both the training and the test set. Add a column 'patient_id' that names only the patient, "
            "or name such a column with --id (`id` in a study file)."
        )


def check_near_match_ids(labels: pd.DataFrame, path: Path) -> None:
    """Raise if many ids pair up as `P-01` and `P1` do, with equal outcomes. `labels` is indexed by id.

    Pairs whose outcomes differ are different people, such as `007` at one site and `7` at another.
    """
    groups = find_id_variants(labels.index.unique(), compute_near_match_key)
    if len(groups) < _MIN_NEAR_MATCH_COUNT:
        return
    first_rows = labels[~labels.index.duplicated()]
    matches = [group for group in groups if len(first_rows.loc[group].drop_duplicates()) == 1]
    if len(matches) >= _MIN_AGREEMENT * len(groups):
        raise RadloomError(
            f"{path} has {len(matches)} sets of ids that differ only in punctuation or leading zeros and "
            f"have the same outcome, such as {format_list(matches[0])}. Spell each patient's id one way, or "
            "give different patients clearly different ids."
        )


def _find_conflicts(cells: pd.Series, abbreviate: Callable[[str], str] = str) -> pd.Index:
    missing = UNKNOWN_OUTCOME | DASHES
    values = {
        cell: abbreviate(compute_near_match_key(cell))
        for cell in cells.unique()
        if cell.casefold() not in missing and compute_spelling_key(cell)
    }
    counts = cells.map(values).groupby(level=0, sort=False).nunique()
    return counts.index[counts > 1]


def _refuse_conflicts(patient_ids: pd.Index, column: str, path: Path) -> None:
    if len(patient_ids):
        raise RadloomError(
            f"{path}: the rows of {format_list(patient_ids, 3)} disagree on {column!r}, so one id may cover "
            f"different people. Give each person their own id, or correct {column!r}. "
            f"{_describe_override(column)}"
        )


def _describe_override(column: str) -> str:
    return f"To model or score the table as it is, give --trust {column!r} (`trust` in a study file)."


def _describes_lesion(sites: pd.Series) -> bool:
    """`site` is also the usual name for where a lesion lies, and `centre` for its coordinates."""
    if sites.nunique() > max(len(sites) / 2, _MIN_COORDINATE_COUNT):
        return True
    is_ambiguous = compute_spelling_key(str(sites.name)) == "site"
    names = set(sites) - {""}
    return is_ambiguous and sum(bool(_ANATOMY.search(name)) for name in names) > len(names) / 2


def _identifies_rows(table: pd.DataFrame, site: str, row_keys: list[str]) -> bool:
    """Whether lesion or visit columns tell an id's rows apart. Colliding ids would repeat `lesion 1`."""
    # A number that runs through the whole table tells any rows apart, whoever they belong to.
    row_keys = [key for key in row_keys if not table[key].is_unique or table.index.nunique() == 1]
    if not row_keys:
        return False
    keys = table[row_keys]
    # Sites that each have their own name for the region tell the rows apart too.
    varies_within_site = (keys.groupby(table[site].to_numpy()).nunique() > 1).any(axis=None)
    return bool(varies_within_site) and not keys.set_index(row_keys, append=True).index.has_duplicates
