"""The JSON schemas must accept and reject the same documents as the loaders."""

import json
import re
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
import yaml
from jsonschema import Draft202012Validator
from pages import DOCS, read_blocks
from typer.testing import CliRunner

import radloom
from radloom.cli.commands import schema
from radloom.extraction.presets import PRESETS
from radloom.io.yaml_files import to_yaml
from radloom.models.search.grid import GRIDS, SearchGrid
from radloom.models.search.pipeline import EVERY_STAGE, Step
from radloom.study.config import Study, read_study
from radloom.study.json_schema import build_json_schema

MINIMAL_STUDY = {"data": "cohort.csv", "target": "relapse"}
RECIPES = sorted(path.stem for path in (DOCS / "recipes").glob("*.md"))


@cache
def get_validator(kind):
    return Draft202012Validator(json.loads(json.dumps(build_json_schema(kind))))


def is_loadable(kind, document):
    try:
        if kind == "study":
            for settings in Study.resolve(document, Path(), "test").settings.values():
                radloom.load_settings(settings)
        elif kind == "settings":
            radloom.load_settings(document)
        else:
            SearchGrid.parse(document, "test")
    except radloom.RadloomError:
        return False
    return True


@pytest.mark.parametrize("kind", ["study", "settings", "grid"])
def test_the_command_writes_a_valid_schema(kind, tmp_path):
    path = tmp_path / "schema.json"
    assert CliRunner().invoke(schema.app, [kind, "-o", str(path)]).exit_code == 0
    Draft202012Validator.check_schema(json.loads(path.read_bytes()))
    assert CliRunner().invoke(schema.app, [kind]).stdout == path.read_text(encoding="utf-8")


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_is_valid_as_written_and_with_defaults(recipe, tmp_path):
    patients = pd.DataFrame({"patient_id": [f"P{number}" for number in range(40)]})
    scans = {name: patients["patient_id"] + f"_{name}.nii" for name in ("PET", "MR_T1", "ADC", "mask")}
    patients.assign(**scans).to_csv(tmp_path / "cohort.csv", index=False)
    patients.assign(event=[0, 1] * 20, days=range(1, 41)).to_csv(tmp_path / "outcomes.csv", index=False)
    options = {"outcomes": tmp_path / "outcomes.csv", "time": "days" if recipe == "survival" else None}
    path = radloom.init(recipe, tmp_path / "cohort.csv", "event", tmp_path / "study.yaml", **options)
    get_validator("study").validate(yaml.safe_load(path.read_bytes()))
    get_validator("study").validate(yaml.safe_load(to_yaml(read_study(path).to_document(tmp_path))))


def test_every_recipe_has_a_page():
    templates = Path(radloom.__file__).parent.glob("study/templates/*.yaml.jinja")
    assert sorted(path.name.partition(".")[0] for path in templates) == RECIPES


def test_every_preset_grid_and_step_is_valid():
    for name in PRESETS:
        get_validator("settings").validate(radloom.load_settings(name).model_dump(mode="json"))
    for grid in GRIDS.values():
        get_validator("grid").validate(grid)
    get_validator("grid").validate(
        {stage: [Step(kind).to_document() for kind in EVERY_STAGE[stage]] for stage in EVERY_STAGE}
    )


def iter_yaml_examples():
    for path in sorted(DOCS.rglob("*.md")):
        texts = [block.text for block in read_blocks(path) if block.language == "yaml"]
        if path.name == "basic.md":
            texts += re.findall(r"\| `(\w+: .*)` \|", path.read_text(encoding="utf-8"))
        yield from (pytest.param(text, id=f"{path.stem}-{number}") for number, text in enumerate(texts))


@pytest.mark.parametrize("text", list(iter_yaml_examples()))
def test_the_manuals_yaml_is_valid(text):
    document = yaml.safe_load(text)
    forms = {"study": MINIMAL_STUDY | document, "settings": document, "grid": document}
    assert any(get_validator(kind).is_valid(form) for kind, form in forms.items())


@pytest.mark.parametrize(
    ("kind", "text", "valid"),
    [
        ("study", "{grid: sparse, ignore: '*morph*', clinical: , positive: 1, regions: whole}", True),
        ("study", "{settings: {CT: ct, PET: PET, T1: {preset: mr, resample: {round: true}}}}", True),
        ("study", "{settings: {CT: {setting: {binWidth: 5}}}, regions: [{ring: 3}, {slices: [1, 3]}]}", True),
        ("study", "{fuse: {channels: [A, B], weights: 0.2}, lesions: {combine: min}}", True),
        ("study", "{feature_sets: {channels: {T1: 't1_*'}, filters: original}, grid: {keep: all}}", True),
        ("study", "{grid: sparce}", False),
        ("study", "{settings: {CT: cat}}", False),
        ("study", "{settings: {CT: {discretize: {bins: 8}}}}", False),
        ("study", "{positive: yes}", False),
        ("study", "{regions: hole}", False),
        ("study", "{validation: {test_ids: [7]}}", False),
        ("study", "{validation: {folds: 2}}", False),
        ("study", "{targets: x}", False),
        ("settings", "{}", True),
        ("settings", "{preset: CT, ivh: integers, normalise: {tissue: 2}}", True),
        ("settings", "{resample: {spacing: [1, 1, null]}}", True),
        ("settings", "{preset: cat}", False),
        ("settings", "{families: [glcm]}", False),
        ("settings", "{families: stat}", False),
        ("settings", "{filters: [{kind: log}]}", False),
        ("grid", "{base: sparse, keep: 3, select: , reduce: {kind: none}}", True),
        ("grid", "{classify: {kind: knn, neighbours: 3}}", True),
        ("grid", "{classify: none}", False),
        ("grid", "{classify: []}", False),
        ("grid", "{classify: {kind: ridge, C: 0}}", False),
        ("grid", "{select: {kind: anova, keep: 2}}", False),
        ("grid", "{select: lda}", False),
    ],
)
def test_schema_and_loader_agree(kind, text, valid):
    document = (MINIMAL_STUDY if kind == "study" else {}) | yaml.safe_load(text)
    assert (get_validator(kind).is_valid(document), is_loadable(kind, document)) == (valid, valid)
