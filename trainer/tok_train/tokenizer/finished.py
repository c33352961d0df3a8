"""A tokenizer.json in memory, and the facts that follow from it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, filterfalse, starmap
from operator import add, itemgetter
from typing import Any, Literal, Self

import numpy as np
from pydantic_core import to_json
from tokenizers import Tokenizer
from tokenizers.models import BPE

from tok_train.runtime.arrays import Int64s
from tok_train.runtime.json_files import Json
from tok_train.tokenizer.affixes import Affixes
from tok_train.tokenizer.byte_alphabet import (
    FALLBACK_TOKENS,
    STAND_IN,
    all_from_stand_ins,
    from_stand_ins,
)
from tok_train.tokenizer.normal_form import normal_pipeline
from tok_train.tokenizer.pipeline import (
    SEQUENCE_KEYS,
    Pipeline,
    bare_tokenizer,
    flattened,
    normalized,
    pre_tokenized,
)

MOST_IDS = 16_000_000
# A filler only takes up an id, so that the vocabulary has the size that was asked for.
FILLER = "<|filler_{}|>"

# What an id is for. An `unreachable` token is one that no merge builds, and that is no filler.
Kind = Literal["special", "reserved", "added", "alphabet", "learned", "filler", "unreachable"]

_FILLER = re.compile(r"<\|filler_\d+\|>")
_UTF_8_BYTES = [byte for byte in range(0xF5) if byte not in (0xC0, 0xC1)]


# A BPE model's options, with the values that `tokenizers` gives those that a file leaves out.
MODEL_DEFAULTS: Json = {
    "type": "BPE",
    "dropout": None,
    "unk_token": None,
    "continuing_subword_prefix": None,
    "end_of_word_suffix": None,
    "fuse_unk": False,
    "byte_fallback": False,
    "ignore_merges": False,
}


class FinishedTokenizer:
    """A tokenizer.json, ours or anyone's, which never changes. Only this package knows its layout.

    Only `eval` meets models other than BPE; `vocab` and the facts about merges are for BPE.

    >>> tokenizer = FinishedTokenizer.of({"a": 0, "b": 1, "ab": 2, "ba": 3}, [("a", "b")])
    >>> tokenizer.encode("aab"), tokenizer.kinds
    ([0, 2], {0: 'alphabet', 1: 'alphabet', 2: 'learned', 3: 'unreachable'})
    """

    # The keys and added tokens that its file lists twice. Only one of each is loaded.
    repeated: Sequence[str] = ()
    # The roles that the file itself names, as `tokenizers` 1.0 can.
    roles: Mapping[str, str] = {}

    def __init__(self, document: Json) -> None:
        self._document = document
        model = document["model"]
        self.vocab: dict[str, int] = model["vocab"]
        # The model's options, such as `fuse_unk`.
        self.model = MODEL_DEFAULTS | {k: model[k] for k in model if k not in ("vocab", "merges")}
        # The normalizer, pre_tokenizer, post_processor and decoder. Each may be None.
        self.steps: Json = {part: document.get(part) for part in SEQUENCE_KEYS}
        self.truncation: Json | None = document.get("truncation")
        self.padding: Json | None = document.get("padding")
        # The entries of `added_tokens`, special or not, by their text.
        self.added: dict[str, Json] = {
            entry["content"]: entry for entry in document.get("added_tokens") or []
        }
        # The pipeline as it is written, and its steps in the normal form.
        self.pipeline = Pipeline.of_document(self.steps)
        normal = normal_pipeline(self.pipeline)
        self.normalizers, self.pre_tokenizers = normal.normalizers, normal.pre_tokenizers
        self.post_processors = flattened(self.steps["post_processor"])
        self.byte_level = self.pipeline.byte_level
        self.byte_fallback = bool(self.model["byte_fallback"])
        self.ignore_merges = bool(self.model["ignore_merges"])
        self.affixes = Affixes.of_model(self.model)
        self.prefix, self.suffix = self.affixes.prefix, self.affixes.suffix
        self.has_affixes = bool(self.affixes)

    @classmethod
    def of(cls, vocab: dict[str, int], merges: Sequence[tuple[str, str]], **parts: Any) -> Self:
        """A new BPE tokenizer. `parts` are those of `changed`."""
        empty: Json = {"version": "1.0", "truncation": None, "padding": None, "added_tokens": []}
        model = MODEL_DEFAULTS | {"vocab": vocab, "merges": merges}
        return cls(empty | dict.fromkeys(SEQUENCE_KEYS) | {"model": model}).changed(**parts)

    def changed(
        self, *, added: Iterable[Json] | None = None, model: Json | None = None, **steps: Any
    ) -> Self:
        """A copy with other added tokens, `steps` or padding. `model` changes only its keys."""
        tokens = {} if added is None else {"added_tokens": list(added)}
        new_model = self._document["model"] | (model or {})
        return type(self)(self._document | tokens | steps | {"model": new_model})

    @property
    def outline(self) -> Json:
        """The file without its vocabulary and merges, as export records store it."""
        return self.of({}, [])._document | self._document | {"model": self.model}

    @classmethod
    def of_outline(cls, outline: Json) -> Self:
        return cls(outline | {"model": outline["model"] | {"vocab": {}, "merges": []}})

    @cached_property
    def content(self) -> bytes:
        """The file. Unless it was parsed, these are the bytes that `tokenizers` would save."""
        return to_json(self._document, indent=2)

    @cached_property
    def loaded(self) -> Tokenizer:
        """In `tokenizers`, without truncation, padding or dropout."""
        if self.model["type"] != "BPE" or not self.added.keys() <= self.vocab.keys():
            return repeatable(Tokenizer.from_buffer(self.content))
        # Built from objects, a large model takes half the time and memory that its JSON does. The
        # rest of the file needs only the ids of the added tokens.
        added = {token: self.vocab[token] for token in self.added}
        loaded = Tokenizer.from_buffer(self.changed(model={"vocab": added, "merges": []}).content)
        options = {key: getattr(loaded.model, key) for key in MODEL_DEFAULTS.keys() - {"type"}}
        given = {key: value for key, value in options.items() if value is not None}
        loaded.model = BPE(self.vocab, self.merges, **given)
        return repeatable(loaded)

    @property
    def algorithm(self) -> str:
        return type(self.loaded.model).__name__

    @cached_property
    def ids(self) -> dict[str, int]:
        """Every token in id order, with the id that it has once loaded."""
        vocab = self.vocab if isinstance(self.vocab, dict) else self.loaded.get_vocab(False)
        ids = vocab | self.added_ids
        is_dense = list(ids.values()) == list(range(len(ids)))
        return ids if is_dense else dict(sorted(ids.items(), key=itemgetter(1, 0)))

    @cached_property
    def tokens(self) -> dict[int, str]:
        """By id, in order. Other people's files may have gaps, or give one id two names."""
        if len(tokens := dict(zip(self.ids.values(), self.ids, strict=True))) == len(self.ids):
            return tokens
        return {id_: self.loaded.id_to_token(id_) or "" for id_ in tokens}

    @property
    def id_limit(self) -> int:
        return next(reversed(self.ids.values()), -1) + 1

    @cached_property
    def added_ids(self) -> dict[str, int]:
        """The added tokens, special or not, in id order."""
        found = ((token, self.loaded.token_to_id(token)) for token in self.added)
        return dict(sorted(((t, id_) for t, id_ in found if id_ is not None), key=itemgetter(1, 0)))

    @cached_property
    def specials(self) -> dict[str, int]:
        added = self.added_ids.items()
        return {token: id_ for token, id_ in added if self.added[token].get("special")}

    @cached_property
    def unknown(self) -> str | None:
        """The token that the model gives for a character that its alphabet lacks."""
        by_id = self.model.get("unk_id")
        return self.model.get("unk_token") if by_id is None else self.tokens.get(by_id)

    @cached_property
    def fallback_tokens(self) -> set[str]:
        return self.ids.keys() & FALLBACK_TOKENS if self.byte_fallback else set()

    @cached_property
    def kinds(self) -> dict[int, Kind]:
        """By id. Which special tokens are `reserved` slots is known only to the folder."""
        kinds: dict[int, Kind] = dict.fromkeys(self.tokens, "learned")
        others = (self.ids.keys() - self.first_merge.keys()).union(
            self.added_ids, self.fallback_tokens
        )
        for token in others | (self.ids.keys() & {self.unknown}):
            kinds[self.ids[token]] = self._kind(self.tokens[self.ids[token]])
        return kinds

    def _kind(self, token: str) -> Kind:
        if token == self.unknown:
            return "special"
        if token in self.fallback_tokens:
            return "alphabet"
        if token in self.added:
            return "special" if token in self.specials else "added"
        if token in self.first_merge:
            return "learned"
        if len(self._bare(token)) == 1:
            return "alphabet"
        if token in self.fillers:
            return "filler"
        # BPE makes a longer token only by a merge, unless it may look up whole words.
        return "unreachable" if self.algorithm == "BPE" and not self.ignore_merges else "learned"

    @cached_property
    def fillers(self) -> set[str]:
        named = set(filter(_FILLER.fullmatch, self.ids if "<|filler_" in "".join(self.ids) else ()))
        return named and named - self.added.keys() - self.first_merge.keys()

    @cached_property
    def ordinary(self) -> list[str]:
        """The alphabet and the learned tokens, reachable or not, in id order."""
        others = {*self.added, *self.fillers, *self.fallback_tokens, self.unknown}
        return list(filterfalse(others.__contains__, self.ids))

    @cached_property
    def merges(self) -> list[tuple[str, str]]:
        return merge_pairs(self._document["model"].get("merges", []))

    def joined(self, left: str, right: str) -> str:
        """The token that a merge spells."""
        return self.affixes.joined(left, right)

    def merge_results(self) -> Iterator[str]:
        return starmap(self.joined if self.prefix else add, self.merges)

    @cached_property
    def first_merge(self) -> dict[str, int]:
        """The rank of the first merge that spells each token."""
        spelled = list(self.merge_results())
        return dict(zip(reversed(spelled), reversed(range(len(spelled))), strict=True))

    @cached_property
    def merge_ids(self) -> Int64s:
        """A row for each merge: the ids of its left part, its right part and its result."""
        id_of = self.vocab.__getitem__
        pairs = np.fromiter(map(id_of, chain.from_iterable(self.merges)), np.int64).reshape(-1, 2)
        return np.column_stack([pairs, np.fromiter(map(id_of, self.merge_results()), np.int64)])

    @cached_property
    def _merges_alone(self) -> BPE:
        return BPE(self.vocab, [] if self.has_affixes else self.merges)

    def subwords(self, word: str) -> list[str]:
        """The tokens that the merges make of one word. Empty if the alphabet cannot spell it."""
        found = [token.value for token in self._merges_alone.tokenize(word)]
        return found if "".join(found) == word else []

    @cached_property
    def missing_bytes(self) -> list[int]:
        """The bytes of UTF-8 that have no token of their own."""
        spelling = STAND_IN if self.byte_level else dict(enumerate(FALLBACK_TOKENS))
        return [byte for byte in _UTF_8_BYTES if spelling[byte] not in self.vocab]

    @cached_property
    def framing(self) -> tuple[list[int], list[int]]:
        """The ids that the post-processor puts before and after a text."""
        ids = self.framed()
        place = ids.index(None) if None in ids else len(ids)
        return [n for n in ids[:place] if n is not None], [n for n in ids[place:] if n is not None]

    def framed(self, is_pair: bool = False) -> list[int | None]:
        """The ids that the post-processor makes of a text or a pair, with None for each text."""
        model = {"type": "BPE", "vocab": {"a": 0}, "merges": []}
        probe = bare_tokenizer(post_processor=self.steps["post_processor"], model=model)
        encoding = probe.encode("a", "a" if is_pair else None)
        pairs = zip(encoding.ids, encoding.special_tokens_mask, strict=True)
        return [id_ if is_added else None for id_, is_added in pairs]

    def bytes_of(self, token: str) -> bytes:
        """The bytes of text that a token stands for."""
        if token in self.fallback_tokens:
            return bytes([int(token[3:5], 16)])
        if token in self.added:
            return token.encode()
        if self.byte_level:
            return from_stand_ins(self._bare(token)) or token.encode()
        return token.replace(self._space, " ").encode()

    @cached_property
    def token_bytes(self) -> dict[int, bytes]:
        """By id, the text that a token stands for, without its affixes."""
        tokens = list(self.tokens.values())
        if self.has_affixes:
            tokens = [token if token in self.added else self._bare(token) for token in tokens]
        if not self.byte_level:
            return dict(zip(self.tokens, map(self.bytes_of, tokens), strict=True))
        spelled = dict(zip(self.tokens, all_from_stand_ins(tokens), strict=True))
        others = (*self.added_ids, *self.fallback_tokens)
        return spelled | {self.ids[token]: self.bytes_of(token) for token in others}

    def text_of(self, token: str) -> str | None:
        """A text that spells an ordinary token; None if it holds only a part of a character."""
        if not self.byte_level:
            return token.replace(self._space, " ")
        data = from_stand_ins(token)
        try:
            return None if data is None else data.decode()
        except UnicodeDecodeError:
            return None

    @cached_property
    def _space(self) -> str:
        """The character that stands for a space in its tokens."""
        return (Pipeline(self.normalizers, self.pre_tokenizers, []).space_marker() or " ")[0]

    def _bare(self, token: str) -> str:
        return self.affixes.parse(token)[0] if self.has_affixes else token

    def normalized(self, text: str) -> str:
        return normalized(self.loaded, text)

    def words(self, text: str) -> list[str]:
        """What the normalizer and the pre-tokenizer make of a text."""
        return pre_tokenized(self.loaded, self.normalized(text))

    def encode(self, text: str) -> list[int]:
        """The ids of a text, without those that the post-processor adds."""
        ids: list[int] = self.loaded.encode(text, add_special_tokens=False).ids
        return ids

    def decode(self, ids: list[int]) -> str:
        """The text of `ids`, special tokens included."""
        return str(self.loaded.decode(ids, skip_special_tokens=False))


def merge_pairs(merges: list[Any]) -> list[tuple[str, str]]:
    """Merges as pairs. Older files spell each as "left right", perhaps under a header."""
    kinds = set(map(type, merges))
    if str in kinds:
        merges = [line.split(" ") for line in merges if not line.startswith("#version")]
    return merges if kinds == {tuple} else list(map(tuple, merges))


def repeatable(loaded: Tokenizer) -> Tokenizer:
    loaded.no_truncation()
    loaded.no_padding()
    if isinstance(loaded.model, BPE):
        loaded.model.dropout = None
    return loaded
