"""A BPE model as arrays, and the kernel code that encodes one word as `tokenizers` does."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from tok_train.encoding.encoder import Encoder, MergeTable, Workspace, merge_word
from tok_train.encoding.pair_table import ABSENT, look_up, pair_table
from tok_train.merging.cells import GAP, Spelled
from tok_train.runtime.arrays import Bytes, Int32s, Int64s
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import helper
from tok_train.splitting.pieces import copy_bytes, decode
from tok_train.splitting.unsupported import Unsupported
from tok_train.tokenizer.affixes import CONTINUES, ENDS
from tok_train.tokenizer.byte_alphabet import FALLBACK_TOKENS, from_stand_ins
from tok_train.tokenizer.finished import FinishedTokenizer

# The roots of the trie: whole words, and added tokens before and after normalizing.
WORD_ROOT, ADDED_ROOT, NORMALIZED_ROOT = range(3)
# In the trie, the "byte" that leads from a node to the id of the text that ends there.
_END = 256


class WordModel(NamedTuple):
    merges: MergeTable
    # A pair table from (form, byte or code point) to a symbol's id.
    alphabet: Int64s
    # A pair table from (node, byte) to the next node, for texts that are looked up whole.
    trie: Int64s
    byte_level: bool
    prefix: Bytes
    suffix: Bytes
    # By byte, the id of its fallback token. This and `unknown` are ABSENT where there is none.
    fallback: Int32s
    unknown: int
    fuses_unknown: bool

    @classmethod
    def of(cls, tokenizer: FinishedTokenizer) -> "WordModel":
        """Raises Unsupported for a model that the kernel would not encode exactly."""
        _require_support(tokenizer)
        vocab = tokenizer.vocab
        fallback = [vocab.get(token, ABSENT) for token in FALLBACK_TOKENS]
        return cls(
            Encoder(tokenizer.merge_ids).table,
            pair_table(list(_symbols(tokenizer))),
            pair_table(_trie(_whole_texts(tokenizer))),
            tokenizer.byte_level,
            np.frombuffer(bytearray(tokenizer.prefix.encode()), np.uint8),
            np.frombuffer(bytearray(tokenizer.suffix.encode()), np.uint8),
            np.array(fallback if tokenizer.byte_fallback else [ABSENT] * 256, np.int32),
            ABSENT if tokenizer.unknown is None else vocab.get(tokenizer.unknown, ABSENT),
            bool(tokenizer.model.get("fuse_unk")),
        )

    def most_symbols(self, size: int) -> int:
        """The most symbols in `size` bytes of text. Byte fallback spells out affixes too."""
        return size * (1 + len(self.prefix) + len(self.suffix))


@lru_cache(maxsize=1)
def reachable(tokenizer: FinishedTokenizer) -> set[str]:
    """The entries of `model.vocab` that the merges build from their own symbols.

    If a token's own text does not encode to it, then no other text does.
    """
    return tokenizer.vocab.keys() - {"", *_unreachable(tokenizer)}


@lru_cache(maxsize=1)
def _unreachable(tokenizer: FinishedTokenizer) -> list[str]:
    vocab = tokenizer.vocab
    tokens = list(filter(None, vocab))
    ids = np.fromiter(compress(vocab.values(), vocab), np.int64)
    merged = Encoder(tokenizer.merge_ids)(spell(tokenizer, tokens))
    is_built = (np.diff(merged.ends, prepend=0) == 1) & (merged.symbols[merged.ends - 1] == ids)
    return list(compress(tokens, (~is_built).tolist()))


def spell(
    tokenizer: FinishedTokenizer,
    parts: Sequence[str],
    starts_word: Sequence[bool] | slice = slice(None),
    ends_word: Sequence[bool] | slice = slice(None),
) -> Spelled:
    """Parts of words, by default whole ones, as symbol ids. GAP is one that the alphabet lacks."""
    lengths = np.fromiter(map(len, parts), np.int64)
    ends = lengths.cumsum()
    keys = 4 * np.frombuffer("".join(parts).encode("utf-32-le"), "<u4") + CONTINUES
    keys[(ends - lengths)[starts_word]] -= CONTINUES
    keys[(ends - 1)[ends_word]] += ENDS
    ids = np.zeros(keys.max(initial=0) + 1, np.int32)
    for key in np.flatnonzero(np.bincount(keys)).tolist():
        ids[key] = tokenizer.vocab.get(tokenizer.affixes.marked(chr(key // 4), key % 4), GAP)
    return Spelled(ids[keys], ends, np.ones_like(ends))


def _require_support(tokenizer: FinishedTokenizer) -> None:
    if tokenizer.algorithm != "BPE":
        raise Unsupported(f"the {tokenizer.algorithm} model")
    if len(tokenizer.ids) > len(tokenizer.tokens):
        raise Unsupported("tokens that share an id")
    if tokenizer.byte_level and not tokenizer.has_affixes and not tokenizer.missing_bytes:
        return
    if tokenizer.unknown is not None and tokenizer.unknown not in tokenizer.vocab:
        raise Unsupported("an unk_token that is not in the vocabulary")
    if tokenizer.byte_level and tokenizer.byte_fallback:
        raise Unsupported("byte_fallback after ByteLevel")


def _symbols(tokenizer: FinishedTokenizer) -> Iterator[tuple[int, int, int]]:
    """(form, byte or code point, id) for each symbol of the alphabet."""
    longest = len(tokenizer.prefix) + 1 + len(tokenizer.suffix)
    is_short = np.fromiter(map(len, tokenizer.vocab), np.int64) <= longest
    for token, id_ in compress(tokenizer.vocab.items(), is_short.tolist()):
        for form in range(4):
            character = token[len(tokenizer.prefix) if form & CONTINUES else 0 :][:1]
            symbol = from_stand_ins(character) if tokenizer.byte_level else character
            if symbol and token == tokenizer.affixes.marked(character, form):
                yield form, ord(symbol), id_


def _trie(texts: Iterator[tuple[int, bytes, int]]) -> list[tuple[int, int, int]]:
    edges: dict[tuple[int, int], int] = {}
    for node, text, id_ in texts:
        for byte in text:
            node = edges.setdefault((node, byte), NORMALIZED_ROOT + 1 + len(edges))
        if edges.setdefault((node, _END), id_) != id_:
            raise Unsupported("added tokens that are equal once normalized")
    return [(*edge, target) for edge, target in edges.items()]


def _whole_texts(tokenizer: FinishedTokenizer) -> Iterator[tuple[int, bytes, int]]:
    """(root, text, id) for the added tokens, and the words for which `ignore_merges` matters."""
    for id_, added in tokenizer.loaded.get_added_tokens_decoder().items():
        if added.normalized:
            yield NORMALIZED_ROOT, tokenizer.normalized(added.content).encode(), id_
        else:
            yield ADDED_ROOT, added.content.encode(), id_
    if tokenizer.ignore_merges:
        for token in _unreachable(tokenizer):
            if text := from_stand_ins(token) if tokenizer.byte_level else token.encode():
                yield WORD_ROOT, text, tokenizer.vocab[token]


@helper
def find_whole(model: WordModel, node: int, text: Bytes, start: int, end: int) -> int:
    """The id of text[start:end] under one root of the trie, or ABSENT."""
    while start < end and node != ABSENT:
        node, start = look_up(model.trie, node, at(text, start)), start + 1
    return look_up(model.trie, node, _END)


@helper
def encode_word(
    model: WordModel, text: Bytes, start: int, end: int, ids: Int32s, size: int, space: Workspace
) -> int:
    """Append the tokens of text[start:end] to ids[:size], and return the new size."""
    whole = find_whole(model, WORD_ROOT, text, start, end)
    if whole != ABSENT:
        put(ids, size, whole)
        return size + 1
    stop = _append_symbols(model, text, start, end, ids, size)
    return merge_word(model.merges, ids, size, stop, space)


@helper
def _append_symbols(
    model: WordModel, text: Bytes, start: int, end: int, ids: Int32s, size: int
) -> int:
    """Append a word's symbols. An unknown character is dropped if no token can stand for it.

    As in `tokenizers`, an unknown token is held back until the next symbol of the alphabet, so
    fallback bytes in between come before it.
    """
    position, holds_unknown = start, False
    while position < end:
        code, width = (at(text, position), 1) if model.byte_level else decode(text, position)
        form = CONTINUES * (position > start) | ENDS * (position + width == end)
        symbol = look_up(model.alphabet, form, code)
        if symbol != ABSENT:
            size = _append_if(holds_unknown, model.unknown, ids, size)
            put(ids, size, symbol)
            size, holds_unknown = size + 1, False
        else:
            spelled = _fall_back(model, form, text, position, position + width, ids, size)
            if spelled:
                size = spelled
            elif model.unknown != ABSENT:
                is_due = holds_unknown & (not model.fuses_unknown)
                size, holds_unknown = _append_if(is_due, model.unknown, ids, size), True
        position += width
    return _append_if(holds_unknown, model.unknown, ids, size)


@helper
def _append_if(condition: bool, id_: int, ids: Int32s, size: int) -> int:
    if condition:
        put(ids, size, id_)
    return size + condition


@helper
def _fall_back(
    model: WordModel, form: int, text: Bytes, start: int, end: int, ids: Int32s, size: int
) -> int:
    """Append a token for each byte of a symbol. Returns the new size, or 0 if one is missing."""
    stop = size
    if form & CONTINUES:
        stop = copy_bytes(model.prefix, 0, len(model.prefix), ids, stop)  # type: ignore[arg-type]
    stop = copy_bytes(text, start, end, ids, stop)  # type: ignore[arg-type]
    if form & ENDS:
        stop = copy_bytes(model.suffix, 0, len(model.suffix), ids, stop)  # type: ignore[arg-type]
    for place in range(size, stop):
        put(ids, place, at(model.fallback, at(ids, place)))
        if at(ids, place) == ABSENT:
            return 0
    return stop
