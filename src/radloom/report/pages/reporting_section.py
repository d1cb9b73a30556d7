"""The reporting section: patient flow, acquisition, sample size, methods text and checklists."""

from dataclasses import dataclass

import pandas as pd

from radloom.report.checklists.checklist import Checklist, build_checklists
from radloom.report.methods.section import Methods, build_topics
from radloom.study.runner import StudyResult


@dataclass(frozen=True)
class Reporting:
    """`reporting.html.jinja` takes this, under the name `reporting`, and nothing else."""

    kind: str
    tables: dict[str, pd.DataFrame]
    """Keyed by the stem of their CSV file. Empty tables are omitted."""
    methods: Methods
    """Its `markdown` is the content of `methods.md`."""
    checklists: dict[str, Checklist]


def build_reporting_section(result: StudyResult) -> Reporting:
    metadata = result.facts
    topics = build_topics(result)
    tables = {
        "patient_flow": metadata.flow,
        "exclusions": metadata.exclusions,
        "characteristics": metadata.characteristics,
        "acquisition": metadata.acquisition.drop(columns="key"),
        "sample_size": metadata.sample_size,
    }
    checklists = build_checklists(result, topics)
    tables |= {f"checklist_{name}": checklist.table for name, checklist in checklists.items()}
    tables = {name: table for name, table in tables.items() if len(table)}
    return Reporting(result.summary["kind"], tables, Methods.from_topics(topics), checklists)
