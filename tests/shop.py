"""The small project that most tests work on, and replies that add `cents` to it."""

from .service import done, use

SPEC = "Add cents(price) to shop: '$1,200.50' gives 120050. The dollar sign and commas are optional."
MODULE, TEST_FILE = "shop.py", "tests/test_cents.py"
START = 'from decimal import Decimal\n\n\ndef label(name):\n    return name.title() + ":"\n'
OLD_TEST = 'from shop import label\n\n\ndef test_label():\n    assert label("tea") == "Tea:"\n'
GOOD = 'return int(Decimal(price.lstrip("$").replace(",", "")) * 100)'
BAD = 'return int(Decimal(price.lstrip("$").split(",")[-1]) * 100)'
NEW_TEST = """from shop import cents


def test_plain():
    assert cents("$3.25") == 325


def test_thousands():
    assert cents("$1,200.50") == 120050
"""
FILES = {
    MODULE: START,
    "tests/test_label.py": OLD_TEST,
    "NOTES.md": "# shop\n",
    ".gitignore": "__pycache__/\n.pytest_cache/\n.coverage*\n*.xml\n",
}


def definition(*body):
    return "\n\ndef cents(price):\n" + "".join(f"    {line}\n" for line in body)


def module(*body):
    return START + definition(*body)


def saves(files, summary="Done."):
    return [*(use("write_file", path=path, content=content) for path, content in files.items()), done(summary)]


def attempt(*body):
    return saves({MODULE: module(*body)})


def addition(*body):
    return [use("append_file", path=MODULE, content=definition(*body)), done()]


def team(*coder, tests=NEW_TEST, contract="shop.cents(price: str) -> int", **others):
    return {"planner": [[done(contract)]], "tester": [saves({TEST_FILE: tests})], "coder": list(coder), **others}
