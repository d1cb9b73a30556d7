import pytest

from radloom.cohort.patient_ids import check_id_spellings, compute_near_match_key, normalise_id
from radloom.core.errors import RadloomError


@pytest.mark.parametrize("variant", ["p1", "P 1", "P\u00a01", "P1\u200b", "\uff30\uff11"])
def test_ids_that_differ_in_case_or_spaces_are_refused(variant):
    with pytest.raises(RadloomError, match=r"a\.csv has patient ids that differ only in case or spaces"):
        check_id_spellings(["P1", "P2", variant], "a.csv")


def test_repeated_and_distinct_ids_are_accepted():
    check_id_spellings(["P1", "P1", "P01", "P-1", "Jos\u00e9", "Jose\u0301", "Jose"], "a.csv")
    assert normalise_id("Jose\u0301") == "Jos\u00e9"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("P-007", "p7", True),
        ("7.0", "007", True),
        ("TCGA.CS.4941", "TCGA-CS-4941", True),
        ("TCGACS4941", "TCGA-CS-4941", True),
        ("1-11", "11-1", False),
        ("1.1", "11", False),
        ("P10", "P1", False),
        ("+", "-", False),
    ],
)
def test_near_match_key(first, second, expected):
    assert (compute_near_match_key(first) == compute_near_match_key(second)) is expected
