from radloom.extraction.families import FEATURE_FAMILIES
from radloom.features.catalogue import FAMILIES


def test_every_catalogue_family_has_an_implementation():
    assert FEATURE_FAMILIES.keys() == FAMILIES.keys()
