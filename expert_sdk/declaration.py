"""The `expert` decorator. Mistakes in a card fail here, at start, and name the function."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Protocol, TypedDict, TypeVar, Unpack, overload

from expert_sdk.card import AnswerRules, Card
from expert_sdk.task import Task

Returned = TypeVar("Returned")
Returned_co = TypeVar("Returned_co", covariant=True)


class CardFields(TypedDict, total=False):
    name: str
    description: str
    version: str
    capability: str
    examples: Sequence[str]
    counter_examples: Sequence[str]
    keywords: Sequence[str]
    cost_level: int
    latency_ms: int
    input_schema: str | Mapping[str, Any]
    output_schema: str | Mapping[str, Any]
    idempotent: bool
    requires_approval: bool
    fallback: bool
    max_concurrency: int
    answer_rules: AnswerRules | None


class Expert(Generic[Returned_co]):
    """A function and its card. Calling it calls the function."""

    def __init__(self, card: Card, function: Callable[[Task], Returned_co]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.card = card
        self.function = function
        self.is_async = any(
            inspect.iscoroutinefunction(candidate) or inspect.isasyncgenfunction(candidate)
            for candidate in (function, type(function).__call__)
        )

    def __call__(self, task: Task, *args: Any, **kwargs: Any) -> Returned_co:
        return self.function(task, *args, **kwargs)

    def __repr__(self) -> str:
        return f"<expert {self.card.name} {self.card.version}>"


class Runnable(Protocol):
    """A LangChain runnable or a compiled LangGraph graph."""

    def astream(self, input: Any, /) -> Any: ...


class Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[[Task], Returned], /) -> Expert[Returned]: ...
    @overload
    def __call__(self, function: Runnable, /) -> Expert[Any]: ...


@overload
def expert(function: Callable[[Task], Returned], /, **fields: Unpack[CardFields]) -> Expert[Returned]: ...
@overload
def expert(function: Runnable, /, **fields: Unpack[CardFields]) -> Expert[Any]: ...
@overload
def expert(**fields: Unpack[CardFields]) -> Decorator: ...
def expert(function: Any = None, /, **fields: Unpack[CardFields]) -> Any:
    """Gives a function, a LangChain runnable or a compiled graph a card, so that it can be served.

    The name and description default to the function's name and docstring. The function is not changed,
    so it can back several cards.
    """
    if function is None:
        return functools.partial(expert, **fields)
    if isinstance(function, Expert):
        function = function.function
    elif hasattr(function, "astream"):
        from expert_sdk.runnables import from_runnable

        function = from_runnable(function)
    if not callable(function):
        raise TypeError(
            f"expert() takes a function, not {function!r:.80}. Pass the card's fields by keyword."
        )
    name = fields.get("name", getattr(function, "__name__", "<unnamed>"))
    if name in ("<lambda>", "<unnamed>"):
        raise ValueError("This expert has no name of its own: pass name=.")
    _check_takes_task(function, name)
    return Expert(_card(function, name, fields), function)


def _check_takes_task(function: Callable[..., Any], name: str) -> None:
    try:
        inspect.signature(function, follow_wrapped=False).bind("task")
    except TypeError:
        raise TypeError(f"{name}() must take one argument, the task: def {name}(task: Task).") from None


def _card(function: Callable[..., Any], name: str, fields: CardFields) -> Card:
    if unknown := sorted(set(fields) - CardFields.__optional_keys__):
        known = ", ".join(CardFields.__annotations__)
        raise TypeError(f"{name}: a card has no field {unknown[0]!r}. Its fields are {known}.")
    documented = function.func if isinstance(function, functools.partial) else function
    docstring = inspect.cleandoc(documented.__doc__ or "")
    if not docstring and "description" not in fields:
        raise ValueError(
            f"{name}() has no docstring, so requests have nothing to be matched against. "
            "Write one, or pass description=."
        )
    values: dict[str, Any] = {"name": name, "description": docstring, **fields}
    try:
        return Card(**values)
    except ValueError as problem:
        raise ValueError(f"{name}: {problem}") from None
