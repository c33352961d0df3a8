"""A tokenizer.json document, with the facts about it that exports and checks ask for."""

import json
import re
from functools import cached_property

from tokenizers import Tokenizer
from tokenizers.models import BPE

from tok_train.runtime.json_files import Json
from tok_train.tokenizer.byte_alphabet import FALLBACK_TOKENS, STAND_IN, from_stand_ins
from tok_train.tokenizer.pipeline import flattened

ROLES = ("bos", "eos", "pad", "unk", "sep", "cls", "mask")

_FILLER = re.compile(r"<\|filler_\d+\|>")
_UTF_8_BYTES = [byte for byte in range(0xF5) if byte not in (0xC0, 0xC1)]


def content_of(entry: object) -> str | None:
    """The text of a token in a config file, which spells it bare or as an object."""
    content = entry.get("content") if isinstance(entry, dict) else entry
    return content if isinstance(content, str) else None


def roles_of(config: Json) -> dict[str, str]:
    named = {role: content_of(config.get(f"{role}_token")) for role in ROLES}
    return {role: token for role, token in named.items() if token}


def loaded(document: Json) -> Tokenizer:
    """The document as a tokenizer that gives the whole of a text, the same way each time."""
    model = document["model"] | {"dropout": None}
    steady = document | {"model": model, "truncation": None, "padding": None}
    tokenizer: Tokenizer = Tokenizer.from_str(json.dumps(steady))
    return tokenizer


class Vocabulary:
    """The document must not change while this is in use."""

    def __init__(self, document: Json) -> None:
        self.document = document
        self.model: Json = document["model"]
        self.vocab: dict[str, int] = self.model["vocab"]
        self.added: dict[str, Json] = {
            entry["content"]: entry for entry in document.get("added_tokens") or []
        }
        self.normalizers = flattened(document.get("normalizer"))
        self.pre_tokenizers = flattened(document.get("pre_tokenizer"))
        steps = self.normalizers + self.pre_tokenizers
        self.byte_level = any(step["type"] == "ByteLevel" for step in steps)
        self.byte_fallback = bool(self.model.get("byte_fallback"))
        self.ignore_merges = bool(self.model.get("ignore_merges"))
        self.has_affixes = bool(
            self.model.get("continuing_subword_prefix") or self.model.get("end_of_word_suffix")
        )

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return loaded(self.document)

    @cached_property
    def merges(self) -> list[tuple[str, str]]:
        return merge_pairs(self.document)

    @cached_property
    def ids(self) -> dict[str, int]:
        """Every token in id order, with the id that it has once loaded."""
        ids = self.tokenizer.get_vocab(with_added_tokens=True)
        return dict(sorted(ids.items(), key=lambda item: (item[1], item[0])))

    @cached_property
    def specials(self) -> dict[str, int]:
        special = {token for token, entry in self.added.items() if entry.get("special")}
        return {token: id_ for token, id_ in self.ids.items() if token in special}

    @cached_property
    def fillers(self) -> set[str]:
        named = {token for token in self.vocab if _FILLER.fullmatch(token)} - self.added.keys()
        return {token for token in named if self.pieces(token) != [token]}

    @cached_property
    def fallback_tokens(self) -> set[str]:
        return self.vocab.keys() & FALLBACK_TOKENS if self.byte_fallback else set()

    @cached_property
    def ordinary(self) -> list[str]:
        """The alphabet and the learned tokens, in id order."""
        others = {*self.added, *self.fillers, *self.fallback_tokens, self.model.get("unk_token")}
        return [token for token in self.ids if token not in others]

    @cached_property
    def reachable(self) -> set[str]:
        """The entries of `model.vocab` that the merges build from their own symbols.

        A token that its own text does not become is built inside no other text either.
        """
        return {token for token in self.vocab if self.pieces(token) == [token]}

    @cached_property
    def missing_bytes(self) -> list[int]:
        """The bytes of UTF-8 that have no token of their own."""
        spelling = STAND_IN if self.byte_level else dict(enumerate(FALLBACK_TOKENS))
        return [byte for byte in _UTF_8_BYTES if spelling[byte] not in self.vocab]

    @cached_property
    def framing(self) -> tuple[list[int], list[int]]:
        """The ids that the post-processor puts before and after a text."""
        probe = Tokenizer(BPE({"a": 0}, []))
        if self.tokenizer.post_processor is not None:
            probe.post_processor = self.tokenizer.post_processor
        encoding = probe.encode("a")
        mask = encoding.special_tokens_mask
        place = mask.index(0) if 0 in mask else len(mask)
        return encoding.ids[:place], encoding.ids[place + 1 :]

    @cached_property
    def _merges_alone(self) -> BPE:
        return BPE(self.vocab, [] if self.has_affixes else self.merges)

    def pieces(self, token: str) -> list[str]:
        """What the merges make of one word; nothing if a symbol of it is not in the alphabet."""
        pieces = [piece.value for piece in self._merges_alone.tokenize(token)]
        return pieces if "".join(pieces) == token else []

    def text_of(self, token: str) -> str | None:
        """A text that spells an ordinary token; None if it holds only a part of a character."""
        if not self.byte_level:
            return token.replace("▁", " ")
        data = from_stand_ins(token)
        try:
            return None if data is None else data.decode()
        except UnicodeDecodeError:
            return None

    def normalized(self, text: str) -> str:
        normalizer = self.tokenizer.normalizer
        return text if normalizer is None else str(normalizer.normalize_str(text))

    def encode(self, text: str) -> list[int]:
        ids: list[int] = self.tokenizer.encode(text, add_special_tokens=False).ids
        return ids


def merge_pairs(document: Json) -> list[tuple[str, str]]:
    """The merges of a tokenizer.json, which older files spell as "left right"."""
    merges = document["model"].get("merges", [])
    pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in merges)
    return [(left, right) for left, right in pairs]


MOST_IDS = 16_000_000
