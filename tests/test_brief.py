"""What agents are shown of a project."""

from .service import done, use
from .shop import team


def test_a_large_project_is_cut_down_to_what_the_task_names(checkout):
    functions = "".join(f"def filler_{n}(x):\n    return x + {n}\n\n\n" for n in range(2000))
    exports = "__all__ = [\n" + "".join(f"    'filler_{n}',\n" for n in range(2000)) + "]\n"
    methods = "".join(f"    def step_{n}(self):\n        return 'body {n}'\n\n" for n in range(400))
    big = f"import math\n\n{exports}\n{functions}def round_down(x):\n    return math.floor(x)\n"
    others = {f"lib/part{n // 50}/module{n}.py": "x = 1\n" for n in range(2000)}
    checkout.save({"big.py": big, "till.py": f"class Till:\n{methods}", **others})

    replies = team([use("give_up", reason="Seen.")], planner=[[done("Call `Till.step_321`.")]])
    checkout.implement(replies, spec="Add `round_up` to big.py.")

    (planner,), (coder,) = checkout.service.of("planner"), checkout.service.of("coder")
    assert all(part in planner.everything for part in ("math.floor(x)", "import math", "__all__", "test_label"))
    assert "x + 1000" not in planner.everything
    assert "'body 321'" in coder.latest
    assert planner.size < 12_000
    assert coder.uncached < 8_000
