import pytest
from scans import build_ramp

import radloom
from radloom import RadloomError
from radloom.features.catalogue import load_catalogue


@pytest.fixture
def plugin_settings(monkeypatch):
    monkeypatch.setattr("radloom.extraction.plugins._FEATURES", {})
    tag = radloom.register_feature("span", lambda region: region.values.max() - region.values.min())
    radloom.register_filter("doubled", lambda array, spacing: 2 * array, reach=0)
    yield {"families": [], "features": [tag], "filters": [{"kind": "custom", "function": "doubled"}]}
    del load_catalogue()[tag]


def test_plugins_are_installed_in_worker_processes(tmp_path, plugin_settings):
    assert radloom.extract(*build_ramp(), plugin_settings) == {"user_span": 333, "doubled__user_span": 666}
    for volume, name in zip(build_ramp(), ("image", "mask"), strict=True):
        radloom.write_image(volume, tmp_path / f"{name}.nii")
    cohort = tmp_path / "cohort.csv"
    cohort.write_text("patient_id,modality,image,mask\na,X,image.nii,mask.nii\nb,X,image.nii,mask.nii\n")
    assert radloom.extract_cohort(cohort, plugin_settings, jobs=2).table.iloc[:, -1].tolist() == [666, 666]
    # The cache cannot know that a function changed, so it must not be used.
    radloom.register_filter("doubled", lambda array, spacing: 3 * array)
    assert radloom.extract_cohort(cohort, plugin_settings, jobs=2).table.iloc[:, -1].tolist() == [999, 999]


def test_a_name_that_is_not_registered_is_refused():
    with pytest.raises(RadloomError, match="register_feature"):
        radloom.extract(*build_ramp(), {"features": ["user_nothing"]})
    with pytest.raises(RadloomError, match="register_filter"):
        radloom.extract(*build_ramp(), {"filters": [{"kind": "custom", "function": "nothing"}]})


def test_a_custom_feature_cannot_mutate_the_region_and_is_named_when_it_fails(plugin_settings):
    def overwrite_values(region):
        region.values[:] = 0
        return 0

    options = {"families": ["stat"], "filters": [{"kind": "square"}]}
    radloom.register_feature("span", overwrite_values)
    features = radloom.extract(*build_ramp(), options | {"features": ["user_span"]})
    assert features["square__stat_mean"] == radloom.extract(*build_ramp(), options)["square__stat_mean"]
    radloom.register_feature("span", lambda region: 1 / 0)
    with pytest.raises(RadloomError, match="'span' failed"):
        radloom.extract(*build_ramp(), plugin_settings)
