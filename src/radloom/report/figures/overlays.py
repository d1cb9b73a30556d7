"""A slice and its mask's outline, for an SVG image inside a page."""

import base64
import io

import numpy as np
from PIL import Image


def to_data_url(grey: np.ndarray) -> str:
    """A grey slice as a `data:` URL. JPEG keeps a large cohort's report small enough to send."""
    buffer = io.BytesIO()
    Image.fromarray(grey).save(buffer, "jpeg", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def build_outline_path(mask: np.ndarray) -> str:
    """An SVG path along the pixel edges that separate a mask from its surroundings."""
    strokes = []
    padded = np.pad(mask.astype(bool), 1)
    for pixels, stroke in ((padded, "M{start} {line}h{length}"), (padded.T, "M{line} {start}v{length}")):
        edges = pixels[1:] != pixels[:-1]
        ends = np.argwhere(edges[:, 1:] != edges[:, :-1])
        for (line, start), (_, stop) in zip(ends[::2], ends[1::2], strict=True):
            strokes.append(stroke.format(line=line, start=start, length=stop - start))
    return "".join(strokes)
