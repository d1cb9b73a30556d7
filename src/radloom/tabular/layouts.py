"""Feature tables in long and transposed layouts, turned into one row a case and one column a feature."""

import re
from pathlib import Path

import pandas as pd

from radloom.cohort.patient_ids import ID_NAMES
from radloom.core.errors import RadloomError, format_list
from radloom.features.naming import DIAGNOSTIC, is_feature_name, is_native_feature
from radloom.features.other_extractors import METADATA, TEXTURE_MATRIX, find_companions
from radloom.io.tables.files import find_column
from radloom.io.tables.number_parsing import NUMBER

_NAME_HEADERS = ("feature_name", "feature_key", "feature", "features", "feature_names")
_GENERIC_NAME_HEADERS = ("variable", "name", "parameter", "key", "metric", "measure", "tag")
_VALUE_HEADERS = ("feature_value", "value", "values")
# In the order in which they stand in a column's name.
_CHANNEL_HEADERS = ("config", "timepoint", "channel", "modality", "sequence")
_FAMILY_HEADERS = ("image_type", "filter", "feature_class", "feature_family", "family", "category", "class")
_REGION_HEADERS = ("roi", "roi_label", "roi_name", "region", "segment", "structure", "mask", "mask_id")
_ROW_HEADERS = (*_REGION_HEADERS, "lesion", "lesion_id", "reader")
_ANNOTATION_HEADERS = ("unit", "units", "description", "ibsi", "ibsi_code", "code", "parameters")
# 3D Slicer names a case after its node and its segment or label.
_SLICER_CASE = re.compile(r"(.+?)_(?:segment_(.+)|label_(\d+))")
_MAX_NAME_COLUMNS = 4
_SAMPLE_SIZE = 2000


def to_wide_layout(table: pd.DataFrame, path: Path, id_column: str | None = None) -> pd.DataFrame:
    """Return `table` with one row a case. A table in that layout, or a cohort, is returned as it is.

    `table` is as `read_table` gives it, `path` names it in errors, and `id_column` is the user's `--id`.
    """
    if table.empty:
        return table
    id_names = (id_column, *ID_NAMES) if id_column else ID_NAMES
    if any(map(is_feature_name, table.columns)):
        return _spread_modalities(table, path)
    value_column = find_column(table, *_VALUE_HEADERS)
    if value_column and (name_column := _find_name_column(table)):
        return _pivot_long_table(table, path, id_names, name_column, value_column)
    if name_columns := _find_row_name_columns(table, id_names):
        return _transpose_table(table, path, id_names, name_columns)
    return table


def _find_columns(table: pd.DataFrame, headers: tuple[str, ...]) -> list[str]:
    return list(dict.fromkeys(filter(None, (find_column(table, header) for header in headers))))


def _holds_feature_names(cells: pd.Series) -> bool:
    """Whether most cells name a feature or its metadata. Words such as `volume` also occur in ids."""
    names = {str(cell) for cell in cells.iloc[:_SAMPLE_SIZE]}
    features = {name for name in names if is_feature_name(name) or TEXTURE_MATRIX.search(name)}
    features |= find_companions(features, names - features)
    unrecognised = [
        name for name in names - features if not (DIAGNOSTIC.search(name) or METADATA.search(name))
    ]
    return 2 * len(features) > len(unrecognised)


def _is_text(cells: pd.Series) -> bool:
    """Whether no cell is a number, with either decimal mark, and some cell is filled."""
    sample = [str(cell) for cell in cells.iloc[:_SAMPLE_SIZE]]
    return any(sample) and not any(NUMBER.fullmatch(cell.replace(",", ".")) for cell in sample)


def _find_name_column(table: pd.DataFrame) -> str | None:
    if column := find_column(table, *_NAME_HEADERS):
        return column
    text_columns = [column for column in table.columns if _is_text(table[column])]
    # A family's name alone, such as `glcm`, looks like a feature's, but has fewer distinct values.
    matches = [column for column in text_columns if _holds_feature_names(table[column])]
    if generic := find_column(table[text_columns], *_GENERIC_NAME_HEADERS):
        repeats_names = 2 * table[generic].nunique() <= len(table)
        matches += [generic] if repeats_names else []
    return max(matches, key=lambda column: table[column].nunique(), default=None)


