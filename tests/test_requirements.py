"""The planner's requirements and the tester's claims, in the spellings that models use."""

import pytest

from pytest_agentloop.judge.requirements import Requirements

CONTRACT = "R1: One.\nR2: Two.\nR3: Three.\n"
ONE, TWO, METHOD = "tests/test_a.py::test_one", "tests/test_a.py::test_two", "tests/test_b.py::TestB::test_b"


@pytest.mark.parametrize("line", ["R1: One.", "- R1. One.", "**R1:** One.", "* `R1` - One.", "R1 (new): One."])
def test_a_requirement_is_a_line_that_starts_with_its_label(line):
    assert Requirements(f"Unlike R7: this.\n{line}\n", "").stated == {"R1": "One."}


@pytest.mark.parametrize(
    ("claims", "tests"),
    [
        ("R2: test_one, test_two", [ONE, TWO]),
        ("- **R2**: `test_one[a-1]`.", [ONE]),
        (f"R2: {ONE}", [ONE]),
        ("R2: TestB", [METHOD]),
        ("R2: TestB::test_b", [METHOD]),
        ("R2: tests/test_a.py", [ONE, TWO]),
        ("R1, R2: test_one", [ONE]),
        ("R1-R3: test_one", [ONE]),
        ("R1: test_one; R2: test_two", [TWO]),
        ("| R2 | test_two |", [TWO]),
        ("R2: test_on", []),
        ("R2: tests/test_a.py::test_imagined", []),
        ("R22: test_one", []),
        ("R2: none, though test_one is near", []),
    ],
)
def test_a_claim_names_functions_a_class_or_a_file(claims, tests):
    assert Requirements(CONTRACT, claims).covering("R2", [ONE, TWO, METHOD]) == tests


@pytest.mark.parametrize(
    ("claims", "excuse"),
    [("R1: none, it is prose", "it is prose"), ("R1: None.", "no reason given"), ("R1: test_none", None), ("", None)],
)
def test_an_excuse_is_the_word_none_and_a_reason(claims, excuse):
    assert Requirements(CONTRACT, claims).excuse("R1") == excuse
