"""YAML documents, and the typed, frozen configuration models that are read from them."""

from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic
import yaml

from radloom.core.errors import RadloomError, suggest_name

MAX_DOCUMENT_BYTES = 4_000_000
MAX_DOCUMENT_DEPTH = 20
MAX_DOCUMENT_VALUES = 200_000


def _coerce_to_text(raw_value: Any) -> Any:
    if isinstance(raw_value, bool):
        raise ValueError("YAML reads yes, no, true and false as switches. Put quotes round the word.")
    return str(raw_value) if isinstance(raw_value, int | float) else raw_value


def _coerce_to_list(raw_value: Any) -> Any:
    if raw_value is None:
        return ()
    return [raw_value] if isinstance(raw_value, str | int | float | dict) else raw_value


OneOrMore = pydantic.BeforeValidator(_coerce_to_list)
"""Lets a single item stand for a list of one."""
Text = Annotated[str, pydantic.BeforeValidator(_coerce_to_text)]
Names = Annotated[tuple[Text, ...], OneOrMore]


class ConfigModel(pydantic.BaseModel):
    """Base of everything that users write in YAML: frozen, and strict about unknown keys."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, raw_value: Any) -> Any:
        for key in raw_value if isinstance(raw_value, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest_name(str(key), cls.model_fields)}")
        return raw_value

    @classmethod
    def parse(cls, raw_value: object, source: object) -> Self:
        """Validate plain data. `source` names where it came from, for messages."""
        try:
            return cls.model_validate(raw_value)
        except pydantic.ValidationError as error:
            raise RadloomError(f"{source}: {_describe_validation_error(error)}") from None


def _describe_validation_error(error: pydantic.ValidationError) -> str:
    detail = error.errors()[0]
    location = ".".join(str(part) for part in detail["loc"])
    if detail["type"] == "value_error":
        reason = str(detail["ctx"]["error"])
    elif detail["type"] == "missing":
        reason = "this key is needed."
    else:
        reason = f"{detail['msg']}, but it is {detail['input']!r:.80}."
    return f"{location}: {reason}" if location else reason


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """Reject a duplicate key, of which PyYAML would silently keep the last."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is given twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_integer(self, node: yaml.ScalarNode) -> int | str:
        """As in YAML 1.2. PyYAML would read `025` as octal 21, and `1:30` as 90."""
        if ":" in node.value:
            return node.value
        return int(node.value) if node.value.lstrip("+-").isdecimal() else self.construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_integer)


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a YAML (or JSON) file of keys and values. An empty file has none."""
    try:
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise RadloomError(f"{path} is over {MAX_DOCUMENT_BYTES:,} bytes. Is it the right file?")
        with path.open("rb") as file:
            document = yaml.load(file, _Loader)
        for count, depth in enumerate(_iter_depths(document)):
            if depth > MAX_DOCUMENT_DEPTH or count > MAX_DOCUMENT_VALUES:
                raise RecursionError
    except OSError as error:
        raise RadloomError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except RecursionError:
        raise RadloomError(
            f"{path} nests deeper than {MAX_DOCUMENT_DEPTH} levels or holds over "
            f"{MAX_DOCUMENT_VALUES:,} values. Is it the right file?"
        ) from None
    except RadloomError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        raise RadloomError(f"{path} is not valid UTF-8 YAML: {' '.join(str(error).split())}") from None
    if not isinstance(document, dict | None):
        raise RadloomError(f"{path} must hold lines of `key: value`. Is it the right file?")
    return document or {}


def _iter_depths(value: object, depth: int = 0) -> Iterator[int]:
    yield depth
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _iter_depths(child, depth + 1)


def to_yaml(document: object) -> str:
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100)
