"""A result's HTML representation in a notebook: its summary, its warnings and the head of its tables."""

from collections.abc import Mapping, Sequence
from html import escape

import pandas as pd

_MAX_ROWS = 10


def render_notebook_html(
    answer: str, tables: Mapping[str, pd.DataFrame | None], cautions: Sequence[str] = ()
) -> str:
    """The keys of `tables` are the names of the result's attributes that hold them."""
    parts = [
        f"<p><b>{escape(answer)}</b></p>",
        *(f"<p>Caution: {escape(warning)}</p>" for warning in cautions),
    ]
    for name, table in tables.items():
        if table is not None and len(table):
            extent = f", the first {_MAX_ROWS} of {len(table):,} rows" if len(table) > _MAX_ROWS else ""
            cells = table[:_MAX_ROWS].to_html(index=False, border=0, na_rep="", float_format="{:.3g}".format)
            parts.append(f"<p><code>.{escape(name)}</code>{extent}</p>{cells}")
    # The classes keep MathJax from reading names with dollars as formulas.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
