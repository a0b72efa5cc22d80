"""What agents are shown of a project before they have asked for anything."""

import pytest

from pytest_agentloop.agents import excerpts, following
from pytest_agentloop.agents.brief import Brief
from pytest_agentloop.agents.task import Subject, Task
from pytest_agentloop.config import AgentSettings
from pytest_agentloop.project.policy import Policy, Scope

from .bench import SHOP, open_bench

ROOM = 30_000
FUNCTIONS = [f"def filler_{n}(x):\n    return x + {n}\n\n\n" for n in range(1000)]
EXPORTS = "__all__ = [\n" + "".join(f"    'filler_{n}',\n" for n in range(1000)) + "]\n"
METHODS = "".join(f"    def step_{n}(self):\n        return 'body {n}'\n\n" for n in range(800))
LARGE = {
    **SHOP,
    **{f"lib/part{n // 20}/module{n}.py": "x = 1\n" for n in range(100)},
    "big.py": f"import math\n\n{EXPORTS}\n{''.join(FUNCTIONS)}def round_down(x):\n    return math.floor(x)\n",
    "till.py": f"class Till:\n{METHODS}",
    "front.py": "import engine\n\n\ndef total(x):\n    return getattr(engine, 'filler_' + str(x * 2))(x)\n",
    "engine.py": "".join(FUNCTIONS),
    "tests/test_front.py": "from front import total\n\n\ndef test_total():\n    assert total(111) == 0\n",
    "AGENTS.md": "Prices are integers.\n",
    "deploy.pem": "made-up key\n",
}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with open_bench(tmp_path_factory.mktemp("brief"), LARGE) as opened:
        yield opened


def task(bench, subject, prompt=""):
    tree = bench.project.start
    policy = Policy(bench.project.repository, tree, Scope(), subject.text, roles=pytest.fail)
    return Task("planner", prompt, "", AgentSettings(), policy, tree, subject)


def opening(bench, subject):
    return Brief(bench.sandboxes).system(task(bench, subject), ROOM)


def test_a_large_project_is_cut_down_to_what_the_spec_names(bench):
    shown = opening(bench, Subject("Add `round_up` to big.py. It is not about keys/deploy.pem or ./deploy.pem."))
    for part in ("math.floor(x)", "import math", "__all__", "def test_", "Prices are integers."):
        assert part in shown
    assert "x + 500" not in shown
    assert "made-up key" not in shown
    assert len(shown) < ROOM


@pytest.mark.parametrize(
    ("subject", "line"),
    [
        pytest.param(Subject("`total(250)` is too high."), "x + 500\n", id="inline-example"),
        pytest.param(Subject("This fails:\n```\nimport front\nfront.total(300) / 0\n```\n"), "x + 600\n", id="raises"),
        pytest.param(Subject("Mend it.", ("tests/test_front.py::test_total",)), "x + 222\n", id="failing-test"),
    ],
)
def test_the_opening_holds_the_code_that_the_subject_executes(bench, subject, line):
    shown = opening(bench, subject)
    assert line in shown
    assert "x + 700" not in shown


def test_an_example_cannot_write_to_the_checkout(bench):
    shown = opening(bench, Subject("```\nimport front\nopen('front.py', 'w').close()\nfront.total(250)\n```\n"))
    assert "x + 500\n" in shown
    assert (bench.project.root / "front.py").read_text() == LARGE["front.py"]


def test_a_later_task_brings_only_the_code_that_is_new_to_the_agent(bench):
    brief, later = Brief(bench.sandboxes), task(bench, Subject("Tidy up."), "Call `step_321` of `Till`.")
    shown = brief.system(later, ROOM)
    more = brief.more(later, shown, 6000)
    assert "'body 321'" in more
    assert "'body 321'" not in shown
    assert "'body 321'" not in brief.more(later, shown + more, 6000)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("It gives `f(1)`, not `one`.", ["f(1)"]),
        ("```python\nimport shop\n```\n", ["import shop\n"]),
        ("So:\n\n    x = f(1)\n", ["x = f(1)\n"]),
        (">>> x = f(\n... 1)\n2\n", ["x = f(\n1)"]),
        ("```\n$ shop --help (soon)\n```\n", []),
        ("Only words (and brackets).", []),
    ],
)
def test_examples_are_the_parts_of_a_spec_that_are_python(text, found):
    assert following.examples(text) == found


def test_an_excerpt_shows_a_definition_whole_with_what_it_uses():
    wanted = "@cache\ndef price(x):\n    return filler_7(x) * RATE\n"
    text = "RATE = 19\n\n\n" + "".join(FUNCTIONS[:500]) + wanted + "".join(FUNCTIONS[500:])
    shown = excerpts.source(excerpts.Wanted("a.py", text, ["price"]), 2000)
    for part in (wanted, "RATE = 19", "return x + 7\n", "not shown]"):
        assert part in shown
    assert "x + 8\n" not in shown


def test_a_small_file_is_shown_whole_beside_a_large_one():
    files = [excerpts.Wanted("a.py", LARGE["big.py"], ["round_down"]), excerpts.Wanted("b.py", "x = 1\n")]
    large, small = excerpts.fitted(files, 4000)
    assert large.startswith('<file path="a.py" excerpt>')
    assert small == '<file path="b.py">\nx = 1\n</file>'
    assert len(large + small) <= 4000


def test_a_method_is_found_by_its_class():
    text = "class A:\n    def f(self): ...\n\nclass B:\n    def f(self): ...\n"
    assert excerpts.named("a.py", text, "B.f") == ["a.py:5, in class B\n    def f(self): ..."]
