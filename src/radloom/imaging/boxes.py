"""Boxes that filters ask for."""

from collections.abc import Sequence

from radloom.core.geometry import Box


def get_full_box(shape: tuple[int, ...]) -> Box:
    return tuple(slice(0, size) for size in shape)


def get_enclosing_box(boxes: Sequence[Box]) -> Box:
    """The smallest box that holds all of these."""
    return tuple(
        slice(min(s.start for s in sides), max(s.stop for s in sides)) for sides in zip(*boxes, strict=True)
    )
