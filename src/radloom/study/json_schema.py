"""JSON Schemas of the files that users write, so that an editor can complete and check them.

Pydantic describes each record's full form. The loaders' short forms and lists of names are added here.
"""

from collections.abc import Collection
from typing import Any, Literal, get_type_hints

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from radloom.batch.protocol import TISSUE, WHOLE
from radloom.extraction.presets import PRESETS
from radloom.extraction.pyradiomics_parameters import ParameterFile
from radloom.extraction.reference_images import References
from radloom.extraction.settings import Settings
from radloom.features.catalogue import FAMILIES, USER_FAMILY
from radloom.io.yaml_files import ConfigModel, OneOrMore, Text
from radloom.models.search.grid import GRIDS
from radloom.models.search.pipeline import EVERY_STAGE, Step
from radloom.study.config import Study

Schema = dict[str, Any]
FileKind = Literal["study", "settings", "grid"]

_TEXT = {"type": ["string", "number"]}
_FILE = {"type": "string", "pattern": r"\.[^./\\]+$"}


def build_json_schema(kind: FileKind) -> Schema:
    """The schema of a study, settings or grid file. Rules that join two keys are left to the loader."""
    config_types: list[type[ConfigModel]] = [Study, Settings, ParameterFile, References]
    _, combined_schema = models_json_schema(
        [(config_type, "validation") for config_type in config_types], schema_generator=_Generator
    )
    definitions = combined_schema["$defs"]
    _complete_settings(definitions)
    _complete_grid(definitions)
    _complete_study(definitions)
    root = {"study": "Study", "settings": "AnySettings", "grid": "SearchGrid"}[kind]
    return {
        "$schema": _Generator.schema_dialect,
        **definitions[root],
        "title": f"Radloom {kind} file",
        "$defs": definitions,
    }


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def str_schema(self, schema: Any) -> Schema:
        return super().str_schema(schema) | (_TEXT if schema.get("coerce_numbers_to_str") else {})

    def function_before_schema(self, schema: Any) -> Schema:
        full_schema = super().function_before_schema(schema)
        validator = schema["function"]["function"]
        if validator is Text.__metadata__[0].func:  # type: ignore[attr-defined]
            return full_schema | _TEXT
        if validator is OneOrMore.func:
            return _build_any_of(full_schema, full_schema["items"], {"type": "null"})
        return full_schema

    def function_plain_schema(self, schema: Any) -> Schema:
        """A grid's steps, which `_complete_grid` describes."""
        return {}


def _build_any_of(*forms: Schema) -> Schema:
    return {"anyOf": list(forms)}


def _build_reference(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _allow_list(item: Schema) -> Schema:
    return _build_any_of(item, {"type": "array", "items": item, "minItems": 1})


def _build_caseless_enum(names: Collection[str]) -> Schema:
    spellings = "|".join("".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in name) for name in names)
    return _build_any_of({"enum": list(names)}, {"type": "string", "pattern": f"^({spellings})$"})


def _complete_settings(definitions: Schema) -> None:
    keys = definitions["Settings"]["properties"]
    keys["preset"] = _build_caseless_enum(PRESETS)
    keys["families"]["items"] = {"enum": [family for family in FAMILIES if family != USER_FAMILY]}
    del definitions["Resample"]["required"]  # A preset may bring the spacing.
    definitions["Reference"] = _build_any_of({"type": "string"}, definitions["Reference"])
    definitions["Normalise"]["properties"] |= definitions.pop("References")["properties"]
    definitions["AnySettings"] = _build_any_of(
        _build_reference("Settings"), _build_reference("ParameterFile")
    )


def _complete_grid(definitions: Schema) -> None:
    for stage, kinds in EVERY_STAGE.items():
        forms = [{"enum": list(kinds)}, *map(_build_step_schema, kinds)]
        if stage != "classify":
            forms += [{"enum": ["none", None]}, _build_kind_schema("none", {})]
        definitions[stage] = _build_any_of(*forms)
    for keys in (definitions["Block"]["properties"], definitions["SearchGrid"]["properties"]):
        keys |= {stage: _allow_list(_build_reference(stage)) for stage in EVERY_STAGE}
        keys["keep"] = _allow_list(keys["keep"]["items"])
    definitions["SearchGrid"]["properties"]["base"] = {"enum": [*GRIDS, None]}


def _build_step_schema(kind: str) -> Schema:
    step = Step(kind)
    document = step.to_document()
    types = get_type_hints(step.type, include_extras=True)
    parameters = {
        name: TypeAdapter(types[name]).json_schema() | {"default": default}
        for name, default in (document.items() if isinstance(document, dict) else ())
        if name != "kind"
    }
    return _build_kind_schema(kind, parameters)


def _build_kind_schema(kind: str, parameters: Schema) -> Schema:
    keys = {"kind": {"const": kind}} | parameters
    return {"type": "object", "properties": keys, "required": ["kind"], "additionalProperties": False}


def _complete_study(definitions: Schema) -> None:
    settings = _build_any_of(_build_caseless_enum(PRESETS), _FILE, _build_reference("AnySettings"))
    keys = definitions["Study"]["properties"]
    keys["settings"]["additionalProperties"] = settings
    keys["grid"] = _build_any_of({"enum": list(GRIDS)}, _FILE, _build_reference("SearchGrid"))
    definitions["RegionConfig"]["properties"]["settings"] = _build_any_of(settings, {"type": "null"})
    definitions["RegionConfig"] = _build_any_of({"enum": [WHOLE, TISSUE]}, definitions["RegionConfig"])
