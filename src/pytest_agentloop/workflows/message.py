"""The commit message of a built-in workflow."""

import re
import textwrap

from ..api.delivery import proposed_subject
from ..text import cut, headline

# Words by which a commit message tells a CI service to skip the build.
_ORDERS_TO_CI = re.compile(r"\[(?=(skip|no)[ _-]\w+\]|\w+[ _-]skip\])|\*\*\*(?=NO_CI)", re.IGNORECASE)


def commit_message(spec: str, contract: str = "") -> str:
    """The spec is quoted, so that no line of it reads as a trailer."""
    subject = headline(proposed_subject(contract) or spec.lstrip("# \n") or spec, 72)
    body = "" if subject == spec else textwrap.indent(cut(spec, 4000), "> ", lambda line: True)
    return _ORDERS_TO_CI.sub(lambda match: f"{match[0]} ", f"{subject}\n\n{body}")
