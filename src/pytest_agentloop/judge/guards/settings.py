"""A change to how tests are run, or code is committed, needs a person. An agent needs the spec's word for it too."""

import posixpath

from ...project.store import diff_of
from ...text import digest, listed, mentions
from ..findings import Finding, Verdict, failed
from ..inquiry import Inquiry


def check(inquiry: Inquiry) -> Verdict:
    change, goal = inquiry.change, inquiry.goal
    protected = [] if goal.foreign else [path for path in change.patch if change.role(path) == "protected"]
    paths = [path for path in (*change.settings, *protected) if goal.vouched.get(path, "") != change.patch[path].after]
    findings = []
    for path in paths:
        if goal.foreign or mentions(goal.spec, posixpath.basename(path)):
            diff = diff_of(change.head.store, {path: change.patch[path]})
            text = f"{path} decides how tests are run or committed:\n{diff}"
            findings.append(Finding("person", "settings", text, digest(path, change.patch[path].after), path=path))
        else:
            findings.append(Finding("coder", "settings", f"The settings in {path} must stay as they were.", path))
    return failed("settings", f"changed in {listed(paths)}", *findings) if findings else Verdict()
