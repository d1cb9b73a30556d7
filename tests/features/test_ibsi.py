import pytest
from ibsi import compare_features, compare_filtered_features, compute_response_map_error, read_rows

from radloom.features.catalogue import find_feature, load_catalogue

COUNTS = {"digital_phantom": 482, "config_A": 346, "config_B": 346} | {f"config_{c}": 210 for c in "CDE"}


@pytest.mark.parametrize("dataset", COUNTS)
def test_reference_values(reference_data, dataset):
    rows = compare_features(reference_data, dataset)
    assert len(rows) == COUNTS[dataset]
    assert not [(row["tag"], row["value"], row["ours"]) for row in rows if not row["agrees"]]


def test_catalogue_has_the_standard_tags_and_codes(reference_data):
    rows = read_rows(reference_data / "ibsi1" / "reference_values.csv")
    rows = [row for row in rows if row["kind"] == "feature" and row["value"]]
    assert {row["base_tag"]: row["ibsi_code"] for row in rows} == {
        feature.tag: feature.code for feature in load_catalogue().values() if feature.code
    }
    assert all(find_feature(f"PET__GTV__{row['tag']}").tag == row["base_tag"] for row in rows)


def test_response_maps(reference_data):
    rows = read_rows(reference_data / "ibsi2" / "phase1_tests.csv")
    errors = {row["test_id"]: compute_response_map_error(reference_data, row) for row in rows}
    assert len(errors) == 33
    assert not {test: error for test, error in errors.items() if not error <= 0.01}


def test_features_of_filtered_images(reference_data):
    tests = read_rows(reference_data / "ibsi2" / "phase2_tests.csv")
    rows = [row for test in tests for row in compare_filtered_features(reference_data, test)]
    assert len(rows) == 323
    assert not [(row["test_id"], row["tag"], row["value"], row["ours"]) for row in rows if not row["agrees"]]
