"""What all commands do alike: check their arguments, report, and turn failures into our errors."""

import errno
import inspect
import re
from collections.abc import Callable, Iterator
from functools import wraps
from textwrap import indent
from typing import Any, Concatenate, ParamSpec, TypeVar, get_args, get_type_hints

from pydantic import ConfigDict, ValidationError, validate_call

from tok_train.runtime.errors import RecipeError, TokTrainError, is_callers
from tok_train.runtime.invocation import command_line
from tok_train.runtime.machine import usable_cores
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.results import CommandResult

P = ParamSpec("P")
R = TypeVar("R", bound=CommandResult)


def command(function: Callable[Concatenate[Reporter, P], R]) -> Callable[P, R]:
    """Make a public function of one that takes a reporter first, and `**options` last.

    `options` holds every option of its group, with a default for those that were not given. The
    result gets the reporter's warnings. `help` lists each option as a keyword.
    """
    _, *own, shared = inspect.signature(function).parameters.values()
    (group,) = get_args(shared.annotation)

    @wraps(function)
    def run(*arguments: P.args, **keywords: P.kwargs) -> R:
        reporter = Reporter(bool(keywords.get("quiet")))
        named = {one.name: one.default for one in options}
        named |= public.bind(*arguments, **keywords).arguments
        if "threads" in named and named["threads"] is None:
            named["threads"] = usable_cores()
        checked = _validated(function, reporter=reporter, **named)
        try:
            result: R = function(**checked)  # type: ignore[call-arg]
        except OSError as error:
            if is_callers(error):
                raise
            raise TokTrainError(str(error)) from error
        except RuntimeError as error:
            # Before Python 3.13, `Path.resolve` hides the OSError of a loop of links in this.
            if is_callers(error) or getattr(error.__context__, "errno", None) != errno.ELOOP:
                raise
            raise TokTrainError(str(error.__context__)) from error
        result.warnings = list(dict.fromkeys([*result.warnings, *reporter.warnings]))
        return result

    types = get_type_hints(function) | get_type_hints(group)  # These lack pydantic's markers.
    options = [
        shared.replace(name=name, kind=shared.KEYWORD_ONLY, default=False if kind is bool else None)
        for name, kind in group.__annotations__.items()
    ]
    public = inspect.Signature([one.replace(annotation=types[one.name]) for one in own + options])
    run.__signature__ = public  # type: ignore[attr-defined]
    described = indent("\n".join(dict.fromkeys(_descriptions(group))), "    ")
    run.__doc__ = f"{inspect.getdoc(function)}\n\nShared options:\n{described}"
    return run


def _descriptions(group: type) -> Iterator[str]:
    yield from filter(None, [inspect.cleandoc(group.__doc__ or "")])
    for base in getattr(group, "__orig_bases__", ()):
        yield from _descriptions(base) if hasattr(base, "__orig_bases__") else ()


def _validated(function: Callable[..., Any], **arguments: Any) -> dict[str, Any]:
    """The arguments as the annotations of `function` check and convert them."""
    config = ConfigDict(strict=True, arbitrary_types_allowed=True)
    try:
        return validate_call(config=config)(wraps(function)(lambda **checked: checked))(**arguments)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        faults = (one["msg"] for one in error.errors() if one["loc"][0] == name)
        reasons = dict.fromkeys(re.sub("^(Value error, |Input )", "", one) for one in faults)
        spelled = f"--{name.replace('_', '-')} " if command_line.get() else f"{name}="
        raise RecipeError(f"{spelled}{arguments[name]!r:.80}: {', or '.join(reasons)}.") from None
