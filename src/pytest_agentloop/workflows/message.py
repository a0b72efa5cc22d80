"""The commit message of a built-in workflow."""

import re
import textwrap

from ..text import cut, headline

# Words by which a commit message tells a CI service to skip the build.
_ORDERS_TO_CI = re.compile(r"\[(?=(skip|no)[ _-]\w+\]|\w+[ _-]skip\])|\*\*\*(?=NO_CI)", re.IGNORECASE)


def commit_message(spec: str, contract: str = "") -> str:
    """The spec is quoted, so that no line of it reads as a trailer."""
    proposed = re.findall(r"^\W*Commit\W*:[\s*`]*(.+?)[\s*`]*$", contract, re.MULTILINE)
    subject = headline(proposed[-1] if proposed else spec.lstrip("# \n") or spec, 72)
    body = "" if subject == spec else textwrap.indent(cut(spec, 4000), "> ", lambda line: True)
    return _ORDERS_TO_CI.sub(lambda match: f"{match[0]} ", f"{subject}\n\n{body}")
