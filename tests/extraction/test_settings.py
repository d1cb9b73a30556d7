import pytest
from scans import build_ramp, extract_without_warnings

import radloom
from radloom import RadloomError
from radloom.extraction.default_presets import get_default_preset
from radloom.extraction.plan import list_feature_names
from radloom.extraction.presets import PRESETS
from radloom.io.yaml_files import to_yaml


@pytest.mark.parametrize("name", PRESETS)
def test_presets_round_trip_through_yaml(tmp_path, name):
    settings = radloom.load_settings(name)
    (tmp_path / "s.yaml").write_text(to_yaml(settings.model_dump(mode="json")))
    assert radloom.load_settings(tmp_path / "s.yaml") == settings


def test_settings_alone_decide_the_columns():
    settings = radloom.load_settings(
        {
            "families": ["szm", "cm"],
            "exclude": ["cm_corr", "cm_energy_3D_avg"],
            "aggregations": ["3D_avg", "3D_comb"],
        }
    )
    names = list_feature_names(settings)
    assert list(extract_without_warnings(*build_ramp(), settings)) == names
    assert len(names) == 16 + 50 - 3
    assert "cm_energy_3D_comb" in names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("discretize: {bins: 8}", "unknown key 'discretize'. Did you mean 'discretise'"),
        ("discretise: {bin: 8}", "discretise: unknown key 'bin'. Did you mean 'bins'"),
        ("discretise: {bins: 8, width: 2}", "either `bins` or `width`"),
        ("resample: {spacing: -1}", "resample.spacing"),
        ("resegment: {range: [5, 1]}", "from low to high"),
        ("families: [glcm]", "Did you mean 'cm'"),
        ("exclude: [morph_moran]", "Did you mean 'morph_moran_i'"),
        ("preset: cat", "Did you mean 'ct'"),
        ("families: [cm]\nfamilies: [rlm]", "'families' is given twice"),
        ("families: [cm", "not valid"),
        ("families: " + "[" * 30 + "]" * 30, "nests deeper"),
        ("families: &loop [*loop]", "nests deeper"),
    ],
)
def test_invalid_settings_are_reported(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(RadloomError, match=r"mine\.yaml") as error:
        radloom.load_settings(tmp_path / "mine.yaml")
    assert message in str(error.value)


def test_channels_get_the_preset_of_their_modality():
    expected = {"PET": "pet", "fdg-pet": "pet", "MR_T1": "mr", "FLAIR": "mr", "T1Gd": "mr", "CT": "ct"}
    expected |= {"CT_T1": "ct", "PET_CT": "generic", "SPECT": "generic", "US": "generic", "": "generic"}
    assert {channel: get_default_preset(channel) for channel in expected} == expected


def test_a_key_replaces_only_itself_in_a_preset():
    settings = radloom.load_settings({"preset": "ct", "resegment": {"sigma": 3}, "resample": {"spacing": 2}})
    assert (settings.resegment.range, settings.resegment.sigma) == ((-1000, None), 3)
    assert settings.resample.round
    assert radloom.load_settings({"preset": "ct", "resample": None}).resample is None


def test_an_empty_list_means_none():
    features = extract_without_warnings(
        *build_ramp(), {"preset": "slices", "filters": [], "families": [], "features": ["stat_mean"]}
    )
    assert list(features) == ["stat_mean"]


def test_intensities_prepared_separately_give_the_same_features():
    image, mask = build_ramp()
    settings = radloom.load_settings(
        {"normalise": {"over": "image", "scale": 10, "clip": 0.5}, "families": ["stat"]}
    )
    prepared_image = radloom.prepare_intensities(image, mask, settings)
    actual = radloom.extract(prepared_image, mask, settings.after_intensities())
    assert dict(actual) == pytest.approx(dict(radloom.extract(image, mask, settings)))
