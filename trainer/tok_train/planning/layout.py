"""Which token gets which id.

Declared tokens get the ids that the recipe gives them. The alphabet, the learned tokens and fillers
take the rest, in that order. Ids are given only after training, so they never change a merge.
"""

import itertools
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple

from tok_train.recipe.schema import Recipe
from tok_train.recipe.tokens import Block, Token
from tok_train.runtime.errors import Key, KeyProblem
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import quoted
from tok_train.tokenizer.byte_alphabet import BYTE_ALPHABET, FALLBACK_TOKENS, from_stand_ins
from tok_train.tokenizer.finished import FILLER
from tok_train.tokenizer.pipeline import added_token
from tok_train.tokenizer.slots import is_numbered, slot_name
from tok_train.verification.gate import Refusal


class Declared(NamedTuple):
    content: str
    # special, added, reserved (special or not), byte fallback or base
    kind: str
    key: Key
    # Its entry in `added_tokens`, without the id. None for an ordinary part of the vocabulary.
    added: Json | None = None


@dataclass
class Arrangement:
    # Both by id.
    tokens: list[str]
    kinds: list[str]
    added_tokens: list[Json]

    @property
    def added_ids(self) -> dict[str, int]:
        return {token["content"]: token["id"] for token in self.added_tokens}


