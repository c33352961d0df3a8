"""What a reader finds in a file of another format, and how that becomes a tokenizer.json."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from tok_train.formats.export_record import Original, original_of
from tok_train.formats.regexes import TIKTOKEN_SPLITS
from tok_train.runtime.errors import Inexact, RecipeError
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import nearest, quoted, some_of
from tok_train.tokenizer.config import content_of, role_keys, roles_of, token_entries
from tok_train.tokenizer.file_names import ADDED_TOKENS, SPECIALS_MAP
from tok_train.tokenizer.finished import FILLER, MOST_IDS, FinishedTokenizer
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.pipeline import (
    FROM_BYTES,
    TO_BYTES,
    TOKEN_FLAGS,
    added_token,
    bare_tokenizer,
    framing_step,
    joined,
    split_step,
)
from tok_train.tokenizer.presets import PRESETS
from tok_train.tokenizer.transformers_classes import class_named, class_post_processor


class Hints:
    """What a file does not hold, from the user's flags and from the files `beside` it."""

    def __init__(
        self,
        split: str | None,
        special_tokens: Mapping[str, int] | Sequence[str] | None,
        beside: TokenizerFolder,
        exported: Sequence[str],
    ) -> None:
        """`exported` names the files of its format, if it may be one of our exports."""
        # A preset or a regex.
        self.split = split
        # With their ids; or only in order, to follow the last id.
        self.special_tokens = special_tokens
        self.config = beside.json(SPECIALS_MAP) | beside.config
        self.added_tokens = beside.json(ADDED_TOKENS)
        # The class that transformers would use.
        self.tokenizer_class = class_named(beside.class_name)
        self.original, self.warnings = original_of(beside, exported) if exported else (None, [])

    def require_no_split(self) -> None:
        if self.split is not None:
            raise RecipeError("this file says how text is split. Remove --split.")


def split_steps(split: str) -> list[Json]:
    """The pre-tokenizer steps of a preset or a regex."""
    if split in PRESETS:
        return PRESETS[split]
    split = TIKTOKEN_SPLITS.get(split, split)
    if not split or split.replace("_", "").replace("-", "").isalnum():
        raise RecipeError(f"--split: unknown preset {quoted(split)}. {nearest(split, PRESETS)}")
    try:
        bare_tokenizer(pre_tokenizer=split_step(split))
    except Exception as error:  # `tokenizers` raises nothing narrower.
        raise RecipeError(f"--split: {quoted(split)} is not a valid regex: {error}.") from None
    return [split_step(split)]


def byte_level_steps(splits: list[Json]) -> Json:
    """The entries of a byte-level tokenizer.json that cuts text with `splits`."""
    return {"pre_tokenizer": joined("pre_tokenizer", [*splits, TO_BYTES]), "decoder": FROM_BYTES}


def numbered(tokens: Sequence[str]) -> dict[str, int]:
    """Token -> id, for formats in which a token's position is its id."""
    if len(ids := dict(zip(tokens, count()))) < len(tokens):
        twice = [token for id_, token in enumerate(tokens) if ids[token] != id_]
        raise Inexact(f"it lists {some_of(twice)} twice, and tokenizer.json cannot")
    return ids


