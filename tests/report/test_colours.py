from itertools import combinations

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from skimage.color import deltaE_ciede2000, rgb2lab

from radloom.report.figures.style import BASELINE_COLOUR, CLASS_COLOURS, GREY, MODEL_COLOUR
from radloom.tissue.base import NOVELTY, TISSUES, UNMEASURED, get_class_colours

# Machado, Oliveira and Fernandes (2009), for linear RGB at full severity.
VISION_MATRICES = {
    "normal": np.eye(3),
    "protan": [
        [0.152286, 1.052583, -0.204868],
        [0.114503, 0.786281, 0.099216],
        [-0.003882, -0.048116, 1.051998],
    ],
    "deutan": [
        [0.367322, 0.860646, -0.227968],
        [0.280085, 0.672501, 0.047413],
        [-0.011820, 0.042940, 0.968881],
    ],
    "tritan": [
        [1.255528, -0.076749, -0.178779],
        [-0.078411, 0.930809, 0.147602],
        [0.004733, 0.691367, 0.303900],
    ],
}
PALETTES = {
    "model": [MODEL_COLOUR, BASELINE_COLOUR, GREY],
    "classes": CLASS_COLOURS,
    "tissues": get_class_colours([*TISSUES, *"abcde", NOVELTY, UNMEASURED]),
}


def compute_min_difference(colours, vision):
    linear = np.array([*map(to_rgb, colours)]) ** 2.2
    perceived = rgb2lab((linear @ np.transpose(VISION_MATRICES[vision])).clip(0, 1) ** (1 / 2.2))
    return min(deltaE_ciede2000(*pair) for pair in combinations(perceived, 2))


@pytest.mark.parametrize("vision", VISION_MATRICES)
@pytest.mark.parametrize("palette", PALETTES)
def test_colours_are_distinct_under_colour_vision_deficiency(palette, vision):
    assert compute_min_difference(PALETTES[palette], vision) > 10
