import pytest

from vitscope import VitscopeError, create_network
from vitscope.catalog.classes import find_label, known_labels, search_labels
from vitscope.catalog.listing import entries, find
from vitscope.measure.cost import measure_cost

IMAGENET = known_labels("imagenet")


def test_vit_b_16_costs_what_its_dimensions_give():
    cost = measure_cost(find("vit_base_patch16_224").entry)
    block = 197 * 12 * 768**2 + 2 * 197**2 * 768
    assert cost.params == 86_567_656
    assert cost.macs == 196 * 768**2 + 12 * block + 768 * 1000
    assert round(cost.macs / 1e9, 2) == 17.56


@pytest.mark.parametrize("entry", entries(), ids=lambda entry: entry.id)
def test_stored_measurements_are_true(entry):
    cost = measure_cost(entry)
    assert (cost.params, cost.macs) == (entry.params, entry.macs)


def test_names_are_found_in_any_case_and_with_a_tag():
    assert find(" ResNet50 ") == find("resnet50.a1_in1k") != find("resnet50.tv_in1k")
    with pytest.raises(VitscopeError, match="Did you mean resnet18"):
        find("resnet-18")


def test_a_network_takes_another_number_of_classes():
    assert create_network("resnet18", num_classes=7).fc.out_features == 7


@pytest.mark.parametrize("text", ["281", "Tabby", "tabby_cat", "n02123045"])
def test_a_class_is_found_by_index_name_synonym_or_id(text):
    assert find_label(IMAGENET, text) == 281


def test_a_name_of_two_classes_is_not_guessed():
    assert search_labels(IMAGENET, "crane")[:2] == [134, 517]
    with pytest.raises(VitscopeError, match=r"134.*517"):
        find_label(IMAGENET, "crane")
