import pytest

from radloom.cohort import modalities


@pytest.mark.parametrize(
    ("text", "modality", "expected"),
    [
        ("FDG_PET", "", "PET"),
        ("T2 tse", "PT", "PET"),
        ("ct_t1", "", "CT"),
        ("Ax T1+C", "MR", "MR_T1CE"),
        ("t2_flair", "", "MR_FLAIR"),
        ("localiser", "MR", "MR"),
        ("petrous", "", ""),
    ],
)
def test_channel_is_inferred_from_a_description(text, modality, expected):
    assert modalities.infer_channel(text, modality) == expected


@pytest.mark.parametrize(
    ("channel", "modality", "quantity", "is_mr_signal", "has_arbitrary_unit"),
    [
        ("FDG_PET", "PET", "pet", False, False),
        ("CT_T1", "CT", "ct", False, False),
        ("MR_T2", "MR", None, True, True),
        ("ADC", "MR", "adc", False, False),
        ("US", None, None, False, True),
    ],
)
def test_modality_and_quantity_are_inferred_from_a_channel(
    channel, modality, quantity, is_mr_signal, has_arbitrary_unit
):
    assert modalities.infer_modality(channel) == modality
    assert modalities.infer_quantity(channel) == quantity
    assert modalities.is_mr_signal(channel) is is_mr_signal
    assert modalities.has_arbitrary_unit(channel) is has_arbitrary_unit


@pytest.mark.parametrize(("code", "expected"), [("PT", "PET"), ("ct", "CT"), ("MR", "MR"), ("US", "US")])
def test_dicom_modality_is_normalised(code, expected):
    assert modalities.normalise_modality(code) == expected


def test_sequence_prefix_is_stripped():
    assert modalities.strip_sequence_prefix("MR_Dixon_fat") == "FAT"
