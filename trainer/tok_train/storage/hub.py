"""Fetches a model's files from the Hugging Face Hub into its cache, all from one commit.

In an outage, `snapshot_download` may return whatever the cache holds. So each download is checked
against the model's listing, and leaves a receipt, which lets it open while the Hub is unreachable.
"""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import constants
from huggingface_hub.file_download import repo_folder_name
from huggingface_hub.utils import filter_repo_objects, tqdm  # type: ignore[attr-defined]

from tok_train.runtime.errors import OutageError, TokTrainError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.retries import explain, is_outage, retried, time_out_hub_requests
from tok_train.tokenizer.file_names import CONFIG, MANIFEST, MORE_TEMPLATES, SPECIALS_MAP, TEMPLATE

# Without these, a tokenizer would open, but silently lack its roles or its chat template.
_SETTINGS = (CONFIG, SPECIALS_MAP, TEMPLATE)


def _redact_log(record: logging.LogRecord) -> bool:
    record.msg, record.args = redacted(record.getMessage()), None
    return True


# When it retries, the library logs the signed address that the Hub redirected it to.
for _module in ("file_download", "utils._http"):
    logging.getLogger(f"huggingface_hub.{_module}").addFilter(_redact_log)


class _Bar(tqdm):
    """The library's progress bar, but only on a terminal."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": None, "leave": False})  # type: ignore[no-untyped-call]


class HubDownload:
    """The files of one model that match `patterns`, and those that its manifest.json lists."""

    def __init__(self, model_id: str, patterns: list[str]) -> None:
        self.model_id, self.patterns = model_id, sorted(set(patterns))
        self.cache = Path(
            constants.HF_HUB_CACHE, repo_folder_name(repo_id=model_id, repo_type="model")
        )
        request = sha256(json.dumps(self.patterns).encode()).hexdigest()[:16]
        self.receipt = self.cache / f"tok-train-{request}.json"

    def folder(self, main_files: Sequence[str]) -> Path | None:
        """The folder of the newest commit, or None if the model has none of `main_files`."""
        missing = f"{self.model_id} is not a file or folder here, and"
        failure = f"{missing} Hugging Face cannot serve it"
        cached = self._own_download() or self._foreign_download(main_files)
        if constants.HF_HUB_OFFLINE:
            if cached:
                return cached
            raise OutageError(
                f"{missing} the Hugging Face cache is not known to hold all its files. Unset "
                f"HF_HUB_OFFLINE to fetch them, or give a whole folder in {self.cache}/snapshots."
            )
        time_out_hub_requests()
        try:
            try:
                # With a whole download at hand, an outage is not worth waiting for.
                commit, listing = self._newest() if cached else retried(self._newest, failure)
            except Exception as error:
                if cached and is_outage(error):
                    return cached
                raise
            if not set(main_files) & set(listing):
                return None
            return retried(lambda: self._fetch(commit, listing), failure)
        except TokTrainError:
            raise
        except Exception as error:  # The library's errors have no common base class.
            raise TokTrainError(
                f"{failure}: {explain(error)}.\nCheck the name, log in with `hf auth login` "
                "if the model is private or gated, or download it and give the folder."
            ) from None

    def _newest(self) -> tuple[str, list[str]]:
        """The newest commit, and the names of its files."""
        model = hub.model_info(self.model_id, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        if not (model.sha and model.sha.isalnum()):
            raise ValueError("the reply names no commit, so it is not the Hub's")
        return model.sha, [file.rfilename for file in model.siblings or ()]

    def _fetch(self, commit: str, listing: list[str]) -> Path:
        folder = self.cache / "snapshots" / commit
        names = list(filter_repo_objects(listing, allow_patterns=self.patterns))
        self._download(names, folder)
        with suppress(OSError, ValueError, KeyError, TypeError):  # Not our kind of manifest.
            listed = json.loads((folder / MANIFEST).read_bytes())["files"]
            names += [name for name in listing if name in listed]
        self._download(names, folder)
        with suppress(OSError):  # A shared cache may be read-only, and still hold every file.
            self.receipt.write_text(json.dumps({"commit": commit, "files": names}))
        return folder

    def _download(self, names: list[str], folder: Path) -> None:
        if _holds(folder, names):
            return
        try:
            hub.snapshot_download(
                self.model_id, revision=folder.name, allow_patterns=names, tqdm_class=_Bar
            )
        except OSError as error:
            # A file of the wrong size has no error class.
            if not str(error).startswith("Consistency check failed"):
                raise
        if not _holds(folder, names):
            raise ConnectionError("the download is incomplete") from None

    def _own_download(self) -> Path | None:
        with suppress(OSError, ValueError, KeyError, TypeError):
            receipt = json.loads(self.receipt.read_bytes())
            folder: Path = self.cache / "snapshots" / receipt["commit"]
            return folder if _holds(folder, receipt["files"]) else None
        return None

    def _foreign_download(self, main_files: Sequence[str]) -> Path | None:
        """Another program's download, if each file that matters is in it or known not to exist."""
        needed = [main_files[0], *_SETTINGS]
        with suppress(Exception):  # Each call raises if the cache cannot vouch for the files.
            found = hub.snapshot_download(
                self.model_id, allow_patterns=[*needed, MORE_TEMPLATES], local_files_only=True
            )
            if not all(hub.try_to_load_from_cache(self.model_id, name) for name in needed):
                hub.get_cached_repo_tree(self.model_id)  # `snapshot_download` keeps the listing.
            if any(Path(found, name).is_file() for name in main_files):
                return Path(found)
        return None


def _holds(folder: Path, names: list[str]) -> bool:
    return all((folder / name).is_file() for name in names)
