from dataclasses import replace

import numpy as np
import pytest
from scans import build_image_and_mask

import radloom

PATIENTS = [f"P{number:02}" for number in range(24)]


def save(directory, patient, scale=1.0, spacing=(1, 1, 1), seed=None):
    rng = np.random.default_rng(PATIENTS.index(patient) if seed is None else seed)
    inside = np.zeros((10, 10, 10), bool)
    inside[2:7, 2:7, 2:7] = True
    image, mask = build_image_and_mask(rng.uniform(1, 9, inside.shape) * scale, inside, spacing)
    radloom.write_image(image, directory / f"{patient}.nii")
    radloom.write_image(mask, directory / f"{patient}-mask.nii")
    return mask


@pytest.fixture
def cohort(tmp_path):
    for patient in PATIENTS:
        save(tmp_path, patient)
    rows = [f"{patient},PET,{patient}.nii,{patient}-mask.nii\n" for patient in PATIENTS]
    (tmp_path / "cohort.csv").write_text("patient_id,modality,image,mask\n" + "".join(rows))
    return tmp_path / "cohort.csv"


def test_a_sound_cohort_has_no_problems(cohort):
    checked = radloom.check(cohort, jobs=1)
    assert (len(checked.problems), len(checked.cases)) == (0, 24)


def test_every_planted_fault_is_found_and_drawn_first(cohort, command):
    directory, mask = cohort.parent, save(cohort.parent, "P10")
    (directory / "P10.nii").unlink()
    radloom.write_image(replace(mask, array=mask.array & False), directory / "P11-mask.nii")
    radloom.write_image(
        replace(mask, grid=mask.grid.sampled((10,) * 3, (50, 0, 0))), directory / "P12-mask.nii"
    )
    radloom.write_image(
        replace(mask, grid=mask.grid.sampled((10,) * 3, (0, 0, 5))), directory / "P13-mask.nii"
    )
    save(directory, "P14", seed=15)
    save(directory, "P16", spacing=(5, 1, 1))
    save(directory, "P17", scale=20)
    save(directory, "P23", scale=200)
    save(directory, "P18", scale=0.1)
    save(directory, "P21", scale=5000)
    text = cohort.read_text().replace("P20,", "<b>p 1,").replace("P22,", "p 1,")
    cohort.write_text(text + "P19,PET,P19.nii,P19-mask.nii\n")
    planted = {
        "error P10": "P10.nii does not exist",
        "error P11": "is empty",
        "error P12": "0% of region",
        "warning P13": "60% of region",
        "error P14": "same image is listed for 'P14' and 'P15'",
        "error P15": "same image",
        "warning P16": "1 × 1 × 5 mm",
        "warning P17": "Check the image's unit",
        "error P23": "measured in 'SUV'",
        "warning P18": "only 4 grey levels",
        "error P19": "twice",
        "error P21": "measured in 'SUV'",
        "warning P01": "'P01' and 'p 1'",
    }
    done = command("check", cohort, "-o", directory / "sheet.html", "--jobs", 1)
    lines = done.out.splitlines()
    assert done.status == 1
    for start, message in planted.items():
        assert any(line.startswith(start) and message in line for line in lines), start
    assert {line.split()[1].rstrip(":") for line in lines} == {start.split()[1] for start in planted}
    page = (directory / "sheet.html").read_text()
    assert page.index("<b>P21") < page.index("<b>P13") < page.index("<b>P00")
    assert page.count("<figure>") == 25
    assert "<b>p 1</b>" in page
    assert "&lt;b&gt;p 1" in page
    assert str(directory) not in page


@pytest.mark.parametrize(("events", "severity"), [(11, "warning"), (2, "error")])
def test_a_study_has_its_ids_and_events_checked(cohort, events, severity):
    rows = [f"{patient},{int(number < events)}" for number, patient in enumerate(PATIENTS)]
    (cohort.parent / "outcomes.csv").write_text("id,relapse\n" + "\n".join(rows).replace("P23", "p23"))
    (cohort.parent / "study.yaml").write_text("data: cohort.csv\noutcomes: outcomes.csv\ntarget: relapse\n")
    problems = radloom.check(cohort.parent / "study.yaml", jobs=1).problems
    assert problems["cause"].str.contains("if 'P23' is 'p23'").any()
    assert problems[problems["cause"].str.contains("'relapse'")]["severity"].tolist() == [severity]
