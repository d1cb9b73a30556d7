"""Synthetic tables with the column names of other feature extractors."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from synthetic_tables import run_quick_study

from radloom.features.naming import is_feature_name
from radloom.io.problems import DiagnosticLog
from radloom.io.tables.files import read_table
from radloom.tabular.column_selection import ColumnSelection, choose_columns
from radloom.tabular.feature_sets import get_filter_name, guess_channels

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")


class Export(NamedTuple):
    id_column: str
    metadata: list[str]
    features: list[str]
    """The first is the volume."""


EXPORTS = {
    "MIRP": Export(
        "sample_name",
        ["image_voxel_size_z", "image_noise_level", "image_mask_adapt_size"],
        [
            *("morph_volume", "morph_vol_dens_ombb", "loc_peak_glob", "ivh_v25", "ih_entropy_fbn_n32"),
            *("cm_contrast_d1_3d_avg_fbn_n32", "ngl_lde_d1_a0.0_3d_fbn_n32", "log_s_2.0_stat_mean"),
        ],
    ),
    "MIRP 1": Export("id_subject", ["img_data_noise_level", "id_cohort"], ["morph_volume", "stat_var"]),
    "lower case": Export("id", [], ["shape_volume", "shape_sphericity", "firstorder_mean", "glcm_contrast"]),
    "LIFEx 7": Export(
        "INFO_PatientID",
        ["PARAMS_ZSpatialResampling", "INFO_ActualFrameDuration", "CHECK_ClustersToSmall", "TimePosition"],
        [
            *("MORPHOLOGICAL_Volume(IBSI:RNU0)[mm3]", "MORPHOLOGICAL_ApproximateVolume(IBSI:YEKZ)[mm3]"),
            *("INTENSITY-BASED_MeanIntensity(IBSI:Q4LE)[HU]", "GLCM_Contrast(IBSI:ACUI)", "GLCM_Energy"),
            "LOCAL_INTENSITY_BASED_IntensityPeak(IBSI:No)",
        ],
    ),
    "LIFEx 6": Export(
        "INFO_PatientName",
        ["PARAMS_BinSize"],
        ["SHAPE_Volume(mL)", "SHAPE_Volume(vx)", "CONVENTIONAL_SUVbwmean", "HISTO_Skewness", "GLZLM_SZE"],
    ),
    "PyRadiomics look-alike": Export(
        "patient_id",
        ["diagnostics_Mask-original_VoxelNum"],
        [
            *("original_shape_MeshVolume", "original_gldzm_SmallDistanceEmphasis", "original_ivh_V10"),
            *("wavelet-LLH_ngldm_DependenceCountEnergy", "original_glcm_contrast"),
        ],
    ),
    "CERR": Export(
        "id",
        ["numVoxelsOrig", "meanIntensityInterpReseg"],
        [
            *("original_shape_volume", "original_shape_filledVolume", "original_firstOrder_P10"),
            *("original_glcm_energy_3D_StdDev", "original_gtdm_coarseness_3D"),
        ],
    ),
    "CaPTk": Export(
        "SubjectID",
        [],
        [
            *("T1_E_Volumetric_Volume", "T1_E_Intensity_Mode", "T1_E_Morphologic_Roundness"),
            *("T1_E_GLCM_Bins-128_Radius-1_AutoCorrelation", "T1_E_NGTDM_Strength"),
        ],
    ),
    "MITK": Export(
        "Patient",
        ["SliceNumber", "Volumetric Features::Voxel Volume", "Diagnostic::Image Spacing X"],
        [
            *("Volumetric Features::Volume (mesh based)", "First Order::Mean", "Run Length::Run percentage"),
            "Co-occurenced Based Features::Overall Contrast",
        ],
    ),
    "PySERA": Export(
        "PatientID",
        ["vox_dim_y_init_img", "morph_mask_vox_count_init_roi", "int_mask_min_int_reseg_roi"],
        ["morph_volume_mesh", "morph_volume_count", "morph_sv_ratio", "stat_median", "moment_f3_intensity"],
    ),
    "Z-Rad": Export(
        "pat_id",
        ["bounding_box_min", "no_voxels", "no_bins"],
        ["morph_volume", "stat_p90", "cm_joint_max_3D_avg", "dzm_sde_2_5D"],
    ),
    "Pictologics": Export(
        "subject_id",
        [],
        [
            *(
                "fbn_32__volume_RNU0",
                "fbn_32__volume_voxel_counting_YEKZ",
                "fbn_32__small_zone_emphasis_P001",
            ),
            *("fbn_32__intensity_at_volume_fraction_0.10_GBPN_10", "fbn_32__area_under_the_ivh_curve_9CMM"),
        ],
    ),
    "MaZda": Export(
        "patient_id",
        [],
        ["", "Mean", "Perc.01%", "S(1,-1)SumAverg", "45dgr_RLNonUni", "Horzl_Fraction", "Teta2", "GrMean"],
    ),
    "IBEX": Export(
        "MRN",
        [],
        ["Shape_Volume", "Shape_Convex", "GrayLevelCooccurenceMatrix3_0-1Contrast", "IntensityDirect_Range"],
    ),
    "RaCaT": Export(
        "patient_id",
        [],
        ["Morphology_Volume", "Statistics_mean", "Local intensity_local peak", "glcmFeatures2Davg_contrast"],
    ),
}


@pytest.mark.parametrize("extractor", EXPORTS)
def test_an_export_gives_its_ids_all_its_features_and_its_volume(tmp_path, extractor):
    export = EXPORTS[extractor]
    features = list(filter(None, export.features))
    names = [*export.metadata, *features, "age", "loc_recurrence", "obs"]
    table = pd.DataFrame(np.random.default_rng(0).normal(10, size=(60, len(names))), columns=names)
    table = table.assign(**{export.id_column: [f"P{row}" for row in range(60)]}, outcome=np.arange(60) % 2)
    table[features[-1]] += 2.5 * table["outcome"]
    result = run_quick_study(tmp_path, table)
    assert list(result.model.card.columns) == sorted(features)
    assert result.model.card.id_column == export.id_column
    assert result.summary["estimate"] > 0.85
    assert (result.summary["baseline"] or {"column": ""})["column"] == export.features[0]
    assert set(export.metadata).isdisjoint(run_quick_study(tmp_path, table, features="*").model.card.columns)


@pytest.mark.parametrize(
    "name",
    [
        *("loc_recurrence", "cm_margin", "stat_survival", "case_P001", "image_volume", "T2_mask", "TP53"),
        *("PARAMS_BinSize(IBSI:No)", "diagnostics_Image-original_Mean", "volume-12", "shape", "MORPHOLOGY"),
    ],
)
def test_other_names_are_no_known_features(name):
    assert not is_feature_name(name)


def test_channels_and_filters_are_read_from_other_namings():
    assert guess_channels(["T1_E_Morphologic_Flatness", "ADC__GLCM_Contrast(IBSI:ACUI)"]) == ["ADC", "T1"]
    names = ["log_s_2.0_stat_mean", "stat_mean", "wavelet-LLH_gldzm_X", "cm_joint_avg_d1_3d_avg_fbn_n32"]
    assert list(map(get_filter_name, names)) == ["log", "original", "wavelet", "original"]


@pytest.mark.parametrize(
    ("name", "feature_count", "volume"),
    [
        ("breast_ispy1", 370, "T1_E_Volumetric_Volume"),
        ("lung1_survival", 1218, "original_shape_MeshVolume"),
        ("prostate_fae", 258, "ADC_original_shape_Volume"),
        ("tcga_glioma", 724, "VOLUME_ET"),
    ],
)
def test_real_tables_give_their_documented_features(reference_data, name, feature_count, volume):
    table = read_table(reference_data / "tables" / f"{name}.csv.gz")
    columns = choose_columns(table, ColumnSelection(Path(name)), {}, DiagnosticLog())
    empty_count = list(columns.left_out.values()).count("empty")
    assert columns.predictors.shape[1] + empty_count == feature_count
    assert columns.volumes.columns[0] == volume
