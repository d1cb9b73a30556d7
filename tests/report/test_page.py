import re
from base64 import b64encode
from hashlib import sha256
from html.parser import HTMLParser

import numpy as np
from synthetic_tables import FEATURES, QUICK, make_synthetic_table, save_table

import radloom
from radloom.report.figures.overlays import build_outline_path
from radloom.report.pages.study import render_report


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.urls, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.urls += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_and_escapes_user_text(tmp_path):
    target, feature = "<script>y</script>", "<blink>$x^$</blink>__stat_mean"
    table = make_synthetic_table().rename(columns={"outcome": target, FEATURES[0]: feature})
    result = radloom.model(save_table(table, tmp_path / "table.csv"), target, **QUICK)
    html = render_report(result).html
    page = Page(html)
    assert not page.tags & {"blink", "link"}
    # The only script is the one that sorts tables, and the page's policy allows no other.
    (script,) = re.findall("<script>(.*?)</script>", html, re.DOTALL)
    assert f"script-src 'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'" in html
    assert all(url.startswith(("#", "data:")) for url in page.urls)
    for expected in (target, feature, f"AUC of {result.summary['estimate']:.2f}", "Volume alone"):
        assert expected in page.text
    assert tmp_path.name not in page.text


def test_the_outline_follows_the_masks_edge():
    mask = np.zeros((4, 6), dtype=bool)
    mask[1:3, 3:] = True
    assert set(re.findall("M[^M]+", build_outline_path(mask))) == {"M3 1h3", "M3 3h3", "M3 1v2", "M6 1v2"}


def test_results_render_in_a_notebook():
    feature = "<blink>$x$</blink>__stat_mean"
    result = radloom.model(make_synthetic_table().rename(columns={FEATURES[0]: feature}), "outcome", **QUICK)
    assert result.sentence in Page(result._repr_html_()).text
    for displayed in (result, result.model):
        page = Page(displayed._repr_html_())
        assert feature in page.text
        assert "blink" not in page.tags
