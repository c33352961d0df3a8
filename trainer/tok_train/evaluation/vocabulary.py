"""What each id of a tokenizer is for, and which bytes it stands for."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from tok_train.runtime.errors import TokTrainError
from tok_train.storage.locating import StoredTokenizer
from tok_train.storage.manifest import MANIFEST
from tok_train.tokenizer.byte_alphabet import FALLBACK_TOKENS, from_stand_ins
from tok_train.tokenizer.finished import MOST_IDS, merge_pairs
from tok_train.tokenizer.pipeline import flattened

Kind = Literal["special", "reserved", "added", "alphabet", "learned", "filler"]

_FALLBACK_BYTES = {token: bytes([byte]) for byte, token in enumerate(FALLBACK_TOKENS)}
# How published tokenizers name spare slots: <|reserved_special_token_3|>, [unused12], <unused0>.
_SPARE_SLOT = re.compile(r"[<\[]\|?\w*(reserved|unused|placeholder)\w*\d\|?[>\]]", re.IGNORECASE)


@dataclass(frozen=True)
class IdRange:
    kind: Kind
    first: int
    last: int

    @property
    def size(self) -> int:
        return self.last - self.first + 1


class Vocabulary:
    def __init__(self, stored: StoredTokenizer) -> None:
        self._stored = stored
        tokenizer, model = stored.tokenizer, stored.document["model"]
        self.algorithm = type(tokenizer.model).__name__
        self.added = tokenizer.get_added_tokens_decoder()
        self.ids: dict[str, int] = tokenizer.get_vocab()
        # In id order. Other people's files may have gaps, or give one id two names.
        self.tokens: dict[int, str] = {
            id_: tokenizer.id_to_token(id_) or "" for id_ in sorted(set(self.ids.values()))
        }
        self.id_limit = max(self.tokens, default=-1) + 1
        if not 0 < self.id_limit <= MOST_IDS:
            raise TokTrainError(
                f"{stored.reference} has no tokens, or an id of {MOST_IDS:,} or more. "
                "Restore it from its source."
            )

        self.prefix: str = model.get("continuing_subword_prefix") or ""
        self.suffix: str = model.get("end_of_word_suffix") or ""
        self.unknown: str | None = model.get("unk_token") or self.tokens.get(model.get("unk_id"))
        self.ignores_merges = bool(model.get("ignore_merges"))
        self.fallback_bytes = _FALLBACK_BYTES if model.get("byte_fallback") else {}
        self._byte_level = any(
            step.get("type") == "ByteLevel"
            for stage in ("normalizer", "pre_tokenizer", "decoder")
            for step in flattened(stored.document.get(stage))
        )

    def __len__(self) -> int:
        return len(self.tokens)

    @cached_property
    def merges(self) -> list[tuple[str, str]]:
        return merge_pairs(self._stored.document)

    def joined(self, left: str, right: str) -> str:
        return left + right[len(self.prefix) :]

    @cached_property
    def first_merge(self) -> dict[str, int]:
        """The rank of the first merge that spells each token."""
        ranks: dict[str, int] = {}
        for rank, pair in enumerate(self.merges):
            ranks.setdefault(self.joined(*pair), rank)
        return ranks

    def bytes_of(self, id_: int) -> bytes:
        token = self.tokens[id_]
        if token in self.fallback_bytes:
            return self.fallback_bytes[token]
        if id_ in self.added:
            return token.encode()
        if self._byte_level:
            return from_stand_ins(self._bare(token)) or token.encode()
        return token.replace("▁", " ").encode()

    def _bare(self, token: str) -> str:
        return token.removesuffix(self.suffix).removeprefix(self.prefix) or token

    @cached_property
    def kinds(self) -> dict[int, Kind]:
        reserved = self._reserved()
        return {id_: "reserved" if id_ in reserved else self._kind(id_) for id_ in self.tokens}

    def _reserved(self) -> set[int]:
        free = (self._stored.sibling(MANIFEST) or {}).get("reserved_free")
        if isinstance(free, dict):
            return {
                self.ids[token] for token, id_ in free.items() if self.ids.get(token, -1) == id_
            }
        return {
            id_
            for id_, token in self.tokens.items()
            if _SPARE_SLOT.fullmatch(token) and token not in self.first_merge
        }

    def _kind(self, id_: int) -> Kind:
        token = self.tokens[id_]
        if token == self.unknown:
            return "special"
        if token in self.fallback_bytes:
            return "alphabet"
        if id_ in self.added:
            return "special" if self.added[id_].special else "added"
        if token in self.first_merge:
            return "learned"
        if len(self._bare(token)) == 1:
            return "alphabet"
        # BPE makes a longer token only by a merge, unless it may look up whole words.
        return "filler" if self.algorithm == "BPE" and not self.ignores_merges else "learned"

    def layout(self) -> list[IdRange]:
        """The runs of neighbouring ids of one kind."""
        ranges: list[IdRange] = []
        for id_, kind in self.kinds.items():
            extends = ranges and ranges[-1].kind == kind and ranges[-1].last == id_ - 1
            ranges.append(IdRange(kind, ranges.pop().first if extends else id_, id_))
        return ranges
