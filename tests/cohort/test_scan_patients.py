"""Who is one patient, and that nobody's name is shown."""

import os
import warnings
from itertools import product

import pytest
from dicoms import build_square, save_contours, save_series
from scans import build_ramp

import radloom
from radloom import RadloomError, RadloomWarning
from radloom.cohort.manifest import read_cohort
from radloom.io.dicom import files as dicom_files
from radloom.io.tables.files import read_table

RAMP, MASK = build_ramp()
CONTOURS = [build_square(1.5, 5.5, z) for z in range(2, 6)]
MEAN = 388.5
STATISTICS = {"families": ["stat"]}


def save_study(directory, number, structures=("GTV",), stem="", mask_attributes=None, **attributes):
    """Save a CT whose mean in each structure is `MEAN + number`."""
    attributes = {"StudyInstanceUID": f"1.{number}", "SpecificCharacterSet": "ISO_IR 192"} | attributes
    uids = {"SeriesInstanceUID": f"2.{number}", "FrameOfReferenceUID": f"3.{number}"}
    save_series(directory, RAMP.array[:7] + number, name=stem, **uids, **attributes)
    save_contours(
        directory / f"{stem}rs",
        dict.fromkeys(structures, CONTOURS),
        f"3.{number}",
        f"2.{number}",
        **attributes | (mask_attributes or {}),
    )


def scan_studies(directory, studies):
    """Return the studies' numbers, grouped by patient id."""
    for number, attributes in enumerate(studies):
        save_study(directory / str(number), number, **attributes)
    with warnings.catch_warnings(action="ignore", category=RadloomWarning):
        table = radloom.scan(directory, directory / "cohort.csv", jobs=1).table
    assert [mask.partition("/")[0] for mask in table["mask"]] == table["image"].tolist()
    return {patient_id: sorted(map(int, rows["image"])) for patient_id, rows in table.groupby("patient_id")}


ANNA = {"PatientName": "Keller^Anna", "PatientBirthDate": "19570312"}


@pytest.mark.parametrize(
    ("studies", "expected_groups"),
    [
        ([{"PatientBirthDate": f"19{decade}00101"} for decade in "567"], [[0], [1], [2]]),
        ([{"PatientSex": "F"}, {"PatientSex": "M"}], [[0], [1]]),
        ([{"PatientName": "Keller^Anna"}, {"PatientName": "Keller^Eva"}], [[0], [1]]),
        ([{"IssuerOfPatientID": "A"}, {"IssuerOfPatientID": "B"}], [[0], [1]]),
        ([ANNA, {"PatientBirthDate": "19800502"}, ANNA], [[0, 2], [1]]),
        ([{"PatientID": "ANON"}, {"PatientID": "ANON"}, {"PatientID": "Anonymized"}], [[0], [1], [2]]),
        ([{"PatientID": "ANON0000"}] * 2, [[0], [1]]),
        ([{"PatientID": "ANON"} | ANNA, {"PatientID": "ANON"}, {"PatientID": ""} | ANNA], [[0, 2], [1]]),
        ([{"PatientID": "P1", "PatientSex": "F"}, {"PatientID": "p1", "PatientSex": "M"}], [[0], [1]]),
        ([{"PatientID": "P1"}, {"PatientID": "p 1"}, {"PatientID": "P01"}], [[0, 1], [2]]),
        ([{"PatientID": "A7"} | ANNA, {"PatientID": "B9"} | ANNA], [[0, 1]]),
        ([{"PatientID": f"A{number}"} | ANNA for number in range(4)], [[0], [1], [2], [3]]),
        ([ANNA | {"PatientSex": "F"}, {"PatientName": "KELLER^ANNA^MARIA", "PatientSex": "O"}], [[0, 1]]),
        ([{"PatientName": "Müller^Jörg"}, {"PatientName": "MUELLER JOERG"}, {}], [[0, 1, 2]]),
        ([ANNA, ANNA | {"PatientName": "Braun^Anna"}], [[0, 1]]),
        ([ANNA, ANNA | {"PatientName": "Braun^Eva"}], [[0], [1]]),
        ([{"PatientName": name} for name in ("Keller^Anna", "Keller^A", "KELLER ANNA MARIA")], [[0, 1, 2]]),
        ([{"PatientBirthDate": date} for date in ("19570312", "19570101", "19580101")], [[0, 1], [2]]),
        ([{"PatientID": "S1", "PatientName": f"S1_{visit}"} for visit in ("baseline", "week6")], [[0, 1]]),
        ([ANNA | {"PatientID": sex, "PatientSex": sex} for sex in "FM"], [[0], [1]]),
        ([ANNA | {"PatientID": code, "PatientBirthDate": "19570101"} for code in ("A1", "A2")], [[0], [1]]),
        (
            [ANNA | {"PatientID": f"A{day}", "PatientBirthDate": f"1957031{day // 2}"} for day in range(4)],
            [[0], [1], [2], [3]],
        ),
        ([{"PatientBirthDate": day, "StudyDate": day} for day in ("20200105", "20210105")], [[0, 1]]),
    ],
)
def test_studies_are_grouped_by_person(tmp_path, studies, expected_groups):
    assert sorted(scan_studies(tmp_path, studies).values()) == expected_groups
    assert len(read_cohort(tmp_path / "cohort.csv").patients) == len(expected_groups)


