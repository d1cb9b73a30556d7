"""The contact sheet: every case's mask on its image, the flagged cases first, in one HTML file."""

from radloom.report.rendering import render_template
from radloom.study.preflight import Checked


def render_contact_sheet(checked: Checked) -> str:
    problems = checked.problems
    cases = checked.cases
    case_messages = {message for inspection in cases for _, message in inspection.problems}
    cohort_problems = problems[~problems["cause"].isin(case_messages)]
    patient_groups = cohort_problems.groupby(["severity", "cause"], sort=False)["patient_id"]
    return render_template(
        "contact_sheet.html.jinja",
        name=checked.source.name,
        patient_count=len({inspection.case.patient_id for inspection in cases}),
        cases=cases,
        counts=problems["severity"].value_counts().to_dict(),
        cohort_problems=[
            (severity, message, [patient for patient in patients if patient])
            for (severity, message), patients in patient_groups
        ],
        flagged_cases=[inspection for inspection in cases if inspection.rank < 2],
        other_cases=[inspection for inspection in cases if inspection.rank >= 2],
    )
