"""Reads a tokenizer's folder: tokenizer.json and the files beside it."""

import json
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

from tokenizers import Tokenizer

from tok_train.formats.exactness import class_is_exact
from tok_train.formats.parts import Hints, Original
from tok_train.formats.registry import FORMATS, format_of, read_format, scratch_errors
from tok_train.runtime.errors import RecipeError, TokTrainError, library_errors
from tok_train.runtime.json_files import Json, json_bytes, read_json
from tok_train.storage.file_names import (
    ADDED_TOKENS,
    CLASS_FILES,
    CONFIG,
    EXPORT_RECORD,
    MANIFEST,
    MODEL_CONFIG,
    MORE_TEMPLATES,
    SPECIALS_MAP,
    TEMPLATE,
    TEMPLATE_JSON,
    TOKENIZER,
    loaded_files,
    main_files,
    maintained_files,
)
from tok_train.storage.locating import locate
from tok_train.storage.manifest import Manifest, has_hash, read_export_record, read_manifest
from tok_train.tokenizer.chat import templates_in
from tok_train.tokenizer.config import GENERIC_CLASS, GENERIC_INPUTS, ROLES, role_keys, roles_of
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.pipeline import SEQUENCE_KEYS, flattened
from tok_train.tokenizer.transformers_classes import class_name, class_named

# How published tokenizers name spare slots: <|reserved_special_token_3|>, [unused12], <SPECIAL_20>.
_SPARE_SLOT = re.compile(
    r"[<\[]\|?\w*(reserved|unused|placeholder|special_|control_)\w*\d\|?[>\]]", re.IGNORECASE
)


def files_matching(folder: Path, patterns: Iterable[str]) -> dict[str, bytes]:
    """The content of each file that matches a glob, by its path inside `folder`."""
    found = (file for pattern in patterns for file in sorted(folder.glob(pattern)))
    return {f.relative_to(folder).as_posix(): f.read_bytes() for f in found if f.is_file()}


