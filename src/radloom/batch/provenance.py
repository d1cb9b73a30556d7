"""The extraction record: a sidecar file with the settings that produced a feature table."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from radloom import __version__
from radloom.batch.channel_loader import list_required_channels
from radloom.batch.protocol import ExtractionProtocol
from radloom.core.errors import RadloomError
from radloom.core.row_hashes import HASHED_COLUMN_COUNT, compute_row_hashes
from radloom.extraction.settings import Settings
from radloom.features.naming import is_feature_name
from radloom.io.problems import DiagnosticLog
from radloom.io.tables.files import IN_MEMORY, to_numbers
from radloom.io.yaml_files import ConfigModel, read_yaml, to_yaml

RECORD_SUFFIX = ".settings.yaml"
_HEADING = "# How Radloom made the table of this name. Keep the two together.\n"
_MAX_HASHED_ROWS = 50_000
# These settings select columns, and change no value.
_SELECTION_KEYS = {"families", "features", "exclude", "aggregations", "unfiltered", "filters"}


class ExtractionRecord(ConfigModel):
    """The settings and protocol, as a model card stores them. Empty `settings` means unknown."""

    settings: dict[str, dict[str, Any]] = {}  # noqa: RUF012 - pydantic copies defaults
    protocol: dict[str, Any] = {}  # noqa: RUF012

    @classmethod
    def from_settings(
        cls, settings: Mapping[str, Settings], protocol: ExtractionProtocol | None = None
    ) -> Self:
        return cls(
            settings={
                channel: channel_settings.model_dump(mode="json")
                for channel, channel_settings in settings.items()
            },
            protocol=protocol.model_dump(mode="json", exclude_defaults=True) if protocol else {},
        )

    def get_required_settings(
        self, names: Collection[str], source: object
    ) -> tuple[dict[str, Settings], ExtractionProtocol]:
        """Return every channel's settings, and the protocol restricted to the columns `names`."""
        settings = {
            channel: Settings.parse(stored, f"{source}: the settings for {channel!r}")
            for channel, stored in self.settings.items()
        }
        protocol = ExtractionProtocol.parse(self.protocol, f"{source}: the protocol")
        return settings, protocol.restrict_to_columns(names, settings)

    def get_value_settings(self, names: Collection[str], source: object) -> dict[str, Any]:
        """Return all settings that determine the values of the columns `names`."""
        settings, protocol = self.get_required_settings(names, source)

        def has_part(part: str) -> bool:
            return any(f"__{part}__" in f"__{name}" or f"_{part}_" in f"_{name}" for name in names)

        def dump_value_settings(channel_settings: Settings) -> dict[str, Any]:
            filters = {
                name: image_filter.model_dump(mode="json", exclude={"bands"})
                for image_filter in channel_settings.filters
                for name in image_filter.get_response_names()
                if has_part(name)
            }
            return channel_settings.model_dump(mode="json", exclude=_SELECTION_KEYS) | {"filters": filters}

        required_channels = [
            name
            for name in list_required_channels(protocol.named_channels, settings, protocol)
            if name in settings
        ]
        value_settings = protocol.model_dump(
            mode="json", include={"maps": set(required_channels), "registration": set(required_channels)}
        )
        value_settings["settings"] = {name: dump_value_settings(settings[name]) for name in required_channels}
        value_settings["regions"] = {
            name: regions.settings
            for regions in protocol.regions
            for name in regions.get_names(protocol.classes)
            if has_part(name)
        }
        if protocol.lesions:
            value_settings["lesions"] = protocol.lesions.model_dump(exclude={"combine"})
        if protocol.change and (has_part("change") or has_part("relative-change")):
            value_settings["change"] = protocol.change.model_dump(exclude={"kinds"})
        if protocol.tissue and any("tissue-" in name or "tissue__" in name for name in names):
            value_settings["tissue"] = protocol.tissue.model_dump(mode="json")
        return value_settings


class _StoredRecord(ExtractionRecord):
    format: Literal[1] = 1
    radloom: str = __version__
    sample: tuple[str, ...] = ()
    rows: tuple[int, ...] = ()
    """The hashes of the rows in the `sample` columns, which detect a modified or replaced table."""


