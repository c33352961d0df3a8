"""Turns the failures of remote file systems into our errors."""

from collections.abc import Iterator
from contextlib import contextmanager

from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.retries import explain, status_of


def changed(name: str) -> TokTrainError:
    return TokTrainError(
        f"{name} changed while it was being read. Run again when nothing writes to it."
    )


@contextmanager
def read_errors(name: str) -> Iterator[None]:
    """Raise TokTrainError for any failure, so that no reader takes it for damage to skip."""
    try:
        yield
    except (TokTrainError, MemoryError):
        raise
    except Exception as error:  # Each file system has errors of its own.
        raise TokTrainError(f"{name}: cannot be read: {explain(error)}.") from None


@contextmanager
def lookup_errors(url: str) -> Iterator[None]:
    """Raise RecipeError if the address or the credentials are wrong, and TokTrainError if not."""
    try:
        yield
    except TokTrainError:
        raise
    except Exception as error:  # Each file system has errors of its own.
        status = status_of(error)
        if status in (404, 410) or (isinstance(error, FileNotFoundError) and not status):
            raise RecipeError(f"{url}: no such file or folder. Check the address.") from None
        is_users_to_fix = status or isinstance(error, ValueError | ImportError | PermissionError)
        kind = RecipeError if is_users_to_fix else TokTrainError
        advice = " Check the address and the credentials." if status in (401, 403) else ""
        raise kind(f"{url}: cannot be opened: {explain(error)}.{advice}") from None
