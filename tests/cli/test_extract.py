import io
from dataclasses import replace

import pandas as pd
import pytest
from scans import build_ramp

import radloom


@pytest.fixture
def pair(tmp_path):
    image, mask = build_ramp()
    labels = mask.array * (1 + (image.array > 400)).astype("uint8")
    radloom.write_image(image, tmp_path / "image.nrrd")
    radloom.write_image(replace(image, array=labels), tmp_path / "labels.nii.gz")
    return tmp_path / "image.nrrd", tmp_path / "labels.nii.gz"


def test_each_label_gets_a_row(command, pair):
    done = command("extract", *pair)
    table = pd.read_csv(io.StringIO(done.out))
    assert (done.status, table.columns[0]) == (0, "roi")
    assert table["stat_mean"].tolist() == [288.5, 488.5]
    assert "preset generic" in done.err


def test_a_union_beside_a_missing_label(command, pair):
    done = command("extract", *pair, "--roi", "1+2", "--roi", "5")
    assert done.status == 1
    assert pd.read_csv(io.StringIO(done.out))["stat_mean"].tolist() == [388.5]
    assert "no region '5'" in done.err


def test_mistakes_end_with_a_message(command, pair):
    for arguments, message in (
        ([pair[0]], "its mask must follow"),
        ([*pair, "--settings", "pets"], "Did you mean 'pet'"),
        ([*pair, "-o", pair[0] / "table.csv"], "Cannot write"),
        (pair[::-1], "swapped"),
    ):
        done = command("extract", *arguments)
        assert (done.status, done.out) == (2, "")
        assert message in done.err
