import ast
import runpy
import shlex

import pytest
import typer.main
import yaml
from pages import DOCS, ROOT, read_blocks

import radloom
from radloom.cli import app


@pytest.mark.parametrize("page", ["commands.md", "python.md"])
def test_a_reference_is_up_to_date(page):
    expected = runpy.run_path(DOCS / "generate.py")["REFERENCES"][page]()
    assert expected == (DOCS / page).read_text(encoding="utf-8"), "Run: python docs/generate.py"


@pytest.mark.parametrize("page", sorted(path.name for path in (DOCS / "recipes").glob("*.md")))
def test_the_options_on_a_recipes_page_exist(page):
    lines = [
        line
        for block in read_blocks(f"recipes/{page}")
        if block.language == "sh"
        for line in block.text.splitlines()
    ]
    assert any(line.startswith(f"radloom init {page.removesuffix('.md')} ") for line in lines)
    for _, name, *words in map(shlex.split, lines):
        parameters = typer.main.get_command(app).commands[name].params
        options = {option for parameter in parameters for option in parameter.opts}
        assert {word for word in words if word.startswith("-")} <= options


def test_the_citation_names_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_bytes())["version"] == radloom.__version__


def list_navigation_pages(entry):
    if isinstance(entry, str):
        return [entry]
    children = entry.values() if isinstance(entry, dict) else entry
    return [page for child in children for page in list_navigation_pages(child)]


def test_the_navigation_lists_every_page_once():
    navigation = yaml.safe_load((ROOT / "mkdocs.yml").read_bytes())["nav"]
    expected = sorted(path.relative_to(DOCS).as_posix() for path in DOCS.rglob("*.md"))
    assert sorted(list_navigation_pages(navigation)) == expected


NUMPYDOC_SOURCE = """
class Volume:
    def resize(self, width: int, height: int, **options: object) -> Volume:
        \"""Resize the volume.

        Parameters
        ----------
        width, height : int
            The size,
            in voxels.
        **options
            Further keywords.

        Returns
        -------
        Volume
            A copy.

        Examples
        --------
        >>> volume.resize(2, 2).size
        4
        \"""
"""
NUMPYDOC_MARKDOWN = """
### `Volume.resize`

Resize the volume.

**Parameters**

- `width`, `height` (int): The size, in voxels.
- `**options`: Further keywords.

**Returns**

- `Volume`: A copy.

**Examples**

```pycon
>>> volume.resize(2, 2).size
4
```
"""


def test_numpydoc_sections_are_rendered_as_markdown():
    render_definition = runpy.run_path(DOCS / "generate.py")["render_definition"]
    assert render_definition("Volume", ast.parse(NUMPYDOC_SOURCE).body[0]).endswith(NUMPYDOC_MARKDOWN)
