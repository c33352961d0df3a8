"""The errors that users see. Each message names the place, the cause and the fix."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from tok_train.runtime.redaction import redacted


class TokTrainError(Exception):
    """The work or a check failed."""

    exit_status = 1
    # What the command found before it failed, if that is worth printing.
    result: Any = None

    def __init__(self, *arguments: object) -> None:
        super().__init__(*map(redacted, arguments))


class OutageError(TokTrainError):
    """The network or a server failed, so the same command may work later."""


class RecipeError(TokTrainError):
    """The recipe or the command is wrong."""

    exit_status = 2


class Inexact(TokTrainError):
    """Why another format or loader would give other ids. The caller adds its name."""


Key = tuple[str | int, ...]


class KeyProblem(RecipeError):
    """A fault at one key of a recipe, raised by code that does not know its file and line."""

    def __init__(self, key: Key, message: str) -> None:
        super().__init__(key, message)
        self.key = key
        self.message = redacted(message)

    def __str__(self) -> str:
        return f"{dotted(self.key)}: {self.message}" if self.key else self.message


@contextmanager
def at_key(*key: str | int, catches: type[TokTrainError] = TokTrainError) -> Iterator[None]:
    """Blame an error in the block on this key of the recipe, unless it is an outage."""
    try:
        yield
    except OutageError:
        raise
    except catches as error:
        raise KeyProblem(key, str(error)) from None


def dotted(key: Key) -> str:
    return ".".join(str(part) for part in key)


def damaged(place: object, fault: str) -> TokTrainError:
    """For a file of a tokenizer or a model."""
    return TokTrainError(f"{place}: {fault}. Restore it from its source.")


@contextmanager
def file_errors(
    place: object, verb: str = "read", advice: str = "", kind: type[TokTrainError] = TokTrainError
) -> Iterator[None]:
    """Turn an OSError in the block into "PLACE: cannot be VERB: REASON. ADVICE"."""
    try:
        yield
    except OSError as error:
        raise kind(f"{place}: cannot be {verb}: {reason(error)}. {advice}".rstrip()) from None


@contextmanager
def library_errors(
    explain: Callable[[str], Exception], only_panics: bool = False
) -> Iterator[None]:
    """Raise `explain(reason)` in place of another library's error. Ours pass through.

    A panic in Rust code, such as `tokenizers` or tiktoken, is a BaseException, which
    `except Exception` misses. This is the one place that catches it.
    """
    try:
        yield
    except BaseException as error:
        is_panic = type(error).__name__ == "PanicException"
        is_error = isinstance(error, Exception) and not isinstance(error, TokTrainError)
        if is_panic or (is_error and not only_panics):
            raise explain(str(error)) from None
        raise


def mark_as_callers(error: BaseException) -> None:
    """The caller's own code, such as an iterator of texts, raised it, so it stays as it is."""
    vars(error)["_is_callers"] = True


def is_callers(error: BaseException) -> bool:
    return "_is_callers" in vars(error)


def reason(error: BaseException) -> str:
    """The first line of another library's error, to put in the middle of a sentence."""
    text = str(getattr(error, "strerror", None) or error)
    return text.strip().partition("\n")[0].rstrip(". ") or type(error).__name__


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise RecipeError(
            f"this needs {module}, which cannot be imported ({error}). "
            f"Install tok-train with its `{extra}` extra: pip install '.[{extra}]' in the checkout."
        ) from error