class Layout:
    def __init__(
        self, recipe: Recipe, byte_level: bool, inherited: Sequence[Declared] = ()
    ) -> None:
        """`inherited` are the tokens of a base, which keep the first ids."""
        self._byte_level = byte_level
        self._if_short = recipe.if_short
        self._multiple = recipe.vocab_multiple
        self.size = self._rounded(recipe.vocab_size)
        # How many inherited tokens will give up their ids; and, once chosen, which ones.
        self._to_release = recipe.base.replace if recipe.base else 0
        self._released: dict[str, tuple[int, Declared]] = {}
        blocks = [
            (block.at, list(_block(block, n))) for n, block in enumerate(recipe.special_tokens)
        ]
        added = [
            (token.id, _declared(token, ("added_tokens", n), normalized=True, special=False))
            for n, token in enumerate(recipe.added_tokens)
        ]
        if blocks and blocks[0][0] == len(inherited):
            blocks[0] = ("start", blocks[0][1])
        heads = [tokens for place, tokens in blocks if place == "start"]
        if recipe.model.byte_fallback:
            at = recipe.model.byte_fallback_at
            key = ("model", "byte_fallback" if at is None else "byte_fallback_at")
            fallback = [Declared(token, "byte fallback", key) for token in FALLBACK_TOKENS]
            if at is None:
                heads.insert(1, fallback)
            else:
                blocks.append((at, fallback))
        self._pinned = list(enumerate(itertools.chain(inherited, *heads)))
        for place, tokens in blocks:
            if isinstance(place, int):
                self._pinned += enumerate(tokens, place)
        self._pinned += [(number, token) for number, token in added if number is not None]
        self._last = [token for number, token in added if number is None]
        self._last += [token for place, tokens in blocks if place == "end" for token in tokens]

        self.declared: dict[str, Declared] = {}
        for token in [token for _, token in self._pinned] + self._last:
            self._declare(token)
        self.room(BYTE_ALPHABET if byte_level else [])
        self._places(self.size)

    @property
    def added_tokens(self) -> list[Json]:
        return [token.added for token in self.declared.values() if token.added]

    def without(self, tokens: Collection[str]) -> "Layout":
        """A layout in which new tokens take the ids of these inherited ones."""
        new = copy(self)
        new._released = {one.content: (n, one) for n, one in self._pinned if one.content in tokens}
        new._pinned = [(n, one) for n, one in self._pinned if one.content not in tokens]
        new.declared = {name: one for name, one in self.declared.items() if name not in tokens}
        new._to_release = 0
        return new

    def room(self, alphabet: Sequence[str]) -> int:
        """How many merges fit beside this alphabet."""
        new = [symbol for symbol in alphabet if symbol not in self.declared]
        for token in filter(None, map(self.declared.get, alphabet)):
            if token.kind in ("special", "reserved"):
                raise KeyProblem(
                    token.key,
                    f"{quoted(token.content)} is a symbol of the alphabet, so ordinary text needs "
                    "its id. Give the special token a longer name, or list it in `added_tokens`.",
                )
        taken = len(self.declared) - self._to_release
        least = taken + len(new)
        if least > self.size:
            is_limitable = new and not self._byte_level
            raise KeyProblem(
                ("vocab_size",),
                f"{self.size:,} is too small for the {taken:,} ids that are declared "
                f"or inherited and an alphabet of {len(new):,}. Set it to {least} or more"
                + (", or set `model.alphabet_limit`." if is_limitable else "."),
            )
        return self.size - least

    def arrange(self, alphabet: Sequence[str], learned: Sequence[str]) -> Arrangement:
        size = self._final_size(self.size - self.room(alphabet) + len(learned))
        return self._fill(size, alphabet, learned)

    def preview(self, alphabet: Sequence[str]) -> Arrangement:
        """Before training: fillers stand where the learned tokens will."""
        return self._fill(self.size, alphabet, [])

    def added_ids(self) -> dict[str, int]:
        """The ids of the added tokens, as they will be unless the vocabulary shrinks."""
        return {token.content: n for n, token in self._places(self.size).items() if token.added}

    def _rounded(self, size: int) -> int:
        return -(-size // self._multiple) * self._multiple

    def _declare(self, token: Declared) -> None:
        shown = quoted(token.content)
        if earlier := self.declared.get(token.content):
            raise KeyProblem(
                token.key, f"{shown} is there already, as a {earlier.kind} token. Remove one."
            )
        self.declared[token.content] = token
        if token.kind == "base":
            return
        if self._byte_level and from_stand_ins(token.content) not in (None, token.content.encode()):
            raise KeyProblem(
                token.key,
                f"{shown} would decode as garbage: a byte-level decoder reads its accented letters "
                "as single bytes. Spell it in ASCII.",
            )

    def _places(self, size: int) -> dict[int, Declared]:
        places: dict[int, Declared] = {}
        for number, token in (*enumerate(self._last, size - len(self._last)), *self._pinned):
            if number >= size:
                raise KeyProblem(
                    token.key,
                    f"{quoted(token.content)} would have id {number}, but ids end at {size - 1}. "
                    "Move it, or raise `vocab_size`.",
                )
            if other := places.get(number):
                raise KeyProblem(
                    token.key,
                    f"{quoted(other.content)} and {quoted(token.content)} would both have id "
                    f"{number}. Move one of them.",
                )
            places[number] = token
        return places

    def _final_size(self, reached: int) -> int:
        if reached == self.size or self._if_short == "pad":
            return self.size
        short = f"the corpus runs out of merges at {reached:,} of {self.size:,} ids"
        if self._if_short == "error":
            advice = (
                f"Give it more text, set `vocab_size: {reached}`, or set `if_short: pad` "
                "(fillers keep every id in place) or `if_short: shrink`."
            )
            raise Refusal([f"{short}. {advice}"])
        size = self._rounded(reached)
        for number, token in self._pinned:
            if number >= size - len(self._last):
                reason = (
                    f"{short}, and cannot shrink while {quoted(token.content)} keeps id {number}"
                )
                raise Refusal([f"{reason}. Give it more text, or set `if_short: pad`."])
        return size

    def _fill(self, size: int, alphabet: Sequence[str], learned: Sequence[str]) -> Arrangement:
        symbols = [symbol for symbol in alphabet if symbol not in self.declared]
        # A token that was released and then learned again returns to its own id.
        returned = dict(map(self._released.__getitem__, self._released.keys() & learned))
        learned = (
            [token for token in learned if token not in self._released] if returned else learned
        )
        tokens = [*symbols, *learned]
        kinds = ["alphabet"] * len(symbols) + ["learned"] * len(learned)
        if (missing := size - len(self.declared) - len(returned) - len(tokens)) > 0:
            used = {*tokens, *self.declared, *self._released}
            names = (FILLER.format(number) for number in itertools.count())
            tokens += itertools.islice((name for name in names if name not in used), missing)
            kinds += ["filler"] * missing
        places = self._places(size) | returned
        flowing_tokens, flowing_kinds = iter(tokens), iter(kinds)
        tokens, kinds = [], []
        for number in sorted(places):
            tokens += [
                *itertools.islice(flowing_tokens, number - len(tokens)),
                places[number].content,
            ]
            kinds += [*itertools.islice(flowing_kinds, number - len(kinds)), places[number].kind]
        tokens += itertools.islice(flowing_tokens, size - len(tokens))
        kinds += itertools.islice(flowing_kinds, size - len(kinds))
        added = [{"id": n} | entry for n in sorted(places) if (entry := places[n].added)]
        return Arrangement(tokens, kinds, added)


def _declared(token: Token, key: Key, **defaults: bool) -> Declared:
    """`defaults` are the flags of a token that does not say."""
    flags = defaults | token.model_dump(exclude={"id"}, exclude_none=True)
    entry = added_token(token.content) | flags
    return Declared(token.content, "special" if entry["special"] else "added", key, entry)


def _block(block: Block, number: int) -> Iterator[Declared]:
    key = ("special_tokens", number)
    for index, token in enumerate(block.tokens):
        yield _declared(token, (*key, "tokens", index))
    reserve, at_reserve = block.reserve, (*key, "reserve")
    if reserve is None:
        return
    if not is_numbered(reserve.pattern):
        raise KeyProblem(
            (*at_reserve, "pattern"), "put {i} where the number goes: '<|reserved_{i}|>'."
        )
    slots = range(reserve.first, reserve.first + reserve.count)
    for slot in reserve.names:
        if slot not in slots:
            raise KeyProblem(
                (*at_reserve, "names", slot),
                f"there is no such slot. Use {slots.start} to {slots.stop - 1}.",
            )
    for slot in slots:
        if name := reserve.names.get(slot):
            place = (*at_reserve, "names", slot)
            yield _declared(Token(content=name), place, special=reserve.special)
        else:
            name = slot_name(reserve.pattern, slot)
            entry = added_token(name) | {"special": reserve.special}
            yield Declared(name, "reserved", at_reserve, entry)
