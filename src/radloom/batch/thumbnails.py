"""The previews of particular patients, whom a large cohort's sample of previews may have missed."""

from collections.abc import Collection

from radloom.batch.case_task import CaseResult
from radloom.batch.operations import ExtractFeatures, list_extraction_operations
from radloom.batch.runner import (
    CohortFeatures,
    Preview,
    build_extraction_plan,
    pair_with_cases,
    run_operations,
)
from radloom.cohort.cases import Cohort
from radloom.runtime.context import RunContext


def render_previews(patients: Collection[str], cohort: Cohort, extracted: CohortFeatures) -> list[Preview]:
    if len(extracted.previews) >= extracted.n_measured:
        return [preview for preview in extracted.previews if preview.patient_id in patients]
    cohort, settings, protocol = build_extraction_plan(cohort, extracted.settings, extracted.protocol)
    operations = [
        operation
        for operation in list_extraction_operations(cohort.channels, protocol)
        if isinstance(operation, ExtractFeatures) and not operation.fusion
    ]
    pairs = pair_with_cases([*operations], cohort, settings, protocol)
    requests = [(operation, case) for operation, case in pairs if case.patient_id in patients]
    # They were measured just now, so the cache has them.
    results, _ = run_operations(requests, cohort, settings, protocol, RunContext(jobs=1))
    return [
        Preview(case.patient_id, case.channel, case.roi, result.grey, result.mask)
        for (_, case), result in zip(requests, results, strict=True)
        if isinstance(result, CaseResult) and result.grey.size
    ]
