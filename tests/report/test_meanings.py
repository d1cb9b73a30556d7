import pytest

from radloom.features.catalogue import load_catalogue
from radloom.report.feature_descriptions import describe_feature


def test_every_feature_has_a_description():
    assert [
        tag for tag in load_catalogue() if "A high value indicates" not in describe_feature(tag).meaning
    ] == []


@pytest.mark.parametrize(
    ("column", "phrases"),
    [
        (
            "PET+MR_T1__outlier-0.25__lesions-min__ring-5mm__wavelet-HLL__szm_lzhge_3D",
            [
                "high-intensity large",
                "PET and MR_T1",
                "weighted 0.25",
                "minimum over",
                "5 mm outside",
                "a wavelet",
            ],
        ),
        ("CT__liver__slices-3__log-2mm__stat_max", ["on CT", "for liver", "3 slices", "Laplacian"]),
        ("T2_fs_log-sigma-3-0-mm-3D_glcm_Idm", ["homogeneous texture", "on T2_fs,", "Laplacian"]),
        ("T1_E_firstorder_Skewness", ["skewed towards high", "on T1_E."]),
        ("ADC_original_shape_Sphericity", ["spherical", "on ADC."]),
        ("tissue__share_fat", ["volume fraction of the lesion that is fat"]),
    ],
)
def test_each_part_of_a_name_is_explained(column, phrases):
    assert [phrase for phrase in phrases if phrase not in " ".join(describe_feature(column))] == []


def test_an_unknown_name_has_no_description():
    assert not any(describe_feature("TEXTURE_GLCM_ET_T1Gd_Variance"))
