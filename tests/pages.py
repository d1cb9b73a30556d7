"""The fenced blocks of the manual's pages."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
_FENCE = re.compile(r'^```(\w*)(?: title="(.*?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    file: str
    text: str


def read_blocks(page):
    return [Block(*match) for match in _FENCE.findall((DOCS / page).read_text(encoding="utf-8"))]
