"""The report of an association study."""

import pandas as pd

from radloom.report.document import Report
from radloom.report.figures.correlation import plot_heat_map
from radloom.report.rendering import build_report
from radloom.study.associations.runner import AssociationResult

_MAX_PAIRS = 200
_MAX_VARIABLES = 15


def render_associations(result: AssociationResult) -> Report:
    effects = result.effect_map
    scores = result.feature_map
    colour_limit = max(float(effects.abs().max(axis=None)), 0.1)
    size = min(5.5 + 0.3 * effects.shape[1], 9.6), 2.2 + 0.15 * len(effects)
    labels = {"xlabel": f"{scores.shape[1]:,} patients", "ylabel": f"{len(scores):,} features"}
    return build_report(
        "associations.html.jinja",
        {},
        result=result,
        summary=result.summary,
        options=result.summary["options"],
        pairs=result.associations[:_MAX_PAIRS].to_dict("records"),
        variables=result.variables[result.variables["n_findings"] > 0][:_MAX_VARIABLES].to_dict("records"),
        left_out={
            "Features": _count_exclusion_reasons(result.features),
            "Variables": _count_exclusion_reasons(result.variables),
        },
        effect_figure=plot_heat_map(effects, colour_limit, "Effect", size, marked=result.significance_map),
        feature_figure=plot_heat_map(scores, 3, "Z-score", (9.6, 7.5), **labels),  # type: ignore[arg-type]
    )


def _count_exclusion_reasons(columns: pd.DataFrame) -> dict[str, int]:
    return columns["note"][~columns["tested"]].value_counts().to_dict()
