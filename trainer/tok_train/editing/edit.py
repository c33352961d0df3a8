"""One change to the special tokens, written into every file that names them."""

import re
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tok_train.formats import (
    gguf_format,
    sentencepiece_format,
    tiktoken_format,
    vocab_merges_format,
)
from tok_train.formats.exactness import Inexact
from tok_train.formats.registry import check_format, render_format
from tok_train.formats.scored_tokens import TokenType, unprefixed_tokens, unprefixing_step
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.json_files import Json, json_bytes
from tok_train.storage.folder import (
    ADDED_TOKENS,
    CONFIG,
    MODEL_CARD,
    SETTINGS,
    SPECIALS_MAP,
    TOKENIZER,
    TokenizerFolder,
)
from tok_train.storage.manifest import MANIFEST, Manifest, file_hashes
from tok_train.storage.model_card import with_model_card
from tok_train.storage.old_files import has_our_card, unchanged_outputs
from tok_train.tokenizer.chat_checks import renamed_template
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.pipeline import added_token, joined
from tok_train.tokenizer.roles import content_of, roles_of
from tok_train.verification.loaders import holds_tiktoken_ranks

_SPECIAL_LISTS = ("additional_special_tokens", "extra_special_tokens")


@dataclass
class Edit:
    """Renames tokens in place, appends special tokens, and sets roles and kinds (by new names)."""

    source: TokenizerFolder
    # The entry for the manifest's list of edits.
    record: Json
    renamed: dict[str, str] = field(default_factory=dict)
    appended: dict[str, int] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    # Whether a token is special from now on.
    special: dict[str, bool] = field(default_factory=dict)

    @cached_property
    def expected_ids(self) -> dict[str, int]:
        return self._rekeyed(self.source.tokenizer.ids) | self.appended

    def files(self) -> dict[str, bytes]:
        """The content of each file that changes."""
        source = self.source
        edited = {name: self._settings(source.json(name)) for name in SETTINGS if source.has(name)}
        if self.roles and CONFIG not in edited:
            edited[CONFIG] = self._settings({"tokenizer_class": "PreTrainedTokenizerFast"})
        for name in edited.keys() & {CONFIG, SPECIALS_MAP}:
            edited[name] |= self._special_lists(edited[name], may_create=name == CONFIG)
        if source.has(ADDED_TOKENS):
            tokens = self._rekeyed(source.json(ADDED_TOKENS)) | self.appended
            edited[ADDED_TOKENS] = dict(sorted(tokens.items()))
        if source.has(vocab_merges_format.VOCAB):
            vocab = self._rekeyed(source.json(vocab_merges_format.VOCAB))
            edited[vocab_merges_format.VOCAB] = vocab | self._joining(len(vocab))
        if source.has(tiktoken_format.SETTINGS):
            settings = source.json(tiktoken_format.SETTINGS)
            specials = self._rekeyed(settings.get("special_tokens", {})) | self.appended
            edited[tiktoken_format.SETTINGS] = settings | {"special_tokens": specials}
        files = {name: json_bytes(new) for name, new in edited.items() if new != source.json(name)}
        files[TOKENIZER] = json_bytes(self._document)
        files |= {
            name: self._template(text).encode() for name, text in source.template_files.items()
        }
        if source.has(sentencepiece_format.MODEL) and not holds_tiktoken_ranks(source):
            files[sentencepiece_format.MODEL] = self._sentencepiece()
        if source.has(gguf_format.GGUF):
            files |= self._gguf()
        if source.manifest:
            files[MANIFEST] = json_bytes(self._manifest(source.manifest, files).to_dict())
        return with_model_card(files, self._config) if has_our_card(source) else files

    @cached_property
    def _config(self) -> Json:
        """The roles and templates after the edit."""
        return self._settings(deepcopy(self.source.format_config))

    @cached_property
    def _free_slots(self) -> set[str]:
        return self.source.reserved - {*self.renamed, *self.roles.values()} | self.appended.keys()

    def _with_kind(self, entry: Json) -> Json:
        token = entry["content"]
        return entry | {"special": self.special[token]} if token in self.special else entry

    def _special_lists(self, settings: Json, may_create: bool) -> Json:
        """transformers 5 counts a token as special only if it has a role or is in such a list."""
        keys = [key for key in _SPECIAL_LISTS if isinstance(settings.get(key), list)]
        old_roles = (self._replaced(self.source.roles.get(role)) for role in self.roles)
        touched = {*self.renamed.values(), *self.special, *old_roles}
        exempt = {*self._free_slots, *roles_of(self._config).values()}
        specials = (
            entry["content"] for entry in self._document["added_tokens"] if entry["special"]
        )
        wanted = [token for token in specials if token in touched and token not in exempt]
        if wanted and may_create and not keys:
            return {_SPECIAL_LISTS[0]: wanted}
        lists = {}
        for key in keys:
            entries = {content_of(entry) or "": entry for entry in settings[key]}
            kept = [entry for token, entry in entries.items() if self.special.get(token, True)]
            lists[key] = kept + [token for token in wanted if token not in entries]
        return lists

    def _rekeyed(self, mapping: Json) -> Json:
        return {self.renamed.get(token, token): value for token, value in mapping.items()}

    def _replaced(self, value: Any) -> Any:
        """A JSON value in which every string that is an old name is the new one."""
        if isinstance(value, dict):
            return {
                key: part if key in ("type", "__type", "Sequence") else self._replaced(part)
                for key, part in value.items()
            } | {
                key: self._rekeyed(self._replaced(part))
                for key, part in value.items()
                if key == "special_tokens" and isinstance(part, dict)
            }
        if isinstance(value, list):
            return [self._replaced(part) for part in value]
        return self.renamed.get(value, value) if isinstance(value, str) else value

    def _joining(self, size: int) -> dict[str, int]:
        """The appended tokens, if they belong in a vocabulary that has `size` entries so far.

        After added tokens that lie outside it they would leave a gap, and under ignore_merges
        plain text could spell them. There they stay outside, and are numbered in order on loading.
        """
        before = self.source.tokenizer
        return self.appended if size == len(before.ids) and not before.ignore_merges else {}

    @cached_property
    def _document(self) -> Json:
        before = self.source.tokenizer
        document = dict(before.document)
        for key in document.keys() & {"added_tokens", "post_processor", "padding"}:
            document[key] = self._replaced(document[key])
        document["added_tokens"] = [
            *map(self._with_kind, document.get("added_tokens") or []),
            *({"id": id_} | added_token(token) for token, id_ in self.appended.items()),
        ]
        if listed := unprefixed_tokens(before):
            old, new = unprefixing_step(listed), unprefixing_step(self._replaced(listed))
            steps = [new if step == old else step for step in before.normalizers]
            document["normalizer"] = joined("normalizer", steps)
        vocab = self._rekeyed(before.vocab) | self._joining(len(before.vocab))
        document["model"] = before.model | {"vocab": vocab}
        if unknown := before.model.get("unk_token"):
            document["model"]["unk_token"] = self._replaced(unknown)
        return document

    def _settings(self, before: Json) -> Json:
        settings = {
            key: self._replaced(value) if "token" in key else value for key, value in before.items()
        }
        if "chat_template" in settings:
            settings["chat_template"] = self._templates(settings["chat_template"])
        if "added_tokens_decoder" in settings:
            entries = settings["added_tokens_decoder"].items()
            settings["added_tokens_decoder"] = {n: self._with_kind(one) for n, one in entries} | {
                str(id_): dict(sorted(added_token(token).items()))
                for token, id_ in self.appended.items()
            }
        if settings.get("vocab_size") == len(self.source.tokenizer.ids):
            settings["vocab_size"] = len(self.expected_ids)
        if before.keys() != {"chat_template"}:
            settings |= {f"{role}_token": token for role, token in self.roles.items()}
        return settings

    def _templates(self, entry: Any) -> Any:
        if isinstance(entry, list):
            return [self._templates(part) for part in entry]
        if isinstance(entry, dict):
            return {k: part if k == "name" else self._templates(part) for k, part in entry.items()}
        return self._template(entry) if isinstance(entry, str) else entry

    def _template(self, template: str) -> str:
        if not self.renamed:
            return template
        # An old name inside a longer token's name does not count as a use of it.
        names = [t for t in self.source.tokenizer.added if any(old in t for old in self.renamed)]
        pattern = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))

        def rename(text: str) -> str:
            return pattern.sub(lambda match: self.renamed.get(match[0], match[0]), text)

        return renamed_template(template, rename, self.source.config)

    def _sentencepiece(self) -> bytes:
        """Edited in place, since a model from elsewhere may hold what we would not write."""
        if not all(self.special.values()):
            check_format("sentencepiece", FinishedTokenizer(self._document), self._config)
        model = sentencepiece_format.empty_model()
        model.ParseFromString((self.source.path / sentencepiece_format.MODEL).read_bytes())
        for piece in model.pieces:
            piece.piece = self.renamed.get(piece.piece, piece.piece)
            if (special := self.special.get(piece.piece)) is not None:
                piece.type = int(TokenType.CONTROL if special else TokenType.USER_DEFINED)
        if self.appended and len(model.pieces) == len(self.source.tokenizer.ids):
            for token in self.appended:
                model.pieces.add(piece=token, score=0.0, type=int(TokenType.CONTROL))
            model.trainer_spec.vocab_size = len(model.pieces)
        ids = {piece.piece: id_ for id_, piece in enumerate(model.pieces)}
        spec = model.trainer_spec
        for role in ("unk", "bos", "eos", "pad"):
            token = getattr(spec, f"{role}_piece")
            new = self._replaced(token)
            if role != "unk":
                new = self.roles.get(role, new)
            if new != token or role in self.roles:
                setattr(spec, f"{role}_piece", new)
                setattr(spec, f"{role}_id", ids.get(new, -1))
        return bytes(model.SerializeToString(deterministic=True))

    def _gguf(self) -> dict[str, bytes]:
        source, path = self.source, self.source.path / gguf_format.GGUF
        try:
            ours = gguf_format.render(source.tokenizer, source.format_config, "")[path.name]
        except Inexact:
            ours = None
        # A file that the manifest lists is ours too, even if an earlier release wrote it.
        if ours != path.read_bytes() and path.name not in unchanged_outputs(source.path):
            raise TokTrainError(
                f"{path} is not what tok-train exports from this folder, so it cannot be updated. "
                "Export it again, or move it away."
            )
        return render_format("gguf", FinishedTokenizer(self._document), self._config, source.title)

    def _manifest(self, before: Manifest, files: dict[str, bytes]) -> Manifest:
        # A card that the user has edited is theirs from now on.
        names = [n for n in before.files if self.source.has(n) and n != MODEL_CARD]
        listed = {name: (self.source.path / name).read_bytes() for name in names}
        free = {token: n for token, n in self.expected_ids.items() if token in self._free_slots}
        changes = {
            "vocab_size": len(self.expected_ids),
            "special_token_ids": FinishedTokenizer(self._document).specials,
            "reserved_free": free,
            "files": file_hashes(listed | {n: files[n] for n in files if "/" not in n}),
            "edits": [*before.edits, self.record],
        }
        return before.model_copy(update=changes)
