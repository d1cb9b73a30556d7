"""Number formats shared by the templates and tables."""

import math

MISSING = "–"


def format_decimal(value: float | None, digits: int = 2) -> str:
    return MISSING if value is None or math.isnan(value) else f"{value:z.{digits}f}".replace("-", "−")


def format_significant(value: float, max_digits: int = 7) -> str:
    """Only the leading sign becomes a typographic minus, not that of an exponent."""
    return f"{value:z.{max_digits}g}".replace("-", "−", int(value < 0))


def format_percent(fraction: float) -> str:
    return f"{round(100 * fraction)}%"


def format_interval(low: float | None, high: float | None) -> str:
    return f"{format_decimal(low)} to {format_decimal(high)}"