def _misshapen_parts(document: Json) -> Iterator[tuple[str, str]]:
    """`tokenizers` also takes a list for an object, or a step without a type, and guesses."""

    def is_step(step: object) -> bool:
        if not isinstance(step, dict) or "type" not in step:
            return False
        return all(is_step(one) for key in SEQUENCE_KEYS.values() for one in step.get(key, []))

    for key in SEQUENCE_KEYS:
        if document.get(key) is not None and not is_step(document[key]):
            yield key, 'must be null, or a JSON object with a "type", as must each step in it'
    for key in ("model", "padding", "truncation"):
        if not isinstance(document.get(key), dict | None):
            yield key, "must be a JSON object"
    if not all(isinstance(entry, dict) for entry in document.get("added_tokens") or []):
        yield "added_tokens", "must be a list of JSON objects"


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
        # Where it differs from the format's own loader, if it was opened with `inexact`.
        self.differences: list[str] = []

    @property
    def origin(self) -> Path:
        """The folder that the user gave. It differs from `path` for an imported format."""
        return self.source_file.parent

    @classmethod
    def find(
        cls,
        reference: str,
        relative_to: Path = Path(),
        *,
        split: str | None = None,
        special_tokens: Mapping[str, int] | Sequence[str] | None = None,
        inexact: bool = False,
    ) -> Self:
        """Open a tokenizer in any format that we read.

        Args:
            reference: A folder, a file or a Hugging Face model id.
            relative_to: The folder that a relative path starts from.
            split: A preset or a regex, for a format that holds none.
            special_tokens: For a format that holds none: with their ids, or to follow the last id.
            inexact: Accept the closest tokenizer, with a warning, if there is no exact one.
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
        hints, doubts = Hints(split, special_tokens), list[str]()
        beside = cls(reference, file.with_name(TOKENIZER))
        if is_folder or file.name in loaded_files():
            hints = replace(
                hints,
                config=beside.json(SPECIALS_MAP) | beside.config,
                added_tokens=beside.json(ADDED_TOKENS),
                tokenizer_class=class_named(beside.class_name),
            )
        if name in FORMATS and file.name in FORMATS[name].files:
            original, doubts = beside._original(FORMATS[name].files)
            hints = replace(hints, original=original)
        parts, tokenizer = read_format(name, file, hints, inexact)
        parts.warnings += doubts
        files = {
            TOKENIZER: tokenizer.loaded.to_str(pretty=True).encode(),
            CONFIG: json_bytes(parts.config(hints)),
        }
        folder = cls.of_files(reference, files)
        folder.source_file, folder.format, folder.differences = file, name, parts.differences
        folder.import_warnings = [f"{file.name}: {warning}" for warning in parts.warnings]
        return folder

    def _original(self, exported: Sequence[str]) -> tuple[Original | None, list[str]]:
        """The tokenizer that the files `exported` were made from, if known; and any warnings."""
        original, recorded = read_export_record(self.path)
        if all(has_hash(self.path, name, recorded) for name in exported):
            return original, []
        listed = self.manifest.files if self.has(TOKENIZER) and self.manifest else {}
        if all(has_hash(self.path, name, listed) for name in (TOKENIZER, *exported)):
            return self.as_original(), []
        if exported[0] in recorded:
            return None, [f"it has changed since its export, so {EXPORT_RECORD} is ignored."]
        return None, []

    def as_original(self) -> Original:
        """What an export must remember of this tokenizer, to be imported again."""
        tokenizer = self.resaved()
        model = {k: v for k, v in tokenizer.model.items() if k not in ("vocab", "merges")}
        outline = tokenizer.document | {"model": model}
        return Original(tokenizer.id_limit, roles_of(self.format_config), outline)

    @classmethod
    def of_files(cls, name: str, files: Mapping[str, bytes]) -> Self:
        """A tokenizer that was in memory, as a temporary folder: other loaders need real files."""
        with scratch_errors():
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
        _ = self.document  # Parse it first: our errors are clearer than those of `tokenizers`.
        with library_errors(
            lambda reason: TokTrainError(
                f"{self.file}: `tokenizers` cannot load it: {reason}. Restore it from its source."
            )
        ):
            loaded: Tokenizer = Tokenizer.from_file(str(self.file))
        for key, fault in _misshapen_parts(self.document):
            raise TokTrainError(f"{self.file}: `{key}` {fault}. Restore it from its source.")
        return loaded

    def has(self, name: str) -> bool:
        """Files beside the tokenizer count only if its own file is called tokenizer.json."""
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
        templates = templates_in(self.json(TEMPLATE_JSON)) | templates_in(config)
        for name, text in self.template_files.items():
            templates["default" if name == TEMPLATE else Path(name).stem] = text
        return config | role_keys(roles) | {"chat_template": templates}

    @cached_property
    def roles(self) -> dict[str, str]:
        """Role -> special token. Every command takes a tokenizer's roles from here."""
        tokenizer = self.tokenizer
        roles = roles_of(self.config) or self._implied_roles()
        # In a recipe, the unk role sets the model's unknown token, so the two must be the same.
        # A model with byte fallback never gives that token, so there the role may stand alone.
        if not tokenizer.byte_level and (tokenizer.unknown or not tokenizer.byte_fallback):
            roles["unk"] = tokenizer.unknown or ""
        return {role: roles[role] for role in ROLES if roles.get(role) in tokenizer.specials}

    def _implied_roles(self) -> dict[str, str]:
        """Without declared roles: by the ids in config.json, names like <eos>, and cls and sep."""
        model, roles = self.json(MODEL_CONFIG), {}
        for role in ROLES:
            id_ = model.get(f"{role}_token_id")
            roles[role] = self.tokenizer.tokens.get(id_, "") if type(id_) is int else f"<{role}>"
        for step in flattened(self.document.get("post_processor")):
            roles |= {role: step[role][0] for role in ("sep", "cls") if role in step}
        return roles

    @property
    def format_config(self) -> Json:
        """The config that other formats are written from: `config`, with all of `roles`."""
        return self.config | role_keys(self.roles)

    @property
    def class_name(self) -> str | None:
        """The class that transformers would load it with, if the files tell."""
        return class_name(self.config, self.json(MODEL_CONFIG))

    def exact_class_keys(self) -> Json:
        """The config keys for its named class, or none if that class may give other ids."""
        if not (known := class_named(self.class_name)):
            return {}
        keys = {key: self.config[key] for key in known.settings if self.config.get(key) is not None}
        is_exact = class_is_exact(known, self.resaved(), keys | role_keys(self.roles))
        return keys | {"tokenizer_class": self.class_name} if is_exact else {}

    def standalone_config(self) -> Json:
        """tokenizer_config.json, with the class and roles that it may leave to config.json."""
        config = self.json(CONFIG)
        if config.get("tokenizer_class"):
            return config
        if keys := self.exact_class_keys():
            return role_keys(self.roles) | config | keys
        return GENERIC_INPUTS | role_keys(self.roles) | config | {"tokenizer_class": GENERIC_CLASS}

    def standalone_files(self) -> dict[str, bytes]:
        """The tokenizer's own files, which load the same with any config.json or with none."""
        files = self.read([*maintained_files(), *self.listed_files, *self.template_files])
        files |= files_matching(self.path, CLASS_FILES if self.has(CONFIG) else ())
        files[TOKENIZER] = self.file.read_bytes()
        if (config := self.standalone_config()) != self.json(CONFIG):
            files[CONFIG] = json_bytes(config)
        return files

    def read(self, names: Iterable[str]) -> dict[str, bytes]:
        """The content of each of these files that it has."""
        return {name: (self.path / name).read_bytes() for name in names if self.has(name)}

    @property
    def listed_files(self) -> list[str]:
        """The files that its manifest lists. A name that leads out of the folder is ignored."""
        names = self.manifest.files if self.manifest else {}
        return [name for name in names if Path(name).name == name]

    @cached_property
    def template_files(self) -> dict[str, str]:
        """The chat templates that have files of their own, by file name."""
        texts = {}
        for name, content in files_matching(self.path, [TEMPLATE, MORE_TEMPLATES]).items():
            try:
                if self.has(name):
                    texts[name] = content.decode()
            except UnicodeDecodeError:
                raise TokTrainError(
                    f"{self.path / name}: is not UTF-8. Save it as UTF-8."
                ) from None
        return texts

    @property
    def title(self) -> str:
        if self.manifest and self.manifest.name:
            return self.manifest.name
        place = Path(self.name).expanduser().absolute()
        return place.parent.name if place.name in main_files() else place.name.removesuffix(".json")

    @property
    def formats(self) -> list[str]:
        """The names of the other formats that the folder holds."""
        is_own_folder = self.file.name == TOKENIZER
        return [name for name, one in FORMATS.items() if is_own_folder and one.is_in(self.path)]
