"""The warnings of a run, and its table of problems by patient."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd

from radloom.core.diagnostics import emit_warning

PROBLEM_COLUMNS = ["patient_id", "channel", "severity", "cause"]


@dataclass
class DiagnosticLog:
    warnings: list[str] = field(default_factory=list)
    """Warnings about the study as a whole. Each was also emitted as a diagnostic."""
    rows: list[tuple[str, ...]] = field(default_factory=list)

    def add_warning(self, message: str, *, patients: Iterable[str] = ("",), cause: str | None = None) -> None:
        """Warn now, and keep a row of the problems table for the study, or for each patient concerned."""
        emit_warning("study", message)
        self.warnings.append(message)
        self.rows += [(patient, "", "note", cause or message) for patient in patients]

    def add_problems(self, problems: pd.DataFrame) -> None:
        self.rows += problems[PROBLEM_COLUMNS].itertuples(index=False, name=None)

    @property
    def problems(self) -> pd.DataFrame:
        """Failures first, then notes."""
        return pd.DataFrame(sorted(self.rows, key=lambda row: row[2] != "failed"), columns=PROBLEM_COLUMNS)
