import unicodedata
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from radloom.io.dicom.deidentification.identity import Identity
from radloom.io.dicom.tags import Tags


def build_identity(name="", birth_date="", patient_id="1234"):
    return Identity([Tags(PatientName=name, PatientBirthDate=birth_date, PatientID=patient_id)])


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("Müller^Jörg", "MUELLER Muller joerg JORG MuellerJoerg jmueller M_ller J_rg MÃ¼ller gtvmueller"),
        ("Müller^Jörg", unicodedata.normalize("NFD", "Müller Jörg") + " M\udcfcller"),
        ("MUELLER^JOERG", "Müller Jörg Muller"),
        ("MÃ¼ller^JÃ¶rg", "Müller JOERG"),
        ("García Pérez^José María", "Garcia PEREZ jose GarciaPerez MARIAJOSE"),
        ("Weiß^Åsa", "WEISS Aasa asa"),
        ("Ørsted^Łukasz", "Oersted Orsted Lukasz"),
        ("Y\u0131lmaz^Iş\u0131k", "YILMAZ isik İŞIK"),
        ("Đặng^Thị Hoa", "Dang DANGTHIHOA hoa"),
        ("O'Brien^Mary-Jo", "OBRIEN O_Brien maryjo"),
        ("van der Berg^Jan", "VANDERBERG Berg janberg"),
        ("Li^Wei", "LI liwei WEILI ctLi"),
        ("Doe^John", "jdoe DOEJ"),
        ("Schwarzenberger^Al", "SCHWARZE"),
        ("Щербаков^Юрий", "Shcherbakov Schtscherbakow Scerbakov Yuriy IURII Jurij Yuri ЩЕРБАКОВ"),
        ("Ivanov^Sergey", "Иванов Сергей Iwanow"),
        ("Παπαδόπουλος^Γιώργος", "PAPADOPOULOS Giorgos"),
        ("张^伟", "Zhang ZHANGWEI weizhang 张伟 张伟CT"),
        ("张伟", "Zhang Wei ZHANGWEI 张伟"),
        ("Yamada^Tarou=山田^太郎=やまだ^たろう", "YAMADA 山田 やまだ 山田太郎"),
        ("Müller 2^Jörg", "Mueller Joerg"),
        ("Jörg Müller 1957", "Mueller Joerg"),
        ("JANCT000", "janct000 JANCT_000"),
    ],
)
def test_every_spelling_of_a_name_is_redacted(name, spellings):
    identity = build_identity(name)
    for spelling in spellings.split():
        hidden = identity.redact(f"export/07_{spelling}.dcm")
        assert hidden == "export/07_….dcm" or hidden == "export/07_…_….dcm", spelling


@pytest.mark.parametrize(
    ("name", "patient_id", "text"),
    [
        ("Roy^Li", "1", "ROI liver lesion"),
        ("Smith^John^^Mr", "1", "MR T1"),
        ("de la Cruz^Ana", "1", "analysis de la serie"),
        ("Samples^CT1", "1", "liver_ct_seg"),
        ("STS_001", "STS_001", "STS_001/GTV"),
        ("Anonymous^Patient", "ANONYMOUS_07", "patient/ANONYMOUS_07"),
        ("06^Breast-MRI-Pilot", "BR-06", "BR-06 Breast MRI"),
        ("P1", "77", "P10"),
    ],
)
def test_other_words_and_pseudonyms_are_kept(name, patient_id, text):
    assert build_identity(name, patient_id=patient_id).redact(text) == text


@given(st.dates(date(1910, 1, 1), date(2025, 12, 31)))
def test_a_birth_date_is_redacted_in_every_format_and_another_date_is_kept(born):
    formats = [
        "%Y%m%d",
        "%Y-%m-%d",
        "%d.%m.%Y",
        "%m-%d-%Y",
        "%d%m%Y",
        "%y%m%d",
        "%d_%m_%y",
        "%d%b%Y",
        "%d-%b-%y",
        "%Y年%m月%d日",
    ]
    identity = build_identity(birth_date=f"{born:%Y%m%d}")
    spellings = [f"{born:{pattern}}" for pattern in formats]
    spellings += [f"{born.day}.{born.month}.{born.year}", f"{born:%B} {born.day}th, {born.year}"]
    for spelling in spellings:
        assert identity.redact(f"CT_{spelling}_a").removesuffix("_a").rstrip("日") == "CT_…", spelling
    assert not identity.is_in(f"{born.year + 1}-{born:%m-%d}")
