"""An output folder that appears whole or not at all.

Files are written to a hidden workspace beside the folder, and one rename puts them in place.
"""

import ctypes
import os
import shutil
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.reporting import Reporter
from tok_train.storage.folder import MODEL_CARD
from tok_train.storage.locating import OTHER_FILES
from tok_train.storage.manifest import MANIFEST
from tok_train.storage.old_files import files_in_the_way, unchanged_outputs


@contextmanager
def workspace(target: Path) -> Iterator[Path]:
    """A locked, hidden folder beside `target`. It is removed if it ends up empty."""
    folder = target.with_name(f".{target.name}.tok-train")
    lock = FileLock(folder / "lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise TokTrainError(f"another run is writing {target}. Wait, or use another -o.") from None
    except OSError as error:
        raise TokTrainError(_cannot_write(target, error)) from None
    try:
        yield folder
    finally:
        with suppress(OSError):
            (folder / "lock").unlink()
        lock.release()
        with suppress(OSError):
            folder.rmdir()


class OutputFolder:
    """Made by `claim_folder`. `workspace` may hold other things that a run keeps on disk."""

    def __init__(self, path: Path, workspace: Path, force: bool, reporter: Reporter) -> None:
        self.path = path
        self.workspace = workspace
        self._force = force
        self._reporter = reporter
        self._harmless: dict[str, bytes] = {}
        self._staging = workspace / "staging"
        self._previous = workspace / "previous"

    def prepare(self, room: int) -> None:
        """Repair what a killed run left, and prove that `room` bytes can be written."""
        if self._previous.exists() and not self.path.exists():
            self._previous.rename(self.path)
        self._tidy()
        self._check_target()
        with self._writing():
            self._staging.mkdir()
            _write(self._staging / "probe", bytes(4096))
            if shutil.disk_usage(self._staging).free < room:
                raise OSError(0, f"less than {room:,} bytes are free")

    def require_replaceable(
        self, names: Collection[str], harmless: Mapping[str, bytes] | None = None
    ) -> None:
        """Refuse now, before the work, if writing the files `names` would leave a stale file.

        `harmless` gives, for some files, a content that would agree with the new tokenizer.
        """
        self._harmless = dict(harmless or {})
        found = files_in_the_way(self.path, set(names) - {MANIFEST}, self._harmless)
        if MODEL_CARD in found:
            raise RecipeError(
                f"{self.path / MODEL_CARD} was written or edited by hand, and would be replaced. "
                "Move it away, or use another -o. Training writes one only with output.model_card."
            )
        if found:
            raise RecipeError(
                f"{self.path} holds {', '.join(found)}, which this command does not write. "
                "Loaders would use that in place of the new tokenizer. "
                "Move it away or delete it, or use another -o."
            )

    def publish(
        self,
        files: Mapping[str, bytes],
        check: Callable[[Path], None] | None = None,
        is_stale: Callable[[str], bool] = lambda name: False,
    ) -> None:
        """Write `files`, let `check` read them from disk, then put the folder in place.

        An old tokenizer file that is not written again is kept as NAME.old, where no loader
        reads it. `is_stale` names further such files, for example the shards of a model.
        """
        with self._writing():
            self._staging.mkdir()
            for name, content in files.items():
                _write(self._staging / name, content)
            if check:
                check(self._staging)
            self._check_target()
            if self.path.exists():
                self._carry_over_foreign_files(is_stale)
                shutil.copymode(self.path, self._staging)
                self._swap()
            else:
                self._staging.rename(self.path)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TokTrainError(_cannot_write(self.path, error)) from None
        finally:
            self._tidy()

    def _check_target(self) -> None:
        if not self.path.exists():
            return
        if not self.path.is_dir():
            raise RecipeError(f"{self.path} is a file. Give -o a folder.")
        if not self._force and any(self.path.iterdir()):
            raise RecipeError(f"{self.path} exists already. Add --force, or use another -o.")
        if not os.access(self.path, os.W_OK):
            raise TokTrainError(_cannot_write(self.path, OSError(0, "Permission denied")))

    def _carry_over_foreign_files(self, is_stale: Callable[[str], bool]) -> None:
        """Link the user's files into the new folder. One that is in the way gets another name."""
        staging = self._staging
        written = {path.relative_to(staging).as_posix() for path in staging.rglob("*")}
        same = {n: (staging / n).read_bytes() for n in (MODEL_CARD, MANIFEST) if n in written}
        in_the_way = files_in_the_way(self.path, written, self._harmless | same)
        ours = unchanged_outputs(self.path)
        for entry in self.path.iterdir():
            copy = staging / entry.name
            is_folder = entry.is_dir() and not entry.is_symlink()
            if is_folder:
                shutil.copytree(entry, copy, symlinks=True, copy_function=_link, dirs_exist_ok=True)
            elif entry.name not in ours:
                _link(entry, copy)
                is_outdated = entry.name in OTHER_FILES or is_stale(entry.name)
                if is_outdated and entry.name not in (*written, *in_the_way):
                    in_the_way.append(entry.name)
        for name in in_the_way:
            names = (f"{name}.old{number or ''}" for number in count())
            aside = next(free for free in names if not os.path.lexists(staging / free))
            _link(self.path / name, staging / aside)
            if name not in written:
                (staging / name).unlink()
            self._reporter.warn(
                f"{self.path / name} does not belong to the new tokenizer, and is kept as {aside}."
            )
        if dropped := sorted(ours - written):
            self._reporter.note(f"removed {', '.join(dropped)}, which described the old tokenizer.")

    def _swap(self) -> None:
        if _exchange(self._staging, self.path):
            return
        self.path.rename(self._previous)
        try:
            self._staging.rename(self.path)
        except BaseException:
            self._previous.rename(self.path)
            raise

    def _tidy(self) -> None:
        shutil.rmtree(self._staging, ignore_errors=True)
        if self.path.exists():
            shutil.rmtree(self._previous, ignore_errors=True)


@contextmanager
def claim_folder(
    path: Path, force: bool, room: int = 0, reporter: Reporter | None = None
) -> Iterator[OutputFolder]:
    """Lock an output folder, and find out now, before the work, whether it can be written.

    Args:
        path: The folder to write.
        force: Whether a folder that is not empty may be replaced.
        room: How many bytes of disk must be free.
        reporter: Is told of old files that are removed or renamed.
    """
    resolved = path.expanduser().resolve()
    # Path.is_mount raises on Windows before Python 3.12.
    if Path.cwd().is_relative_to(resolved) or os.path.ismount(resolved):
        raise RecipeError(
            f"{path} is the working folder, holds it or is a mount point, so it cannot be replaced "
            f"in one step. Write to a folder inside it, such as {path / 'tokenizer'}."
        )
    with workspace(resolved) as scratch:
        folder = OutputFolder(resolved, scratch, force, reporter or Reporter())
        folder.prepare(room)
        yield folder


def _cannot_write(target: Path, error: OSError) -> str:
    return f"{target} cannot be written: {error.strerror or error}. Fix that, or use another -o."


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _link(source: str | Path, copy: str | Path) -> None:
    """A file that was just written takes precedence."""
    if os.path.lexists(copy):
        return
    try:
        os.link(source, copy, follow_symlinks=False)
    except (OSError, NotImplementedError):
        shutil.copy2(source, copy, follow_symlinks=False)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can."""
    if sys.platform != "linux":
        return False
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    here, exchange = -100, 2  # AT_FDCWD, RENAME_EXCHANGE
    return rename is not None and not rename(here, bytes(first), here, bytes(second), exchange)
