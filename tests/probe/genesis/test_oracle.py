import pytest

from children.profile import outline
from probe.genesis.oracle import Truth, differences


def test_the_known_answer():
    tree = {
        "className": "Neo.container.Viewport",
        "items": [{"className": "Neo.grid.Container"}, {"className": "Neo.toolbar.Base"}],
    }
    commitment = Truth(outline(tree), "0" * 64).sealed().commitment
    assert commitment == "7661f2f7d3bc14ded75892f9b9249f7f713913e1f637e8a7fb13999502c52346"


def test_a_sealed_oracle_gives_nothing_away():
    truth = Truth(["Hidden"])
    assert truth.sealed().commitment != Truth(["Hidden"]).sealed().commitment
    shown = repr((truth, truth.sealed()))
    assert "Hidden" not in shown and truth.salt_hex not in shown


@pytest.mark.parametrize(
    "tree",
    [None, [], {}, {"className": 1}, {"className": "A", "items": 1}]
    + [{"className": "A", "items": [item]} for item in (None, {})],
)
def test_what_is_no_tree_has_no_outline(tree):
    assert outline(tree) is None


def test_each_position_that_differs_is_named():
    lines = differences(["Root", "Same", "Old"], ["Other", "Same"])
    assert [line.partition(":")[0] for line in lines] == [
        "rootClass",
        "directChildren[1].className",
    ]
