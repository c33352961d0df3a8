"""The one model of a tokenizer's folder: tokenizer.json and the files beside it."""

import json
import re
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Self

from tokenizers import Tokenizer

from tok_train.formats.registry import FORMATS
from tok_train.runtime.errors import TokTrainError, library_errors
from tok_train.runtime.json_files import Json, read_json
from tok_train.storage.locating import locate
from tok_train.storage.manifest import MANIFEST, Manifest, read_manifest
from tok_train.tokenizer.chat import templates_in
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.roles import ROLES, roles_of

TOKENIZER = "tokenizer.json"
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
    *(name for extra in FORMATS.values() for name in extra.FILES),
)
KNOWN_FILES = (*LOADED_FILES, MANIFEST, "new_tokens.json")

# How published tokenizers name spare slots: <|reserved_special_token_3|>, [unused12], <unused0>.
_SPARE_SLOT = re.compile(r"[<\[]\|?\w*(reserved|unused|placeholder)\w*\d\|?[>\]]", re.IGNORECASE)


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

    @classmethod
    def find(cls, reference: str, relative_to: Path = Path()) -> Self:
        """`reference` is a folder, a tokenizer.json or a Hugging Face model id."""
        is_folder = (relative_to / Path(reference).expanduser()).is_dir()
        return cls(reference, locate(reference, relative_to), is_folder)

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
        return place.parent.name if place.name == TOKENIZER else place.name.removesuffix(".json")

    @property
    def formats(self) -> list[str]:
        return [name for name, extra in FORMATS.items() if any(map(self.has, extra.FILES))]