def get_record_path(table: Path) -> Path:
    name = table.name if table.exists() else table.name.partition("#")[0]
    return table.with_name(name + RECORD_SUFFIX)


def format_record(table: pd.DataFrame, record: ExtractionRecord) -> str:
    names = [name for name in table.columns if is_feature_name(name)]
    step = max(len(names) // HASHED_COLUMN_COUNT, 1)
    sample = names[::-step][:HASHED_COLUMN_COUNT] if len(table) <= _MAX_HASHED_ROWS else []
    rows = np.unique(compute_row_hashes(table[sample].to_numpy(dtype=float))).tolist()
    stored = _StoredRecord(**dict(record), sample=tuple(sample), rows=tuple(filter(None, rows)))
    return _HEADING + to_yaml(stored.model_dump(mode="json"))


def read_extraction_record(
    path: Path, table: pd.DataFrame, diagnostics: DiagnosticLog
) -> ExtractionRecord | None:
    """Return the sidecar record of the table at `path`, if it exists and matches the rows of `table`."""
    return _read_record(path, table, diagnostics)[0]


def _read_record(
    path: Path, table: pd.DataFrame, diagnostics: DiagnosticLog
) -> tuple[ExtractionRecord | None, bool]:
    """As `read_extraction_record`, and whether no row is known to have been added or changed."""
    if path == IN_MEMORY or not (record_path := get_record_path(path)).is_file():
        return None, False
    is_unchanged = True
    stored = _StoredRecord.parse(read_yaml(record_path), record_path)
    if stored.rows and set(stored.sample) <= set(table.columns):
        row_hashes = compute_row_hashes(to_numbers(table[list(stored.sample)], path)[0].to_numpy())
        is_modified = (row_hashes != 0) & ~np.isin(row_hashes, stored.rows)
        if is_modified.any() and not np.isin(row_hashes, stored.rows).any():
            diagnostics.add_warning(
                f"No row of {path.name} matches {record_path.name}, so that record is ignored."
            )
            return None, False
        if is_modified.any():
            is_unchanged = False
            diagnostics.add_warning(
                f"{is_modified.sum()} rows of {path.name} were added or changed since {record_path.name} was "
                "written. Check that they were made with the same settings."
            )
    return ExtractionRecord(settings=stored.settings, protocol=stored.protocol), is_unchanged


def _iter_differences(expected: Any, actual: Any, key_path: str) -> Iterator[str]:
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in (
            expected.keys() & actual.keys() if key_path == "settings" else expected.keys() | actual.keys()
        ):
            yield from _iter_differences(
                expected.get(key), actual.get(key), ".".join(filter(None, [key_path, key]))
            )
    elif key_path.endswith(".intensity_unit") and {expected, actual} & {None, "as_stored"}:
        return  # The unit was not recorded.
    elif expected != actual:
        yield f"{key_path} is {actual!s:.60}, not {expected!s:.60}"


def check_same_settings(
    expected_record: ExtractionRecord,
    names: Collection[str],
    path: Path,
    table: pd.DataFrame,
    diagnostics: DiagnosticLog,
) -> bool:
    """Raise if the table has other settings for the columns `names`. Return whether all are verified."""
    if not expected_record.settings or not names:
        return False
    expected = expected_record.get_value_settings(names, "The model")
    record, is_unchanged = _read_record(path, table, diagnostics)
    actual = record.get_value_settings(names, get_record_path(path)) if record else {"settings": {}}
    if record and (differences := sorted(_iter_differences(expected, actual, ""))):
        raise RadloomError(
            f"{path} was made with other settings than the training features: {'; '.join(differences[:3])}. "
            f"See {get_record_path(path).name}. Give the cohort of scans, to extract features with the "
            "training settings."
        )
    if expected["settings"].keys() - actual["settings"].keys():
        diagnostics.add_warning(
            f"{path.name} has no record of how it was made, so its settings cannot be checked. If they "
            "differ from those of the training features, the results are wrong."
        )
        return False
    # They can still differ in a unit that only one of them recorded.
    return is_unchanged and expected == actual