def _join_cells(table: pd.DataFrame, columns: list[str], separator: str = "_") -> pd.Series:
    rows = table[columns].to_numpy(dtype=object).tolist()
    return pd.Series([separator.join(filter(None, map(str, row))) for row in rows], table.index, dtype=object)


def _build_feature_names(
    table: pd.DataFrame, name_column: str, prefix_columns: list[str], case_keys: pd.Series
) -> pd.Series:
    """Return each row's feature name, spelled as the same extractor spells it in its wide layout."""
    names = table[name_column].astype(str)
    distinct = names.unique()
    if not any(map(is_feature_name, distinct)):
        # A `class` or `category` that differs only between cases is an outcome, not a feature's family.
        families = [
            column
            for column in _find_columns(table, _FAMILY_HEADERS)
            if table[column].nunique() == 1 or table[column].groupby(case_keys).nunique().max() > 1
        ]
        return _join_cells(table, [*prefix_columns, *families, name_column])
    # Radloom and Pictologics put two underscores before a feature.
    is_radloom = any(is_native_feature(f"__{name}") and name.islower() for name in distinct)
    separator = "__" if is_radloom or "config" in prefix_columns else "_"
    filters = _find_columns(table, _FAMILY_HEADERS[:2])
    return _join_cells(table, [*prefix_columns, *filters, name_column], separator)


def _pivot_long_table(
    table: pd.DataFrame, path: Path, id_names: tuple[str, ...], name_column: str, value_column: str
) -> pd.DataFrame:
    prefix_columns = _find_columns(table, _CHANNEL_HEADERS)
    if find_column(table, "feature_family") and find_column(table, "modality"):
        prefix_columns += _find_columns(table, _REGION_HEADERS)  # As CaPTk does in its wide layout.
    cases = table.drop(columns=[name_column, value_column, *prefix_columns])
    id_column = find_column(cases, *id_names, "sub_id")
    label_column = find_column(cases, "label") if find_column(cases, "feature_class") else None
    if id_column is None and label_column:
        cases = pd.concat([_split_case_labels(cases[label_column]), cases.drop(columns=label_column)], axis=1)
        id_column = "patient_id"
    key_columns = list(dict.fromkeys([*filter(None, [id_column]), *_find_columns(cases, _ROW_HEADERS)]))
    keys = _join_cells(cases, key_columns, "\n") if key_columns else pd.Series("", table.index)
    names = _build_feature_names(table, name_column, prefix_columns, keys)

    cells = pd.DataFrame({"case": keys, "feature": names, "value": table[value_column]}).drop_duplicates()
    if len(repeated := cells[cells.duplicated(["case", "feature"])]):
        case = " ".join(repeated["case"].iloc[0].split())
        remedy = (
            "Tell its rows apart in a column named 'lesion', 'roi', 'channel' or 'timepoint'."
            if id_column
            else "Name the column of patient ids with --id (`id` in a study file)."
        )
        raise RadloomError(
            f"{path} has one row a feature value, and several values of {repeated['feature'].iloc[0]!r} for "
            f"{repr(case) if id_column else 'one case'}. {remedy}"
        )
    by_case = cases.groupby(keys, sort=False)
    # Outcomes and clinical variables repeat on a case's rows. What varies there describes a feature.
    case_columns = [name for name in cases if by_case[name].nunique().max() == 1]
    wide = cells.pivot(index="case", columns="feature", values="value")
    wide = wide.reindex(index=keys.unique(), columns=names.unique()).astype(object).fillna("")
    wide = pd.concat([cases.loc[~keys.duplicated(), case_columns].set_axis(wide.index), wide], axis=1)
    return _finish_table(wide.rename(columns={"SubID": "patient_id"}), path)


def _find_row_name_columns(table: pd.DataFrame, id_names: tuple[str, ...]) -> list[str]:
    """Return the leading columns that name the features of a transposed table, or none for another table."""
    leading: list[str] = []
    for column in table.columns[:-1][:_MAX_NAME_COLUMNS]:
        if _is_text(table[column]):
            leading.append(column)
        elif leading or not column.startswith("Unnamed: "):
            break
    if not leading or find_column(table.drop(columns=leading[0]), *id_names):
        return []
    annotations = _find_columns(table, _ANNOTATION_HEADERS)
    leading = [column for column in leading if column not in annotations]
    name_column = find_column(table[leading], *_NAME_HEADERS)
    if name_column and not find_column(table, *id_names):
        return leading[: leading.index(name_column) + 1]
    # A wide table may have a column that names a method, such as `GLCM`, after its ids.
    is_transposed = bool(leading) and _holds_feature_names(table[leading[0]])
    return leading if is_transposed else []


