import numpy as np
import pytest
from scans import build_image_and_mask

import radloom
from radloom.batch.runner import build_extraction_plan
from radloom.cohort.manifest import read_cohort
from radloom.study.config import read_study


@pytest.mark.parametrize("recipe", ["basic", "sequences", "fusion"])
def test_a_recipe_keeps_the_resolution_of_micro_ct(tmp_path, command, recipe):
    values = np.zeros((4, 4, 4), np.float32)
    radloom.write_image(build_image_and_mask(values, values == 0, [0.118] * 3)[0], tmp_path / "CT.nii")
    radloom.write_image(build_image_and_mask(values, values == 0, [1.5] * 3)[0], tmp_path / "MR.nii")
    rows = [f"P{n},{channel},{channel}.nii,m.nii,{n % 2}\n" for n in range(20) for channel in ("CT", "MR")]
    (tmp_path / "cohort.csv").write_text("patient_id,modality,image,mask,y\n" + "".join(rows))
    run = command("init", recipe, tmp_path / "cohort.csv", "--target", "y", "-o", tmp_path / "study.yaml")
    assert run.status == 0, run.err
    study = read_study(tmp_path / "study.yaml")
    _, settings, _ = build_extraction_plan(read_cohort(study.data), study.settings, study.protocol)
    assert settings["CT"].resample.spacing == pytest.approx(0.118)
    assert settings["MR"].resample.spacing >= 1
