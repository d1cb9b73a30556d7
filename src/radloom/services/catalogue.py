"""Searching the feature catalogue."""

from pathlib import Path
from typing import TYPE_CHECKING

from radloom.core.errors import RadloomError, suggest_name
from radloom.features.catalogue import FAMILIES, Feature, load_catalogue
from radloom.io.outputs import Outputs

if TYPE_CHECKING:
    from radloom.extraction.presets import SettingsSource


def list_features(
    search: str = "",
    settings: SettingsSource | None = None,
    output: str | Path | None = None,
    *,
    overwrite: bool = False,
) -> dict[str, Feature]:
    """List the features, with their IBSI codes and PyRadiomics names.

    Parameters
    ----------
    search
        A family such as "cm", or part of a tag, name, IBSI code or PyRadiomics name.
    settings
        List only the columns that these settings give.
    output
        A table to write, with the formulas.
    overwrite
        Replace files that were edited, or that this call did not write.

    Returns
    -------
    dict[str, Feature]
        Each matching feature, by its column name.
    """
    catalogue = load_catalogue()
    if settings is not None:
        from radloom.extraction.plan import plan_columns
        from radloom.extraction.presets import load_settings

        catalogue = plan_columns(load_settings(settings)).features
    matches = {
        column: feature
        for column, feature in catalogue.items()
        if _matches_query(column, feature, search.casefold())
    }
    if not matches:
        raise RadloomError(f"No feature matches {search!r}. {suggest_name(search, [*FAMILIES, *catalogue])}")
    if output is not None:
        import pandas as pd

        from radloom.io.tables.output import publish_table

        rows = [vars(feature) | {"tag": column} for column, feature in matches.items()]
        outputs = Outputs.from_paths([Path(output)], "features", overwrite=overwrite)
        publish_table(pd.DataFrame(rows).drop(columns="quantity"), outputs)
    return matches


def _matches_query(column: str, feature: Feature, query: str) -> bool:
    if query in FAMILIES:
        return feature.family == query
    return query in f"{column} {feature.name} {feature.code} {feature.pyradiomics}".casefold()