@dataclass
class Parts:
    """A tokenizer as a reader assembles it.

    >>> parts = Parts({"a": 0, "b": 1, "ab": 2}, [("a", "b")], steps={})
    >>> parts.add("<s>", 4)
    >>> parts.tokenizer().ids
    {'a': 0, 'b': 1, 'ab': 2, '<|filler_0|>': 3, '<s>': 4}
    """

    ids: dict[str, int]
    merges: list[tuple[str, str]]
    # The normalizer, pre_tokenizer, post_processor and decoder, as far as there are any.
    steps: Json
    # Options of the model, such as `ignore_merges`.
    options: Json = field(default_factory=dict)
    added: dict[str, Json] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    # Whether the tokens of the roles bos and eos are added to each text.
    framing: dict[str, bool] = field(default_factory=dict)
    templates: dict[str, str] = field(default_factory=dict)
    # The ids at which generation stops, beside that of the eos role.
    stop_ids: list[int] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Why a text can get other ids than in the format's own loader. Empty if the import is exact.
    differences: list[str] = field(default_factory=list)
    # Fillers follow the last token up to this size.
    least_size: int = 0

    def add(self, token: str, id_: int, **flags: bool) -> None:
        """Declare an added token, which is special unless `flags` say otherwise."""
        if self.ids.setdefault(token, id_) != id_:
            raise Inexact(f"{quoted(token)} would have both the ids {self.ids[token]} and {id_}")
        self.added[token] = self.added.get(token, added_token(token)) | flags

    def _restore(self, original: Original, keeps_split: bool) -> None:
        """Take all that the format cannot hold from the tokenizer that was exported."""
        tokenizer = original.tokenizer
        split = {"pre_tokenizer": self.steps.get("pre_tokenizer")} if keeps_split else {}
        self.steps, self.options, self.added = tokenizer.steps | split, tokenizer.model, {}
        for entry in tokenizer.added.values():
            self._declare(entry, entry["id"])
        self.roles, self.least_size = dict(original.roles), original.vocab_size

    def follow(self, hints: Hints) -> None:
        """Take added tokens, roles, and whether to add BOS and EOS, from the user and config."""
        if hints.original:
            self._restore(hints.original, keeps_split=hints.split is not None)
        config = hints.config
        entries = {int(id_): entry for id_, entry in config.get("added_tokens_decoder", {}).items()}
        for id_, entry in entries.items():
            self._declare(entry, id_)
        for token, id_ in hints.added_tokens.items():
            if token not in self.added:
                self.add(token, id_, special=False)
        self._add_special_tokens(hints.special_tokens or {})
        self.roles |= roles_of(config)
        set_keys = {key: value for key, value in config.items() if value}
        for _, entry in token_entries(role_keys(self.roles) | set_keys):
            if not (token := content_of(entry) or ""):
                continue
            if token not in self.ids:
                self.warnings.append(f"its config names {quoted(token)}, which has no id.")
            elif self.ids[token] not in entries:
                self._declare(entry, self.ids[token], special=True)
        self.roles = {role: token for role, token in self.roles.items() if token in self.ids}
        for role in ("bos", "eos"):
            if isinstance(wanted := config.get(f"add_{role}_token"), bool):
                self.framing[role] = wanted
        if step := class_post_processor(hints.tokenizer_class, config, self.roles, self.ids):
            self.steps.setdefault("post_processor", step)

    def _declare(self, entry: Json | str, id_: int, **overrides: bool) -> None:
        """Add a token of a config. One that was added already keeps its `normalized` flag."""
        token = content_of(entry) or ""
        given = entry if isinstance(entry, dict) else {}
        flags = {flag: given[flag] for flag in TOKEN_FLAGS if flag in given} | overrides
        if token in self.added:
            flags.pop("normalized", None)
        self.add(token, id_, **flags)

    def _add_special_tokens(self, tokens: Mapping[str, int] | Sequence[str]) -> None:
        if not isinstance(tokens, Mapping):
            free = count(self._size())
            tokens = {
                token: self.ids[token] if token in self.ids else next(free) for token in tokens
            }
        names: dict[int, str] = {}
        for token, id_ in tokens.items():
            if names.setdefault(id_, token) == token:
                self.add(token, id_, special=True)
            else:
                self.differences.append(
                    f"{quoted(token)} shares the id {id_} with {quoted(names[id_])}, and "
                    "tokenizer.json holds only the first name"
                )

    def _size(self) -> int:
        return max(max(self.ids.values()) + 1, self.least_size)

    def tokenizer(self) -> FinishedTokenizer:
        tokens = self._tokens_by_id()
        size = len(tokens)
        # With ignore_merges, plain text could encode to an added token that is in model.vocab.
        while self.options.get("ignore_merges") and tokens[size - 1] in self.added:
            size -= 1
        framing = {role: token for role, token in self.roles.items() if self.framing.get(role)}
        vocab = {token: id_ for id_, token in enumerate(tokens[:size])}
        added = sorted(self.added, key=self.ids.__getitem__)
        return FinishedTokenizer.of(
            vocab,
            self.merges,
            added=({"id": self.ids[token]} | self.added[token] for token in added),
            model=self.options,
            **{"post_processor": framing_step(framing, self.ids) if framing else None} | self.steps,
        )

    def loaded(self) -> FinishedTokenizer:
        """The same, once `tokenizers` has loaded it. Its own error would not name a bad merge."""
        tokenizer = self.tokenizer()
        try:
            _ = tokenizer.loaded
        except Exception:  # `tokenizers` raises nothing narrower.
            for number, pair in enumerate(self.merges, 1):
                if len(pair) != 2 or not self.ids.keys() >= {*pair, tokenizer.joined(*pair)}:
                    merge = f"merge {number:,}, {quoted(' '.join(pair))}"
                    raise ValueError(f"{merge}, does not fit its tokens") from None
            raise
        return tokenizer

    def _tokens_by_id(self) -> list[str]:
        """Fillers take the ids that no token has, or `tokenizers` would move later ones."""
        by_id: dict[int, str] = {}
        for token, id_ in self.ids.items():
            if type(id_) is not int or not 0 <= id_ < MOST_IDS:
                raise Inexact(f"{quoted(token)} has the id {id_!r}, outside 0 to {MOST_IDS - 1:,}")
            if by_id.setdefault(id_, token) != token:
                raise Inexact(f"{some_of([by_id[id_], token])} would both have the id {id_}")
        fillers = (name for name in map(FILLER.format, count()) if name not in self.ids)
        return [by_id[id_] if id_ in by_id else next(fillers) for id_ in range(self._size())]
