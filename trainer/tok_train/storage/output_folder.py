"""Writes a tokenizer's folder, for every command: with a lock, and no partial result.

Files are written to a hidden workspace beside the folder, and then renamed into place. The next
run that takes the lock removes whatever a killed one left there.
"""

import ctypes
import os
import shutil
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from tok_train.runtime.atomic import sync
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.reporting import Reporter
from tok_train.storage.file_groups import loaded_files
from tok_train.storage.reading import files_matching, read_folder
from tok_train.tokenizer.file_names import MANIFEST, MODEL_CARD, MORE_TEMPLATES, OTHER_TOKENIZERS
from tok_train.tokenizer.folder import TokenizerFolder

# Linux's FICLONE: the two files share their blocks only until one is written.
_CLONE = 0x40049409


def save_folder(
    folder: TokenizerFolder,
    path: Path,
    force: bool,
    reporter: Reporter,
    carried: Mapping[str, Path] | None = None,
) -> None:
    """Write `folder` to `path`, with copies of the files `carried`, such as a model's weights."""
    copies = carried or {}

    def copy_files(staging: Path) -> None:
        for name, source in copies.items():
            _copy(source, staging / name)

    with claim_folder(path, force, reporter=reporter, inputs=[folder.directory]) as target:
        target.require_replaceable([*folder.files, *copies], folder.matching([MODEL_CARD]))
        target.save(folder, copy_files)


@contextmanager
def claim_folder(
    path: Path,
    force: bool,
    room: int = 0,
    reporter: Reporter | None = None,
    inputs: Iterable[Path | None] = (),
) -> Iterator["OutputFolder"]:
    """Lock a folder that is to be replaced, and find out before the work whether it can be.

    Args:
        path: The folder to write.
        force: Whether a folder that is not empty may be replaced.
        room: How many bytes of disk must be free.
        reporter: Is told of old files that are removed or renamed.
        inputs: The folders that the command reads, which must not be replaced.
    """
    target = path.resolve()
    if target in map(Path.resolve, filter(None, inputs)):
        raise RecipeError(f"{path} is the input, which is never changed. Use another -o.")
    # Path.is_mount raises on Windows before Python 3.12.
    if Path.cwd().is_relative_to(target) or os.path.ismount(target):
        raise RecipeError(
            f"{path} is the working folder, holds it or is a mount point, so it cannot be replaced "
            f"in one step. Write to a folder inside it, such as {path / 'tokenizer'}."
        )
    with workspace(target) as scratch:
        yield OutputFolder(target, scratch, force, room, reporter or Reporter())


@contextmanager
def claim_for_adding(path: Path, reporter: Reporter) -> Iterator["OutputFolder"]:
    """Lock a folder that is to gain files. Several runs may add to it, so this waits its turn."""
    target = path.resolve()
    # No run can replace such a folder, so all that write to it find the lock in the same place.
    inside = os.path.ismount(target) or (target.is_dir() and not os.access(target.parent, os.W_OK))
    with workspace(target, inside, waiting=reporter) as scratch:
        yield OutputFolder(target, scratch, True, 0, reporter)


@contextmanager
def workspace(
    target: Path, inside: bool = False, waiting: Reporter | None = None
) -> Iterator[Path]:
    """A locked, hidden folder beside `target`, or `inside` it. It is removed if it ends up empty.

    If another run holds the lock, this raises; or with `waiting`, tells that reporter and waits.
    """
    folder = (target if inside else target.parent) / f".{target.name}.tok-train"
    lock = FileLock(folder / "lock", timeout=0)
    while not lock.is_locked:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # The run that held the lock may have just removed the folder again.
            with suppress(FileNotFoundError):
                lock.acquire()
        except Timeout:
            if not waiting:
                raise TokTrainError(
                    f"another run is writing {target}. Wait, or use another -o."
                ) from None
            waiting.note(f"waiting for another run that is writing {target}.")
            time.sleep(0.05)
        except OSError as error:
            raise _cannot_write(target, error) from None
    try:
        yield folder
    finally:
        with suppress(OSError):
            (folder / "lock").unlink()
        lock.release()
        with suppress(OSError):
            folder.rmdir()