def test_no_person_keeps_an_id_that_several_share(tmp_path):
    studies = [{"PatientSex": "F"}, {"PatientSex": "M"}, {"PatientID": "P2"}]
    first_id, second_id, third_id = scan_studies(tmp_path, studies)
    assert (first_id[:3], second_id[:3], third_id) == ("P1-", "P1-", "P2")
    with pytest.warns(RadloomWarning, match=f"different patients: '({first_id}|{second_id})'"):
        radloom.scan(tmp_path, jobs=1)


def test_an_id_that_resembles_an_anonymisers_birth_date_is_kept(tmp_path):
    assert scan_studies(tmp_path, [{"PatientID": "000101", "PatientBirthDate": "19000101"}]) == {
        "000101": [0]
    }


def test_a_mask_with_rewritten_demographics_stays_with_its_series(tmp_path):
    study = ANNA | {"mask_attributes": {"PatientName": "Slicer^Export", "PatientBirthDate": "20200202"}}
    assert scan_studies(tmp_path, [study]) == {"P1": [0]}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("P1,CT,a.nii,m.nii,\np1,PET,b.nii,m.nii,", "differ only in case"),
        ("ANON,CT,a.nii,m.nii,visit1\nANON,CT,b.nii,m.nii,visit2", "anonymisers"),
        ("1,CT,north/1.nii,m.nii,\n1,CT,south/1.nii,m.nii,", "different people"),
    ],
)
def test_a_cohort_file_that_may_merge_or_split_people_is_refused(tmp_path, rows, message):
    (tmp_path / "cohort.csv").write_text(f"patient_id,modality,image,mask,timepoint\n{rows}\n")
    with pytest.raises(RadloomError, match=message):
        read_cohort(tmp_path / "cohort.csv")


def test_no_spelling_of_a_name_reaches_an_output_of_any_command(tmp_path, command):
    export = tmp_path / "export"
    people = [
        ("Müller^Jörg", "MUELLER_JOERG", "GTV Mueller"),
        ("García^José", "Garcia_Jose_12Mar1957", "GTV"),
        ("Щербаков^Юрий", "IuriiShcherbakov", "gtv_Shcherbakov"),
    ]
    people += [(f"Vexley{letter}^Orsolya", f"OrsolyaVexley{letter}", "GTV") for letter in "abcdefghijklmnopq"]
    for number, (name, spelling, structure) in enumerate(people):
        attributes = {
            "PatientID": f"P{number}",
            "PatientName": name,
            "PatientBirthDate": "19570312",
            "SeriesDescription": f"{spelling} 12.3.57",
        }
        save_study(export / spelling, number, (structure, f"Skin {spelling}"), f"{spelling}_", **attributes)
    damaged_file = export / "MUELLER_JOERG/MUELLER_JOERG_cut"
    damaged_file.write_bytes((export / "MUELLER_JOERG/MUELLER_JOERG_99").read_bytes()[:400])
    output = tmp_path / "output"
    cohort = output / "cohort.csv"
    runs = [command("scan", export, "--roi", "GTV*", "-o", cohort, "--jobs", 1)]
    # A wrong region makes the error list the structures' names.
    table = read_table(cohort)
    table.loc[table["patient_id"] == "P1", "roi"] = "CTV"
    table.to_csv(cohort, index=False)
    (output / "outcomes.csv").write_text("patient_id,y\n" + "".join(f"P{n},{n % 2}\n" for n in range(20)))
    (output / "study.yaml").write_text(
        "format: 1\ndata: cohort.csv\noutcomes: outcomes.csv\ntarget: y\nsettings: {CT: {families: [stat]}}\n"
        "grid: sparse\nvalidation: {folds: 3, repeats: 1, inner_folds: 2, permutations: 0}\n"
    )
    runs += [
        command("check", cohort, "-o", output / "sheet.html", "--jobs", 1),
        command("extract", cohort, "--settings", "generic", "-o", output / "features.csv", "--jobs", 1),
        command("run", output / "study.yaml", "-o", output / "results", "--jobs", 1),
    ]
    assert [run.status for run in runs[:3]] == [0, 1, 1]
    assert (output / "results/report.html").exists(), runs[-1].err
    features = read_table(output / "features.csv").set_index("patient_id")["CT__stat_mean"].astype(float)
    assert features.to_dict() == {f"P{number}": MEAN + number for number in range(20) if number != 1}
    assert "no region 'CTV'" in (output / "problems.csv").read_text()
    texts = [run.out + run.err for run in runs]
    texts += [
        path.read_text() for path in output.rglob("*") if path.suffix in (".csv", ".html", ".json", ".yaml")
    ]
    # Embedded images are base64, in which a short word occurs by chance.
    text = " ".join(word for word in " ".join(texts).lower().split() if "base64," not in word)
    names = "mueller müller joerg garcia jose_ iurii shcherb vexley orsolya"
    for secret in (*names.split(), "12mar1957", "12.3.57"):
        assert secret not in text


