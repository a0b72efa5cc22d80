"""A workflow: a function of a run and of typed arguments."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, overload

from pydantic import AfterValidator, TypeAdapter, ValidationError

from ..errors import UsageError
from ..text import encodable, headline, nearest

LONGEST_SPEC = 200_000


def _spec(text: str) -> str:
    if not text.strip():
        raise ValueError("the spec is empty. Say what the code should do")
    if len(text) > LONGEST_SPEC:
        raise ValueError(f"the spec has {len(text):,} characters and the limit is {LONGEST_SPEC:,}. Split the work")
    return encodable(text.strip())


Spec = Annotated[str, AfterValidator(_spec)]


@dataclass(frozen=True)
class Workflow:
    function: Callable[..., object]
    name: str
    keep: bool = False
    needs_model: bool = False
    against: str = ""

    def __call__(self, *args: Any, **kwargs: Any) -> object:
        """One workflow can call another, as part of the same run."""
        return self.function(*args, **kwargs)

    @property
    def description(self) -> str:
        return headline(inspect.getdoc(self.function) or "", 200)

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        try:
            return dict(list(inspect.signature(self.function, eval_str=True).parameters.items())[1:])
        except NameError as error:
            raise UsageError(f"{inspect.getfile(self.function)}: in the signature of {self.name}: {error}") from None

    @property
    def usage(self) -> str:
        words = (
            f"{name}=..." if each.default is each.empty else f"[{name}={each.default!r}]"
            for name, each in self.parameters.items()
        )
        return " ".join([self.name, *words])

    def arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        """Text from a command line becomes the annotated type. Lists and tables are given as JSON."""
        parameters, values = self.parameters, {}
        for name in given.keys() - parameters.keys():
            raise UsageError(f"The workflow {self.name} has no argument {name}. {nearest(name, parameters)}")
        for name, parameter in parameters.items():
            if name in given:
                values[name] = self._converted(name, parameter, given[name])
            elif parameter.default is parameter.empty:
                raise UsageError(f"The workflow {self.name} needs the argument {name}. Add: --arg {name}=...")
        return values

    def _converted(self, name: str, parameter: inspect.Parameter, value: Any) -> Any:
        adapter = TypeAdapter[Any](Any if parameter.annotation is parameter.empty else parameter.annotation)
        try:
            return adapter.validate_python(value)
        except ValidationError as error:
            try:
                return adapter.validate_python(json.loads(value))
            except (ValueError, TypeError):
                problem = error.errors()[0]["msg"].removeprefix("Value error, ")
                raise UsageError(f"Bad argument {name} for {self.name}: {problem}.") from None


@overload
def workflow(function: Callable[..., object], /) -> Workflow: ...
@overload
def workflow(
    *, name: str = "", keep: bool = False, needs_model: bool = False, against: str = ""
) -> Callable[[Callable[..., object]], Workflow]: ...
def workflow(
    function: Callable[..., object] | None = None,
    /,
    *,
    name: str = "",
    keep: bool = False,
    needs_model: bool = False,
    against: str = "",
) -> Workflow | Callable[[Callable[..., object]], Workflow]:
    """Marks a function as a workflow.

    With `keep`, a failed run leaves its changes in the tree. With `needs_model`, a run is refused at once if there
    are no credentials, and not at its first request. `against` names an argument that is a git revision: the run's
    change is then what the working tree has beyond it, and the run writes nothing.
    """

    def mark(function: Callable[..., object]) -> Workflow:
        if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
            raise TypeError("a workflow is a plain function, with no async or yield. For concurrency, use run.parallel")
        return Workflow(function, name or function.__name__, keep, needs_model, against)

    return mark(function) if function else mark
