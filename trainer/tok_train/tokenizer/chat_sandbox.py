"""A Jinja environment like the one that transformers renders chats in, with a limit on its work."""

import json
from collections.abc import Callable, Sized
from functools import lru_cache, wraps
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.sandbox import ImmutableSandboxedEnvironment

# For a few short chats: each call and pass of a loop counts 10, and each character made counts 1.
MOST_WORK = 5_000_000


class _Generation(Extension):
    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Any) -> Any:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**", "+", "%"])

    def __init__(self) -> None:
        extensions = [_Generation, loopcontrols]
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
        self.work = 0
        self.globals |= {"raise_exception": _raise_exception, "strftime_now": lambda _: "today"}
        self.filters["tojson"] = lambda value, **options: json.dumps(value, **options)
        self.filters["_counted"] = lambda value: value
        self.filters = {name: self._counting(one) for name, one in self.filters.items()}

    def bounded(self, source: str) -> Template:
        """The compiled template, in which loops and `~` count as work too."""
        tree = self.parse(source)
        for loop in list(tree.find_all(nodes.For)):
            loop.iter = nodes.Filter(loop.iter, "_counted", [], [], None, None)
        for joint in list(tree.find_all(nodes.Concat)):
            joint.nodes = [nodes.Filter(one, "_counted", [], [], None, None) for one in joint.nodes]
        tree.set_lineno(1).set_environment(self)
        return self.from_string(tree)

    def call(self, context: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return self._counting(super().call)(context, function, *arguments, **keywords)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if operator == "**":
            self._spend(abs(right) * len(str(left)))
        elif operator == "*" and isinstance(left, Sized) != isinstance(right, Sized):
            self._spend(
                len(left) * abs(right) if isinstance(left, Sized) else len(right) * abs(left)
            )
        return self._counting(super().call_binop)(context, operator, left, right)

    def _counting(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def counted(*arguments: Any, **keywords: Any) -> Any:
            # A huge number may be a width to pad to, which would be too late to count afterwards.
            if any(type(one) is int and one > 20 * MOST_WORK for one in arguments[1:]):
                self._spend(MOST_WORK)
            result = function(*arguments, **keywords)
            size = len(result) if isinstance(result, Sized) else 0
            self._spend(10 + (size if isinstance(result, str) else 10 * size))
            return result

        return counted

    def _spend(self, work: int) -> None:
        self.work += work
        if self.work > MOST_WORK:
            raise SecurityError(f"it passes the limit of {MOST_WORK:,} steps and characters")


@lru_cache(maxsize=16)  # Compiling takes 20 ms, and the checks of one template render it often.
def renderer(source: str) -> Callable[..., str]:
    """A function that renders the template. Each call counts the work from zero again."""
    sandbox = Sandbox()
    template = sandbox.bounded(source)

    def render(**variables: Any) -> str:
        sandbox.work = 0
        return template.render(variables)

    return render