def test_a_name_in_a_structure_does_not_give_it_columns_of_its_own(tmp_path):
    save_study(tmp_path / "a", 0, ("GTV Keller", "Liver"), PatientID="P0", **ANNA)
    save_study(tmp_path / "b", 1, ("Liver", "GTV"))
    radloom.scan(tmp_path, tmp_path / "cohort.csv", jobs=1)
    table = radloom.extract_cohort(tmp_path / "cohort.csv", STATISTICS, jobs=1).table
    assert table.filter(like="stat_mean").to_dict("list") == {
        "CT__GTV__stat_mean": [MEAN, MEAN + 1],
        "CT__Liver__stat_mean": [MEAN, MEAN + 1],
    }


def test_an_id_or_a_path_with_a_name_from_any_header_is_not_listed(tmp_path):
    save_study(tmp_path / "1", 1, PatientID="MUELLER01", PatientName="Müller^Jörg")
    save_study(tmp_path / "wife of Joerg", 2, PatientID="P2")
    radloom.write_image(RAMP, tmp_path / "nifti/Garcia/ct.nii")
    radloom.write_image(MASK, tmp_path / "nifti/Garcia/mask.nii")
    (tmp_path / "nifti/Garcia/ct.json").write_text('{"PatientName": "Garc\\u00eda^Jos\\u00e9"}')
    with pytest.warns(RadloomWarning, match="'study-.*holds a name"):
        result = radloom.scan(tmp_path, tmp_path / "cohort.csv", jobs=1)
    assert result.table["patient_id"].str[:6].tolist() == ["P2", "study-"]
    assert result.left_out["path"].tolist() == ["nifti/…/ct.nii"]
    text = (result.table.to_csv() + result.left_out.to_csv()).lower()
    assert not [name for name in ("mueller", "joerg", "garcia") if name in text]


@pytest.mark.parametrize("is_flat", [False, True])
def test_header_reads_grow_linearly_where_paths_hold_names(tmp_path, monkeypatch, is_flat):
    read_counts = []
    is_file = type(tmp_path).is_file

    def count_and_check(path, **options):
        read_counts[-1] += 1
        return is_file(path, **options)

    for patient_count in (4, 12):
        export = tmp_path / f"export{patient_count}"
        surnames = ["Quill" + "".join(letters) for letters in product("bdfg", repeat=2)][:patient_count]
        for number, surname in enumerate(surnames):
            directory = export if is_flat else export / surname
            save_study(
                directory, number, stem=surname, PatientID=f"P{number:02}", PatientName=f"{surname}^Ida"
            )
        os.utime(export, (0, 0))
        cohort = tmp_path / f"cohort{patient_count}.csv"
        radloom.scan(export, cohort, jobs=1)
        read_counts.append(0)
        with monkeypatch.context() as patch:
            # `read_header` calls it once for each header, cached or not.
            patch.setattr(dicom_files.Path, "is_file", count_and_check)
            radloom.check(cohort, jobs=1)
            table = radloom.extract_cohort(cohort, STATISTICS, jobs=1).table
        assert table["CT__stat_mean"].tolist() == [MEAN + number for number in range(patient_count)]
    assert 0 < read_counts[1] <= 3.3 * read_counts[0]


@pytest.mark.parametrize(
    ("name", "expected_ids"),
    [("Post^Eva", ["S1"]), ("Nii^Taro", ["S1"]), ("Lang^Eva", []), ("Patient 01", ["S0", "S1"])],
)
def test_a_name_that_is_a_layout_word_excludes_no_other_patient(tmp_path, name, expected_ids):
    for number, patient_name in enumerate((name, "")):
        directory = tmp_path / f"Lang patient 0{number + 1}" / "post"
        attributes = {"PatientID": f"S{number}", "PatientName": patient_name}
        save_series(directory, RAMP.array, SeriesInstanceUID=f"2.{number}", **attributes)
        radloom.write_image(MASK, directory / "mask.nii")
    table = radloom.scan(tmp_path, tmp_path / "cohort.csv", jobs=1).table
    assert table["patient_id"].tolist() == expected_ids
