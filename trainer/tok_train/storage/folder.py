"""The one model of a tokenizer's folder: tokenizer.json and the files beside it."""

import json
import re
import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

from tokenizers import Tokenizer

from tok_train.formats.parts import Hints, Original
from tok_train.formats.registry import FORMATS, READERS, format_of, read_format
from tok_train.formats.tekken_format import TEKKEN
from tok_train.formats.vocab_merges_format import MERGES
from tok_train.runtime.errors import RecipeError, TokTrainError, library_errors
from tok_train.runtime.json_files import Json, json_bytes, read_json
from tok_train.storage import export_record
from tok_train.storage.locating import MAIN_FILES, locate
from tok_train.storage.locating import TOKENIZER as TOKENIZER
from tok_train.storage.manifest import MANIFEST, Manifest, file_hashes, read_manifest
from tok_train.tokenizer.chat import templates_in
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.roles import ROLES, roles_of

CONFIG = "tokenizer_config.json"
ADDED_TOKENS = "added_tokens.json"
SPECIALS_MAP = "special_tokens_map.json"
# These describe a model's weights, so they are read but never edited.
MODEL_CONFIGS = ("config.json", "generation_config.json")
# JSON files that may hold roles, lists of tokens and chat templates.
SETTINGS = (CONFIG, SPECIALS_MAP, "chat_template.json")
TEMPLATE = "chat_template.jinja"
MODEL_CARD = "README.md"
# The files that some loader reads as a part of the tokenizer.
LOADED_FILES = (
    TOKENIZER,
    ADDED_TOKENS,
    TEMPLATE,
    *SETTINGS,
    *(name for reader in READERS.values() for name in reader.FILES),
)
# Those that edits and exports keep up to date.
KNOWN_FILES = (*(name for name in LOADED_FILES if name != TEKKEN), MANIFEST, "new_tokens.json")

# How published tokenizers name spare slots: <|reserved_special_token_3|>, [unused12], <SPECIAL_20>.
_SPARE_SLOT = re.compile(
    r"[<\[]\|?\w*(reserved|unused|placeholder|special_|control_)\w*\d\|?[>\]]", re.IGNORECASE
)


def template_names(folder: Path) -> list[str]:
    """The chat templates that transformers keeps in files of their own, beside the default one."""
    paths = sorted((folder / "additional_chat_templates").glob("*.jinja"))
    return [f"{path.parent.name}/{path.name}" for path in paths]