class OutputFolder:
    """A folder whose lock is held. A run may keep other things, such as counts, in `workspace`."""

    def __init__(
        self, path: Path, workspace: Path, force: bool, room: int, reporter: Reporter
    ) -> None:
        """Repairs what a killed run left, and proves that `room` bytes can be written."""
        self.path = path
        self.workspace = workspace
        self._force = force
        self._reporter = reporter
        self._harmless: dict[str, bytes] = {}
        self._staging = workspace / "staging"
        self._previous = workspace / "previous"
        if self._previous.exists() and not self.path.exists():
            self._previous.rename(self.path)
        self._tidy()
        self._check_target()
        with self._staged({"probe": bytes(4096)}):
            if shutil.disk_usage(self._staging).free < room:
                raise OSError(0, f"less than {room:,} bytes are free")

    def require_replaceable(
        self, names: Collection[str], harmless: Mapping[str, bytes] | None = None
    ) -> None:
        """Refuse now, before the work, if writing the files `names` would leave a stale file.

        `harmless` gives, for some files, a content that would agree with the new tokenizer.
        """
        self._harmless = dict(harmless or {})
        found = self._files_in_the_way(set(names) - {MANIFEST}, self._harmless)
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

    def save(
        self,
        folder: TokenizerFolder,
        write_more: Callable[[Path], None] | None = None,
        stale: Collection[str] = (),
    ) -> None:
        """Write `folder`, let `write_more` add large files to it, then put it in place.

        An old tokenizer file that is not written again is kept as NAME.old, where no loader
        reads it. `stale` has patterns for further such files, for example a model's weights.
        """
        with self._staged(folder.files):
            if write_more:
                write_more(self._staging)
            self._check_target()
            if self.path.exists():
                self._carry_over_foreign_files([*OTHER_TOKENIZERS, *stale])
                shutil.copymode(self.path, self._staging)
                self._swap()
            else:
                self._staging.rename(self.path)

    def add(self, files: Mapping[str, bytes]) -> None:
        """Put `files` beside those that the folder has, in their order."""
        with self._staged(files):
            self.path.mkdir(exist_ok=True)
            for name in files:
                (self._staging / name).replace(self.path / name)

    @contextmanager
    def _staged(self, files: Mapping[str, bytes]) -> Iterator[None]:
        """Write `files` to the staging folder, which is removed afterwards."""
        try:
            self._staging.mkdir()
            for name, content in files.items():
                _write(self._staging / name, content)
            yield
        except OSError as error:
            raise _cannot_write(self.path, error) from None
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
            raise _cannot_write(self.path, OSError(0, "Permission denied"))

    def _files_in_the_way(
        self, written: Collection[str], harmless: Mapping[str, bytes]
    ) -> list[str]:
        """The user's files that would contradict the files `written`, or be overwritten by them.

        A tokenizer file that is not written again describes the old tokenizer, and loaders prefer
        some such files to ours. A file whose content is given in `harmless` is not in the way.
        """
        loaded = (*loaded_files(), *files_matching(self.path, [MORE_TEMPLATES]))
        names = [name for name in loaded if name not in written]
        names += [name for name in (MODEL_CARD, MANIFEST) if name in written]
        ours = unchanged_outputs(self.path)
        return [
            name
            for name in names
            if name not in ours and (self.path / name).is_file()
            # On Windows, transformers saves a template with CRLF.
            if name not in harmless
            or harmless[name] != (self.path / name).read_bytes().replace(b"\r\n", b"\n")
        ]

    def _carry_over_foreign_files(self, stale: Collection[str]) -> None:
        """Link the user's files into the new folder. One that is in the way gets another name."""
        staging = self._staging
        written = {path.relative_to(staging).as_posix() for path in staging.rglob("*")}
        same = {n: (staging / n).read_bytes() for n in (MODEL_CARD, MANIFEST) if n in written}
        in_the_way = self._files_in_the_way(written, self._harmless | same)
        ours = unchanged_outputs(self.path)
        for entry in self.path.iterdir():
            copy = staging / entry.name
            is_folder = entry.is_dir() and not entry.is_symlink()
            if is_folder:
                shutil.copytree(
                    entry, copy, symlinks=True, copy_function=_link_or_copy, dirs_exist_ok=True
                )
            elif entry.name not in ours:
                _link_or_copy(entry, copy)
                is_outdated = any(fnmatchcase(entry.name, pattern) for pattern in stale)
                if is_outdated and entry.name not in (*written, *in_the_way):
                    in_the_way.append(entry.name)
        for name in in_the_way:
            names = (f"{name}.old{number or ''}" for number in count())
            aside = next(free for free in names if not os.path.lexists(staging / free))
            _link_or_copy(self.path / name, staging / aside)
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


def refuse_to_overwrite(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    if existing := {path.resolve() for path in outputs if path.exists()}:
        inodes = {path.stat().st_ino for path in existing}  # Resolving each of a corpus is slow.
        for path in filter(None, inputs):
            with suppress(OSError, ValueError):  # A URL is no file here.
                if path.stat().st_ino in inodes and path.resolve() in existing:
                    why = "is an input, which is never changed"
                    raise RecipeError(f"{path} {why}. Use another -o.")


def left_out(folder: Path, written: Iterable[str]) -> list[str]:
    """The files and folders of the input `folder` that are not among those `written`."""
    names = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
    return sorted(names - {name.partition("/")[0] for name in written})


def _cannot_write(target: Path, error: OSError) -> TokTrainError:
    reason = error.strerror or error
    return TokTrainError(f"{target}: cannot be written: {reason}. Fix that, or use another -o.")


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    sync(path)


def _copy(source: Path, copy: Path) -> None:
    """Never a hard link: saving a model over the copy would then destroy the original."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    try:
        import fcntl  # Windows lacks it.

        with source.open("rb") as old, copy.open("wb") as new:
            fcntl.ioctl(new, _CLONE, old.fileno())
        shutil.copystat(source, copy)
    except (ImportError, OSError):
        shutil.copy2(source, copy)


def unchanged_outputs(path: Path) -> set[str]:
    """The files that tok-train wrote to the folder `path`, and that nobody has edited since."""
    try:
        return read_folder(path).unchanged
    except TokTrainError:
        return set()


def _link_or_copy(source: str | Path, copy: str | Path) -> None:
    """Hard-link or copy a file, unless the new folder has one of that name already."""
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
