"""The project's own `checks` commands must exit 0."""

import shlex

from ...sandbox.sandbox import Program
from ...text import listed
from .. import commands
from ..findings import Verdict, failed, passed
from ..inquiry import Inquiry

GUARD = "checks"


def check(inquiry: Inquiry) -> Verdict:
    findings, failing = [], []
    for argv in inquiry.settings.checks:
        ran = inquiry.sandboxes.run(inquiry.change.head, Program([argv], inquiry.change.roles.home), argv[0])
        if ran.code != 0:
            failing.append(shlex.join(argv))
            findings += commands.findings(inquiry.change, f"`{failing[-1]}`", ran.code, ran.output)
    if failing:
        return failed(GUARD, f"{listed(failing)} failed", *findings)
    return passed(GUARD, listed(map(shlex.join, inquiry.settings.checks))) if inquiry.settings.checks else Verdict()
