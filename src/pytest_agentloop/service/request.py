"""What a front end asks for. A request is recorded, so that a run resumes with its own arguments."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..events import Event
from ..kernel.journal import Listener
from ..models.protocol import Replier
from ..models.sdk_process import SdkProcess
from ..reports.terminal import Terminal


@dataclass(frozen=True)
class Request:
    workflow: str
    home: str  # pytest's root folder.
    cwd: str
    args: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    pytest_args: list[str] = field(default_factory=list)
    import_first: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)  # Files and folders that pytest's options write.
    junit: str = ""
    appends_coverage: bool = False
    plugins: dict[str, str] = field(default_factory=dict)  # Modules with our hooks, and where they import from.
    base: str = ""  # The commit that the working tree is judged against, if the run judges it.


@dataclass(frozen=True)
class Host:
    """What this process brings to a run."""

    terminal: Terminal
    hooks: Any = None
    model: Replier | None = None
    interactive: bool = False
    coverage: dict[str, Any] | None = None
    listener: Listener = lambda event: None
    before_run: Callable[[], None] = lambda: None
    after_run: Callable[[list[Event]], None] = lambda events: None
    sdk: SdkProcess = field(default_factory=SdkProcess)
