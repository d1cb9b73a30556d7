"""The style of all figures, and their two forms: SVG for a page or an editor, and PNG for print."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from threading import RLock
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager, get_font
from matplotlib.text import Text

MODEL_COLOUR = "#0f6674"
BASELINE_COLOUR = "#c2741c"
GREY = "#9aa5ab"
DARK_GREY = "#5b686f"
LIGHT_GREY = "#dfe4e6"
CLASS_COLOURS = (MODEL_COLOUR, "#e69f00", "#56b4e9", "#000000", "#b2182b")
UNIT_LIMITS = (-0.01, 1.01)
DPI = 300
_FONT = "DejaVu Sans"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "radloom",
    "svg.image_inline": True,
    # User-supplied names may contain "$", which must not start math text.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "font.size": 10.5,
    "font.family": "sans-serif",
    "font.sans-serif": [_FONT, "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "xtick.color": DARK_GREY,
    "ytick.color": DARK_GREY,
    "legend.frameon": False,
}
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_STYLE_LOCK = RLock()
"""Matplotlib's settings are global, so threads take turns to draw."""


@contextmanager
def _apply_style() -> Iterator[None]:
    with _STYLE_LOCK, matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        # An SVG keeps its text, which the reader's fonts draw.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@contextmanager
def create_axes(size: tuple[float, float] = (4.6, 4.1), **labels: str) -> Iterator[Any]:
    with _apply_style():
        yield Figure(size, DPI, layout="constrained").subplots(subplot_kw=labels)


@dataclass(frozen=True)
class RenderedFigure:
    figure: Figure
    svg: str

    @classmethod
    def from_axes(cls, axes: Any) -> RenderedFigure:
        figure = axes.figure
        buffer = io.StringIO()
        # Laid out once here, where `savefig` would draw everything twice for each format.
        figure.get_layout_engine().execute(figure)
        figure.set_layout_engine(None)
        no_metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(buffer, format="svg", dpi=100, transparent=True, metadata=no_metadata)
        svg = _NOT_IN_XML.sub(" ", buffer.getvalue()[buffer.getvalue().index("<svg") :])
        # Two figures in one page would repeat the ids of their groups, to which nothing refers.
        return cls(figure, re.sub(r'<g id="[^"]*"', "<g", svg))

    def to_png(self) -> bytes:
        buffer = io.BytesIO()
        with _apply_style():
            for text in self.figure.findobj(Text):
                if fallback_fonts := sorted({*filter(None, map(_find_fallback_font, text.get_text()))}):
                    text.set_fontfamily([_FONT, *fallback_fonts])
            options = {"metadata": {"Software": None}, "pil_kwargs": {"compress_level": 2}}
            self.figure.savefig(buffer, format="png", dpi=DPI, facecolor="white", **options)  # type: ignore[arg-type]
        return buffer.getvalue()


@cache
def _find_fallback_font(character: str) -> str | None:
    """Return an installed font with a glyph for `character`, if the default font has none."""
    if character.isascii() or get_font(fontManager.findfont(_FONT)).get_char_index(ord(character)):
        return None
    for path, name in sorted({(font.fname, font.name) for font in fontManager.ttflist}):
        with suppress(OSError, RuntimeError):
            if not name.startswith("Last Resort") and get_font(path).get_char_index(ord(character)):
                return name
    return None


def get_class_line_style(index: int) -> dict[str, Any]:
    """Return a colour-blind-safe line style. Beyond `CLASS_COLOURS`, lines differ by dash pattern."""
    dashes, colour = divmod(index, len(CLASS_COLOURS))
    return {"color": CLASS_COLOURS[colour], "linestyle": ("-", "--", ":", "-.")[dashes % 4]}


def wrap_text(text: str, width: int = 24) -> str:
    return "\n".join(textwrap.wrap(text, width, max_lines=3, placeholder="…"))


def shorten_name(name: str, max_length: int = 44) -> str:
    """Elide the middle of a `name` longer than `max_length`: both ends distinguish a feature."""
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= max_length else f"{name[: max_length // 2 - 1]}…{name[-(max_length // 2) :]}"
