"""Rendering of page templates, with user-supplied text escaped."""

import base64
import hashlib
import re
from collections.abc import Mapping
from functools import cache
from html import unescape
from importlib.resources import files

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from radloom import __version__
from radloom.models.stats.p_values import format_p_relation, format_p_value
from radloom.report.document import Report, make_unique_name
from radloom.report.figures import overlays
from radloom.report.figures.style import BASELINE_COLOUR, MODEL_COLOUR, RenderedFigure
from radloom.report.formatting import format_decimal, format_significant
from radloom.report.methods.text import format_count
from radloom.report.tables import associations, diagnostics, performance, selection, tissue
from radloom.report.tables.table import Table

_TABLE_BUILDERS = (
    associations.build_pair_table,
    associations.build_variable_table,
    diagnostics.build_excluded_column_table,
    diagnostics.build_problem_table,
    diagnostics.build_visit_problem_table,
    performance.build_added_value_table,
    performance.build_class_table,
    performance.build_error_table,
    performance.build_external_performance_table,
    performance.build_hazard_ratio_table,
    performance.build_metric_table,
    performance.build_performance_table,
    performance.build_site_table,
    selection.build_correlation_table,
    selection.build_feature_set_table,
    selection.build_heat_map_table,
    selection.build_leaderboard_table,
    selection.build_signature_table,
    selection.build_univariable_table,
    tissue.build_classifier_table,
)
"""Templates call these by name."""
_HEADING = re.compile(r'<h2(?: id="([^"]*)")?>(.*?)</h2>')


def render_template(template: str, **values: object) -> str:
    return _get_environment().get_template(template).render(**values)


def build_report(template: str, data: Mapping[str, pd.DataFrame | None], /, **values: object) -> Report:
    """Render a template that extends `layout.html.jinja`, and collect its figures and tables for export.

    `data` holds further tables to export, at full precision. An entry that is None is skipped.
    """
    figures: dict[str, RenderedFigure] = {}

    def figure(name: str, rendered: RenderedFigure) -> Markup:
        figures[make_unique_name(name, figures)] = rendered
        return Markup(rendered.svg)

    frames: dict[str, pd.DataFrame] = {}

    def export_table(table: Table) -> str:
        """Return the table's name. Tables with the same name are concatenated into one file."""
        frame = table.to_frame()
        if table.name in frames:
            frame = pd.concat([frames[table.name], frame], ignore_index=True)
        frames[table.name] = frame
        return table.name

    script = (files("radloom.report") / "templates" / "tables.js").read_text(encoding="utf-8")
    html = render_template(
        template,
        figure=figure,
        export_table=export_table,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        accents={"model": MODEL_COLOUR, "baseline": BASELINE_COLOUR},
        version=__version__,
        **values,
    )
    return Report(html, figures, frames | {name: table for name, table in data.items() if table is not None})


def _to_slug(markup: str) -> str:
    text = unescape(re.sub("<[^>]*>", "", markup))
    return "_".join(re.findall("[a-z0-9]+", text.lower().replace("’", "")))[:60]


def _add_contents(body: str) -> Markup:
    """Add an anchor to each `h2` of `body`, and prepend a table of contents if there are more than two."""
    links: dict[str, str] = {}

    def add_anchor(heading: re.Match[str]) -> str:
        name = make_unique_name(heading[1] or _to_slug(heading[2]), links)
        links[name] = f'<li><a href="#{name}">{heading[2]}</a></li>'
        return f'<h2 id="{name}">{heading[2]}</h2>'

    body = _HEADING.sub(add_anchor, str(body))
    if len(links) <= 2:
        return Markup(body)
    return Markup(f'<nav aria-label="Contents"><ol>{"".join(links.values())}</ol></nav>{body}')


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("radloom.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "decimal": format_decimal,
        "p_value": format_p_value,
        "p_relation": format_p_relation,
        "count": format_count,
        "digits": format_significant,
        "with_contents": _add_contents,
        "data_url": overlays.to_data_url,
        "outline": overlays.build_outline_path,
    }
    environment.globals |= {builder.__name__: builder for builder in _TABLE_BUILDERS}
    return environment
