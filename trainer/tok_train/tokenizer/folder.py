"""A tokenizer with its config, templates and manifest: the value that every command passes on.

Training and import return one, an edit maps one to another, and storage/ reads and saves it.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from tok_train.runtime.errors import TokTrainError, damaged
from tok_train.runtime.json_files import Json, json_bytes, json_object
from tok_train.runtime.text_files import utf8_text
from tok_train.runtime.versions import library_versions
from tok_train.tokenizer.chat import templates_in
from tok_train.tokenizer.config import GENERIC_CLASS, GENERIC_INPUTS, ROLES, role_keys, roles_of
from tok_train.tokenizer.file_names import (
    ADDED_TOKENS,
    CONFIG,
    GENERATION_CONFIG,
    MANIFEST,
    MODEL_CARD,
    MODEL_CONFIG,
    MORE_TEMPLATES,
    SPECIALS_MAP,
    TEMPLATE,
    TEMPLATE_JSON,
    TOKENIZER,
)
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.manifest import (
    FORMAT_VERSION,
    Manifest,
    file_hashes,
    parse_manifest,
    unchanged,
)
from tok_train.tokenizer.model_card import model_card
from tok_train.tokenizer.parsing import parse_tokenizer
from tok_train.tokenizer.transformers_classes import class_is_exact, class_name, class_named

# How published tokenizers name spare slots: <|reserved_special_token_3|>, [unused12], <SPECIAL_20>.
_SPARE_SLOT = re.compile(
    r"[<\[]\|?\w*(reserved|unused|placeholder|special_|control_)\w*\d\|?[>\]]", re.IGNORECASE
)


def spare_slots(tokenizer: FinishedTokenizer) -> set[str]:
    """The tokens whose names say that they are only reserved."""
    named = set(filter(_SPARE_SLOT.fullmatch, tokenizer.ids))
    return named and named - tokenizer.first_merge.keys()


@dataclass(frozen=True, eq=False)
class TokenizerFolder:
    """A folder's files, in memory. A damaged one raises TokTrainError when it is first used."""

    # For messages: as the user gave it.
    name: str
    # The content of each file that belongs to the tokenizer, by its path in the folder.
    files: Mapping[str, bytes]
    # The file that it was read from, if any, and that file's format.
    source: Path | None = None
    format: str = TOKENIZER
    # Whether the user named the folder of `source`, so that an edit keeps all that is in there.
    is_whole_folder: bool = False
    # What an import had to assume; and with `inexact`, where it differs from the format's loader.
    import_warnings: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, tokenizer: FinishedTokenizer, config: Json, **origin: Any) -> Self:
        """The standard files of a new tokenizer, but for the manifest."""
        added = json_bytes(tokenizer.added_ids, sort_keys=True)
        files = {TOKENIZER: tokenizer.content, CONFIG: json_bytes(config), ADDED_TOKENS: added}
        return cls(name, files, **origin).with_files({}, tokenizer)

    def with_files(
        self, files: Mapping[str, bytes], tokenizer: FinishedTokenizer | None = None
    ) -> Self:
        """A copy with these files added or replaced. `tokenizer` is that of the copy, if known."""
        copy = replace(self, files={**self.files, **files})
        if tokenizer or TOKENIZER not in files:
            vars(copy)["tokenizer"] = tokenizer or self.tokenizer
        return copy

    def with_listed(self, files: Mapping[str, bytes]) -> Self:
        """The same, and the manifest, if there is one, lists the files."""
        return self.with_files(self.manifest.listing(files) if self.manifest else files)

    def with_manifest(
        self, keys: Json, free_slots: Collection[str], listed: Collection[str], has_card: bool
    ) -> Self:
        """A copy with a new manifest, and perhaps a new model card.

        Args:
            keys: The manifest's keys about the tokenizer's origin, such as `recipe` or `edits`.
            free_slots: The reserved slots that have no real name yet.
            listed: The files whose hashes the manifest lists.
            has_card: Whether to write a model card.
        """
        tokenizer = self.tokenizer
        facts = {
            "vocab_size": len(tokenizer.ids),
            "special_token_ids": tokenizer.specials,
            "normalization": "+".join(step["type"] for step in tokenizer.normalizers) or "none",
            "algorithm": "Byte-level BPE" if tokenizer.byte_level else "Character-level BPE",
            "format_version": FORMAT_VERSION,
            "fillers": len(tokenizer.fillers),
            "reserved_free": {t: id_ for t, id_ in tokenizer.added_ids.items() if t in free_slots},
            "files": file_hashes({name: self.files[name] for name in listed if "/" not in name}),
        }
        manifest = Manifest.model_validate({"versions": library_versions()} | keys | facts)
        card = {MODEL_CARD: model_card(tokenizer, manifest, self.config)} if has_card else {}
        return self.with_files(manifest.listing(card))

    def with_manifest_keys(self, **keys: Any) -> Self:
        """A copy whose manifest, if there is one, has these keys changed."""
        if not self.manifest:
            return self
        manifest, card = self.manifest.model_copy(update=keys), {}
        if "allow" in keys and MODEL_CARD in self.unchanged:  # It lists the accepted faults.
            card[MODEL_CARD] = model_card(self.tokenizer, manifest, self.config)
        return self.with_files(manifest.listing(card))

    def with_stop_tokens(self) -> Self:
        """A copy in which generation also stops at the tokens that end the template's replies."""
        if not templates_in(self.config):
            return self
        from tok_train.tokenizer.chat_checks import turn_ends  # Jinja is slow to import.

        ends = turn_ends(self.config, self.tokenizer) or ()
        return self.stopping_at([self.tokenizer.ids[end] for end in ends])

    def with_stops_of(self, other: "TokenizerFolder") -> Self:
        """A copy in which generation also stops at the tokens that `other` has beside its eos."""
        stops, added, eos = other.stop_tokens, self.tokenizer.added_ids, other.roles.get("eos")
        return self.stopping_at([added[one] for one in stops if one in added and one != eos])

    def stopping_at(self, more: list[int]) -> Self:
        """A copy in which generation also stops at these ids."""
        if not more or not (new := [id_ for id_ in more if id_ not in self.stop_ids]):
            return self
        ids, named = self.tokenizer.ids, self.roles.keys() & {"bos", "pad"}
        keys = self.json(GENERATION_CONFIG) or {
            f"{r}_token_id": ids[self.roles[r]] for r in sorted(named)
        }
        content = json_bytes(keys | {"eos_token_id": [*self.stop_ids, *new]})
        return self.with_files({GENERATION_CONFIG: content})

    @property
    def stop_ids(self) -> list[int]:
        """The ids at which generation stops: by the model's configs, or else the eos token's."""
        for name in (GENERATION_CONFIG, MODEL_CONFIG):
            if (given := self.json(name).get("eos_token_id")) is not None:
                return given if isinstance(given, list) else [given]
        return [self.tokenizer.ids[self.roles["eos"]]] if "eos" in self.roles else []

    @property
    def stop_tokens(self) -> list[str]:
        tokens = self.tokenizer.tokens
        return [tokens[id_] for id_ in self.stop_ids if type(id_) is int and id_ in tokens]

    @property
    def directory(self) -> Path | None:
        return self.source and self.source.parent

    def place(self, name: str) -> str:
        """One of its files, for messages."""
        if self.source and self.format == TOKENIZER == name:
            return str(self.source)
        return str((self.directory or Path(self.name)) / name)

    def has(self, name: str) -> bool:
        return name in self.files

    def matching(self, patterns: Collection[str]) -> dict[str, bytes]:
        files = self.files.items()
        return {name: one for name, one in files if any(fnmatchcase(name, p) for p in patterns)}

    def json(self, name: str) -> Json:
        return json_object(self.files[name], self.place(name)) if self.has(name) else {}

    @cached_property
    def tokenizer(self) -> FinishedTokenizer:
        return parse_tokenizer(self.files[TOKENIZER], self.place(TOKENIZER))

    def require_bpe(self) -> Self:
        if (algorithm := self.tokenizer.algorithm) != "BPE":
            raise TokTrainError(f"{self.name} is a {algorithm} tokenizer; this works on BPE only.")
        return self

    @cached_property
    def manifest(self) -> Manifest | None:
        return parse_manifest(self.files.get(MANIFEST, b"null"), self.place(MANIFEST))

    @property
    def recipe_allows(self) -> list[str]:
        """The `allow` of the recipe that it was trained from, which holds for its edits too."""
        return list(self.manifest.recipe.get("allow", ())) if self.manifest else []

    @cached_property
    def unchanged(self) -> set[str]:
        """The files that tok-train wrote, and that nobody has edited since."""
        return {MANIFEST, *unchanged(self.files, self.manifest.files)} if self.manifest else set()

    @cached_property
    def reserved(self) -> set[str]:
        """The slots that have no real name yet: by the manifest, or else by their names."""
        tokenizer = self.tokenizer
        if self.manifest:
            free = self.manifest.reserved_free.items()
            return {token for token, id_ in free if tokenizer.ids.get(token) == id_}
        return spare_slots(tokenizer)

    @cached_property
    def config(self) -> Json:
        """tokenizer_config.json, with the roles and templates that other files add to it."""
        config = self.json(CONFIG)
        if not isinstance(config.get("added_tokens_decoder", {}), dict):
            raise damaged(self.place(CONFIG), "added_tokens_decoder is not a JSON object")
        roles = roles_of(self.json(SPECIALS_MAP)) | roles_of(config)
        templates = templates_in(self.json(TEMPLATE_JSON)) | templates_in(config)
        for name, text in self.template_files.items():
            templates["default" if name == TEMPLATE else Path(name).stem] = text
        return config | role_keys(roles) | {"chat_template": templates}

    @cached_property
    def roles(self) -> dict[str, str]:
        """Role -> special token. Every command takes a tokenizer's roles from here."""
        tokenizer = self.tokenizer
        roles = {**tokenizer.roles, **roles_of(self.config)} or self._implied_roles()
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
        for step in self.tokenizer.post_processors:
            roles |= {role: step[role][0] for role in ("sep", "cls") if role in step}
        return roles

    @property
    def format_config(self) -> Json:
        """What other formats are written from: `config`, with all of `roles`, and `stop_ids`."""
        return self.config | role_keys(self.roles) | {"stop_ids": self.stop_ids}

    @property
    def class_name(self) -> str | None:
        """The class that transformers would load it with, if the files tell."""
        return class_name(self.config, self.json(MODEL_CONFIG))

    def exact_class_keys(self) -> Json:
        """The config keys for its named class, or none if that class may give other ids."""
        if not (known := class_named(self.class_name)):
            return {}
        keys = {key: self.config[key] for key in known.settings if self.config.get(key) is not None}
        is_exact = class_is_exact(known, self.tokenizer, keys | role_keys(self.roles))
        return keys | {"tokenizer_class": self.class_name} if is_exact else {}

    def standalone_config(self) -> Json:
        """tokenizer_config.json, with the class and roles that it may leave to config.json."""
        config = self.json(CONFIG)
        if config.get("tokenizer_class"):
            return config
        if keys := self.exact_class_keys():
            return role_keys(self.roles) | config | keys
        return GENERIC_INPUTS | role_keys(self.roles) | config | {"tokenizer_class": GENERIC_CLASS}

    @cached_property
    def template_files(self) -> dict[str, str]:
        """The chat templates that have files of their own, by file name."""
        files = self.matching([TEMPLATE, MORE_TEMPLATES]).items()
        # On Windows, transformers saves them with CRLF. It reads that as LF everywhere.
        return {name: utf8_text(one, self.place(name)).replace("\r\n", "\n") for name, one in files}

    @property
    def title(self) -> str:
        if self.manifest and self.manifest.name:
            return self.manifest.name
        if not self.source:
            return self.name
        place = Path(self.name).absolute()
        is_usual = place.stem in ("tokenizer", "vocab", "tekken")
        return place.parent.name if is_usual and place.suffix else place.name.removesuffix(".json")
