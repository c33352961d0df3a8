"""The errors that users see. Each message names the place, the cause and the mend."""

import importlib
from types import ModuleType


class TokTrainError(Exception):
    """The work or a check failed."""

    exit_status = 1


class RecipeError(TokTrainError):
    """The recipe or the command is wrong."""

    exit_status = 2


Key = tuple[str | int, ...]


class KeyProblem(RecipeError):
    """A fault at one key of a recipe, raised by code that does not know its file and line."""

    def __init__(self, key: Key, message: str) -> None:
        super().__init__(key, message)
        self.key = key
        self.message = message

    def __str__(self) -> str:
        return f"{dotted(self.key)}: {self.message}" if self.key else self.message


def dotted(key: Key) -> str:
    return ".".join(str(part) for part in key)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise RecipeError(
            f"this needs {module}, which cannot be imported ({error}). "
            f"Install tok-train with its `{extra}` extra: pip install '.[{extra}]' in the checkout."
        ) from error