class TokenizerFolder:
    """Each file is read when it is first needed, and a damaged one raises TokTrainError then."""

    def __init__(self, name: str, file: Path, is_whole_folder: bool = False) -> None:
        # For messages: as the user gave it.
        self.name = name
        # The tokenizer.json, and the folder that holds it.
        self.file = file
        self.path = file.parent
        # Whether the user named the folder itself, so that all its files belong to the tokenizer.
        self.is_whole_folder = is_whole_folder
        # The file that the user gave, and its format. For any format but tokenizer.json, `path`
        # is a temporary folder that holds the imported tokenizer.
        self.source_file = file
        self.format = TOKENIZER
        # What the import had to assume.
        self.import_warnings: list[str] = []

    @property
    def origin(self) -> Path:
        """The user's folder, where `path` may be a temporary one."""
        return self.source_file.parent

    @classmethod
    def find(
        cls,
        reference: str,
        relative_to: Path = Path(),
        *,
        split: str | None = None,
        special_tokens: Mapping[str, int] | Sequence[str] | None = None,
    ) -> Self:
        """Open a tokenizer in any format that we read.

        Args:
            reference: A folder, a file or a Hugging Face model id.
            relative_to: The folder that a relative path starts from.
            split: A preset or a regex, for a format that holds none.
            special_tokens: Their ids, or their order after the last id, for a format likewise.
        """
        is_folder = (relative_to / Path(reference).expanduser()).is_dir()
        file = locate(reference, relative_to)
        if not (name := format_of(file)):
            if split is not None or special_tokens is not None:
                raise RecipeError(
                    f"{file} holds its split and special tokens. Remove --split and "
                    "--special-tokens; `tok-train reserve` adds tokens."
                )
            return cls(reference, file, is_folder)
        hints = Hints(split, special_tokens)
        if is_folder or file.name in (*MAIN_FILES, MERGES):
            beside = cls(reference, file.with_name(TOKENIZER))
            model_type = beside.json(MODEL_CONFIGS[0]).get("model_type", "")
            config = beside.json(SPECIALS_MAP) | beside.config
            hints = Hints(split, special_tokens, config, beside.json(ADDED_TOKENS), model_type)
        doubts: list[str] = []
        if name in FORMATS and file.name in FORMATS[name].FILES:
            original, doubts = cls(reference, file.with_name(TOKENIZER))._original(name)
            hints = replace(hints, original=original)
        parts, tokenizer = read_format(name, file, hints)
        parts.warnings += doubts
        files = {
            TOKENIZER: tokenizer.loaded.to_str(pretty=True).encode(),
            CONFIG: json_bytes(parts.config(hints)),
        }
        folder = cls.of_files(reference, files)
        folder.source_file, folder.format = file, name
        folder.import_warnings = [f"{file.name}: {warning}" for warning in parts.warnings]
        return folder

    def _original(self, name: str) -> tuple[Original | None, list[str]]:
        """What this folder's files of the format `name` were exported from, and any warnings."""
        original, hashes = export_record.read_record(self.path)
        if export_record.are_listed(self.path, name, hashes):
            return original, []
        if self.has(TOKENIZER) and self.manifest:
            listed = self.manifest.files
            is_unchanged = (
                file_hashes({TOKENIZER: self.file.read_bytes()}).items() <= listed.items()
            )
            if is_unchanged and export_record.are_listed(self.path, name, listed):
                return export_record.original_of(self.resaved(), self.roles), []
        if FORMATS[name].FILES[0] in hashes:
            return None, [f"it has changed since its export, so {export_record.RECORD} is ignored."]
        return None, []

    @classmethod
    def of_files(cls, name: str, files: Mapping[str, bytes]) -> Self:
        """A tokenizer that was in memory, as a temporary folder: other loaders need real files."""
        path = Path(tempfile.mkdtemp(prefix="tok-train-"))
        folder = cls(name, path / TOKENIZER, is_whole_folder=True)
        weakref.finalize(folder, shutil.rmtree, path, ignore_errors=True)
        for file_name, content in files.items():
            (path / file_name).write_bytes(content)
        return folder

    def require_bpe(self) -> Self:
        if (algorithm := self.tokenizer.algorithm) != "BPE":
            raise TokTrainError(f"{self.name} is a {algorithm} tokenizer; this works on BPE only.")
        return self

    @cached_property
    def document(self) -> Json:
        """tokenizer.json as it is written, whether or not it loads."""
        document = read_json(self.file)
        if document.get("version") == "2.0":
            raise TokTrainError(
                f'{self.file} was saved by `tokenizers` 1.0 or later ("version": "2.0"). '
                "tok-train and transformers use `tokenizers` 0.x, which cannot read that layout. "
                "Use the file from before it was saved again."
            )
        return document

    @cached_property
    def tokenizer(self) -> FinishedTokenizer:
        return FinishedTokenizer(self.document, self._load())

    def resaved(self) -> FinishedTokenizer:
        """As `tokenizers` would save it today, with the defaults that older files leave out."""
        loaded = self._load()
        return FinishedTokenizer(json.loads(loaded.to_str()), loaded)

    def _load(self) -> Tokenizer:
        _ = self.document  # Its errors say more than those of `tokenizers`.
        with library_errors(
            lambda reason: TokTrainError(
                f"{self.file}: `tokenizers` cannot load it: {reason}. Restore it from its source."
            )
        ):
            loaded: Tokenizer = Tokenizer.from_file(str(self.file))
        return loaded

    def has(self, name: str) -> bool:
        """The files beside a tokenizer of another file name are not its own."""
        return self.file.name == TOKENIZER and (self.path / name).is_file()

    def json(self, name: str) -> Json:
        return read_json(self.path / name) if self.has(name) else {}

    @cached_property
    def manifest(self) -> Manifest | None:
        return read_manifest(self.path / MANIFEST) if self.has(MANIFEST) else None

    @cached_property
    def reserved(self) -> set[str]:
        """The slots that have no real name yet: by the manifest, or else by their names."""
        tokenizer = self.tokenizer
        if self.manifest:
            free = self.manifest.reserved_free.items()
            return {token for token, id_ in free if tokenizer.ids.get(token) == id_}
        return set(filter(_SPARE_SLOT.fullmatch, tokenizer.ids)) - tokenizer.first_merge.keys()

    @cached_property
    def config(self) -> Json:
        """tokenizer_config.json, with the roles and templates that other files add to it."""
        config = self.json(CONFIG)
        if not isinstance(config.get("added_tokens_decoder", {}), dict):
            raise TokTrainError(
                f"{self.path / CONFIG}: added_tokens_decoder is not a JSON object. "
                "Restore it from its source."
            )
        roles = roles_of(self.json(SPECIALS_MAP)) | roles_of(config)
        templates = templates_in(self.json("chat_template.json")) | templates_in(config)
        for name, text in self.template_files.items():
            templates["default" if name == TEMPLATE else Path(name).stem] = text
        named = {f"{role}_token": token for role, token in roles.items()}
        return config | named | {"chat_template": templates}

    @cached_property
    def roles(self) -> dict[str, str]:
        """Tokens by role. Older models give them only as ids, in the model's config.json."""
        if declared := roles_of(self.config):
            return declared
        by_id = {id_: token for token, id_ in self.tokenizer.specials.items()}
        model = self.json(MODEL_CONFIGS[0])
        ids = {role: model.get(f"{role}_token_id") for role in ROLES}
        return {role: by_id[id_] for role, id_ in ids.items() if type(id_) is int and id_ in by_id}

    @property
    def format_config(self) -> Json:
        """The config that extra formats are written from: `config`, with all of `roles`."""
        return self.config | {f"{role}_token": token for role, token in self.roles.items()}

    @cached_property
    def template_files(self) -> dict[str, str]:
        names = [TEMPLATE, *template_names(self.path)]
        return {name: self._text(name) for name in names if self.has(name)}

    def _text(self, name: str) -> str:
        try:
            return (self.path / name).read_bytes().decode()
        except UnicodeDecodeError:
            raise TokTrainError(f"{self.path / name}: is not UTF-8. Save it as UTF-8.") from None

    @property
    def title(self) -> str:
        if self.manifest and self.manifest.name:
            return self.manifest.name
        place = Path(self.name).expanduser().absolute()
        return place.parent.name if place.name in MAIN_FILES else place.name.removesuffix(".json")

    @property
    def formats(self) -> list[str]:
        return [name for name, extra in FORMATS.items() if any(map(self.has, extra.FILES))]