def _transpose_table(
    table: pd.DataFrame, path: Path, id_names: tuple[str, ...], name_columns: list[str]
) -> pd.DataFrame:
    names = _join_cells(table, name_columns)
    cells = table.iloc[:, list(table.columns).index(name_columns[-1]) + 1 :]
    cells = cells.drop(columns=_find_columns(cells, _ANNOTATION_HEADERS))
    wide = pd.DataFrame(cells.to_numpy(dtype=object).T, columns=list(names), dtype=object)
    wide = _finish_table(wide.drop(columns="", errors="ignore"), path)
    corner = find_column(table[name_columns], *id_names)
    if corner is None and find_column(wide, *id_names):
        return wide
    if unnamed := [column for column in cells.columns if column.startswith("Unnamed: ")]:
        raise RadloomError(
            f"{path} has one column a case, but {len(unnamed)} of them have no header. Write each "
            "patient's id above their column."
        )
    ids = _split_case_labels(pd.Series(cells.columns, dtype=object))
    ids = ids.rename(columns={"patient_id": corner}) if corner else ids
    return _finish_table(pd.concat([ids, wide], axis=1), path)


def _split_case_labels(labels: pd.Series) -> pd.DataFrame:
    """Return the column `patient_id`, and `roi` where the labels are 3D Slicer's `NODE_segment_NAME`."""
    if not all(map(_SLICER_CASE.fullmatch, labels.unique())):
        return labels.to_frame("patient_id")
    parts = labels.str.extract(f"^{_SLICER_CASE.pattern}$").astype(object)
    return pd.DataFrame({"patient_id": parts[0], "roi": parts[1].fillna(parts[2])})


def _spread_modalities(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """MIRP gives each image of a patient a row. CT and PET are not two lesions, so each gets its columns."""
    if "sample_name" not in table.columns:
        return table
    by_patient = table.groupby("sample_name")
    columns = [name for name in ("image_modality", "image_settings_id") if name in table.columns]
    columns = [name for name in columns if by_patient[name].nunique().max() > 1]
    if not columns:
        return table
    features = {name for name in table.columns if is_feature_name(name)}
    features |= find_companions(features, set(table.columns) - features)
    feature_columns = [name for name in table.columns if name in features]
    channels = _join_cells(table, columns)
    has_lesions = pd.concat([table["sample_name"], channels], axis=1).duplicated().any()
    key_columns = ["sample_name", *(_find_columns(table, ("image_mask_name",)) if has_lesions else [])]
    keys = _join_cells(table, key_columns, "\n")
    if len(repeated := table["sample_name"][pd.concat([keys, channels], axis=1).duplicated()]):
        raise RadloomError(
            f"{path} has several rows for {format_list(repeated.unique(), 3)} with one "
            f"{format_list(columns)} and one mask name, so its images cannot be paired. Keep one row for "
            "each image and mask."
        )
    cases = table.drop(columns=feature_columns)
    case_columns = [name for name in cases if cases[name].groupby(keys).nunique().max() == 1]
    blocks = [cases[case_columns].set_axis(keys)[~keys.duplicated().to_numpy()]]
    for channel, rows in table[feature_columns].set_axis(keys).groupby(channels.to_numpy(), sort=False):
        blocks.append(rows.add_prefix(f"{channel}__"))
    return _finish_table(pd.concat(blocks, axis=1).astype(object).fillna(""), path)


def _finish_table(wide: pd.DataFrame, path: Path) -> pd.DataFrame:
    if len(repeated := wide.columns[wide.columns.duplicated()].unique()):
        raise RadloomError(
            f"{path} has several features named {format_list(repeated)}. Put the channel or the family in "
            "front of each, so that its name is its own."
        )
    return wide.rename_axis(columns=None).reset_index(drop=True)
