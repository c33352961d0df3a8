"""Fetches a model's files from the Hugging Face Hub into its cache, all from one commit.

The cache cannot tell a file that the model lacks from one that an outage kept out. So each
complete download leaves a receipt there, which lets it be used while the Hub is unreachable.
"""

import json
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

import huggingface_hub as hub
from huggingface_hub import constants
from huggingface_hub.file_download import repo_folder_name

from tok_train.runtime.errors import OutageError, TokTrainError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.retries import explain, is_outage, retried, status_of
from tok_train.storage.file_names import CONFIG, MANIFEST, SPECIALS_MAP, TEMPLATE

T = TypeVar("T")

# Without these, a tokenizer would open, but silently lack its roles or its chat template.
_SETTINGS_FILES = (CONFIG, SPECIALS_MAP, TEMPLATE)


def _redact_log(record: logging.LogRecord) -> bool:
    record.msg, record.args = redacted(record.getMessage()), None
    return True


# When it retries, the library logs the signed address that the Hub redirected it to.
for _module in ("file_download", "utils._http"):
    logging.getLogger(f"huggingface_hub.{_module}").addFilter(_redact_log)


class HubDownload:
    """The files of one model that match `patterns`."""

    def __init__(self, model_id: str, patterns: list[str]) -> None:
        self.model_id = model_id
        self.patterns = list(dict.fromkeys(patterns))
        self.failure = f"{model_id} is not a file or folder here, and Hugging Face cannot serve it"
        repository = repo_folder_name(repo_id=model_id, repo_type="model")
        self.cache = Path(constants.HF_HUB_CACHE, repository)
        request = sha256(json.dumps(sorted(self.patterns)).encode()).hexdigest()[:16]
        self.receipt = self.cache / f"tok-train-{request}.json"

    def folder(self, main_files: Sequence[str]) -> Path | None:
        """The folder of the newest commit, or None if the model has none of `main_files`."""
        try:
            return self._offline() if constants.HF_HUB_OFFLINE else self._online(main_files)
        except TokTrainError:
            raise
        except Exception as error:  # The library's errors have no common base class.
            raise TokTrainError(
                f"{self.failure}: {explain(error)}.\nCheck the name, log in with `hf auth login` "
                "if the model is private or gated, or download it and give the folder."
            ) from None

    def _online(self, main_files: Sequence[str]) -> Path | None:
        complete = self._complete_folder()
        cached = complete or self._foreign_folder(_SETTINGS_FILES)

        def newest_commit() -> str | None:
            return next(filter(None, map(self._commit_of, main_files)), None)

        try:
            # With a usable cache, do not retry during an outage.
            commit = newest_commit() if cached else retried(newest_commit, self.failure)
        except OutageError as error:
            if not self._foreign_folder([CONFIG]):
                raise
            raise OutageError(
                f"{error} To use the cached files, which may not be all, set HF_HUB_OFFLINE=1."
            ) from None
        except Exception as error:
            if is_outage(error):
                return cached
            raise
        if not commit:
            return None
        folder = self.cache / "snapshots" / commit
        if folder != complete:
            self._write_receipt(commit, None)
            listing = retried(partial(self._listing, commit), self.failure)
            names = self._fetch(self.patterns, commit, listing)
            names += self._fetch(_listed_in_manifest(folder), commit, listing)
            self._write_receipt(commit, names)
        return folder

    def _offline(self) -> Path:
        if folder := self._complete_folder() or self._foreign_folder([CONFIG]):
            return folder
        raise OutageError(
            f"{self.model_id} is not a file or folder here, and the Hugging Face cache does not "
            "hold all its files. Unset HF_HUB_OFFLINE to fetch them."
        )

    def _foreign_folder(self, names: Sequence[str]) -> Path | None:
        """A download by another program, if each of `names` is in it or is known not to exist."""
        known = (hub.try_to_load_from_cache(self.model_id, name) for name in names)
        if self.receipt.exists() or None in known:
            return None
        return self.cache / "snapshots" / (self.cache / "refs" / "main").read_text()

    def _commit_of(self, name: str, revision: str | None = None) -> str | None:
        """The commit that serves a file, or None if the model does not have it."""
        url = hub.hf_hub_url(self.model_id, name, revision=revision)
        found = _unless_absent(partial(hub.get_hf_file_metadata, url))
        if found and not (found.commit_hash or "").isalnum():
            raise ValueError("the reply names no commit, so it is not the Hub's")
        return found.commit_hash if found else None

    def _listing(self, commit: str) -> list[str] | None:
        """All the model's files. None from a mirror that lists no files."""
        ask = partial(hub.model_info, self.model_id, revision=commit)
        found = _unless_absent(partial(ask, timeout=constants.HF_HUB_ETAG_TIMEOUT), (403, 404))
        return [file.rfilename for file in found.siblings] if found and found.siblings else None

    def _fetch(self, patterns: list[str], commit: str, listing: list[str] | None) -> list[str]:
        """Download the files that match, and return their names."""
        candidates = listing or [pattern for pattern in patterns if "*" not in pattern]
        fetched = []
        for name in candidates:
            if not any(fnmatchcase(name, pattern) for pattern in patterns):
                continue
            if not (self.cache / "snapshots" / commit / name).is_file():
                exists = retried(partial(self._commit_of, name, commit), self.failure)
                if not exists and not listing:
                    continue
                retried(partial(self._download, name, commit), self.failure)
            fetched.append(name)
        return fetched

    def _download(self, name: str, commit: str) -> None:
        try:
            hub.hf_hub_download(self.model_id, name, revision=commit)
        except OSError as error:
            # The library checks the size, but has no error class for a mismatch.
            if not str(error).startswith("Consistency check failed"):
                raise
            raise ConnectionError(f"the download of {name} is incomplete") from None

    def _write_receipt(self, commit: str, names: list[str] | None) -> None:
        """`names` is None when a download starts. Such a receipt never replaces an earlier one."""
        if names is None and self.receipt.exists():
            return
        # A shared cache may be read-only, and still hold every file.
        with suppress(OSError):
            self.cache.mkdir(parents=True, exist_ok=True)
            self.receipt.write_text(json.dumps({"commit": commit, "files": names}))

    def _complete_folder(self) -> Path | None:
        try:
            receipt = json.loads(self.receipt.read_bytes())
            folder: Path = self.cache / "snapshots" / receipt["commit"]
            return folder if all((folder / name).is_file() for name in receipt["files"]) else None
        except (OSError, ValueError, KeyError, TypeError):
            return None


def _unless_absent(request: Callable[[], T], statuses: Sequence[int] = (404,)) -> T | None:
    try:
        return request()
    except Exception as error:
        if status_of(error) in statuses:
            return None
        raise


def _listed_in_manifest(folder: Path) -> list[str]:
    """The files that our manifest.json lists. Another program's file of that name gives none."""
    try:
        names = json.loads((folder / MANIFEST).read_bytes())["files"].keys()
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return []
    return [name for name in names if not name.startswith("/") and ".." not in name]
