"""Finds the texts that do not decode back from their ids. It uses the fastest way that is exact:

1. Compare lengths (over 10 GB/s). With ByteLevel at both ends, each token decodes to the bytes that
   it was made of. Text that was only cut into words can then only lose bytes, so it is exact if its
   tokens' lengths add up to its own.
2. Decode in a kernel (770 MB/s), for the usual decoders, which treat each token by itself. They
   replace broken UTF-8 by U+FFFD and the kernel does not, so a text that holds U+FFFD and seems to
   differ is left undecided.
3. Decode the remaining texts with `tokenizers` (11 MB/s).
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from tok_train.corpus.batch import Batch
from tok_train.encoding.spellings import FIRST, LAST, PADDING, Spellings
from tok_train.encoding.text_encoder import Encoded, TextEncoder
from tok_train.runtime.arrays import Bytes, Int32s, Int64s
from tok_train.runtime.kernels.intrinsics import at, load64, put, store64
from tok_train.runtime.kernels.jit import helper, kernel
from tok_train.splitting.pieces import MOST_BYTES, copy_bytes
from tok_train.splitting.unsupported import Unsupported
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.pipeline import flattened, saved_steps

_EXACT, _FAILS, _UNSURE = range(3)


class RoundTrips:
    """Threads may share it.

    >>> model = {"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": []}
    >>> encoder = TextEncoder(FinishedTokenizer({"model": model, "decoder": {"type": "Fuse"}}))
    >>> batch = Batch.of([b"ab", b"abc"])
    >>> count, failures = RoundTrips(encoder).failures(batch, encoder.encode(batch))
    >>> count, list(failures)
    (1, [('abc', 'ab')])
    """

    def __init__(self, encoder: TextEncoder) -> None:
        self._encoder = encoder
        self.spellings: Spellings | None = None
        with suppress(Unsupported):
            self.spellings = Spellings.of(encoder.tokenizer)
        self._lengths = self.spellings and _faithful_lengths(encoder.tokenizer, self.spellings)

    def failures(
        self, batch: Batch, encoded: Encoded, corpus: str = "the text"
    ) -> tuple[int, Iterator[tuple[str, str]]]:
        """The number of texts that fail, and a lazy iterator of (text, decoded text) for them.

        Read the iterator before this thread encodes again. A later piece of a long document may
        lose its leading space, as with Metaspace: the whole document would have kept that space.
        """
        lengths = self._lengths
        if (
            encoded.is_verbatim
            and lengths is not None
            and encoded.counts @ lengths == len(batch.text)
        ):
            return 0, iter(())
        continues = (~batch.starts_document()).view(np.uint8)
        verdicts = np.full(len(batch.ends), _UNSURE, np.uint8)
        if self.spellings:
            spelled = _spelled(self.spellings, encoded)
            _judge(batch.text, batch.ends, continues, spelled.text, spelled.ends, verdicts)
        unsure = np.flatnonzero(verdicts == _UNSURE).tolist()
        decoded = dict(zip(unsure, self._decode(encoded, unsure, corpus), strict=True))
        for entry, back in decoded.items():
            text = _text(batch, entry)
            is_exact = text == back or (continues[entry] and text == " " + back)
            verdicts[entry] = _EXACT if is_exact else _FAILS
        failed = np.flatnonzero(verdicts).tolist()

        def decoded_form(entry: int) -> str:
            try:
                return decoded[entry] if entry in decoded else _text(spelled, entry)
            except UnicodeDecodeError:
                return self._decode(encoded, [entry], corpus)[0]

        return len(failed), ((_text(batch, entry), decoded_form(entry)) for entry in failed)

    def _decode(self, encoded: Encoded, entries: list[int], corpus: str) -> list[str]:
        if not entries:
            return []
        with self._encoder.in_library(corpus) as loaded:
            id_lists = [encoded.ids[_span(encoded.ends, entry)].tolist() for entry in entries]
            return list(loaded.decode_batch(id_lists, skip_special_tokens=False))


def _spelled(spellings: Spellings, encoded: Encoded) -> Batch:
    """What each entry decodes to."""
    text = np.empty(encoded.counts @ spellings.longest + PADDING, np.uint8)
    ends = np.empty_like(encoded.ends)
    _spell_texts(spellings, encoded.ids, encoded.ends, text, ends)
    return Batch(text, ends)


def _faithful_lengths(tokenizer: FinishedTokenizer, spellings: Spellings) -> Int64s | None:
    """Each id's length in bytes, or None if comparing lengths does not work for this tokenizer.

    A token that may not decode to its own text gets an impossible length, so the comparison fails.
    """
    steps = [step["type"] for step in flattened(saved_steps(tokenizer.loaded)["decoder"])]
    if steps != ["ByteLevel"] or not tokenizer.byte_level or tokenizer.has_affixes:
        return None
    lengths = spellings.longest.copy()
    for token in tokenizer.ids.keys() & {*tokenizer.added, tokenizer.unknown}:
        id_ = tokenizer.ids[token]
        spelling = spellings.text[spellings.starts[id_] : spellings.starts[id_ + 1]].tobytes()
        is_faithful = spelling == token.encode() and tokenizer.normalized(token) == token
        if token == tokenizer.unknown or not is_faithful:
            lengths[id_] = MOST_BYTES + 1
    return lengths


def _span(ends: Int64s, entry: int) -> slice:
    return slice(ends[entry - 1] if entry else 0, ends[entry])


def _text(batch: Batch, entry: int) -> str:
    return str(batch.text[_span(batch.ends, entry)].data, "utf-8")


@kernel
def _spell_texts(
    spellings: Spellings, ids: Int32s, id_ends: Int64s, text: Bytes, ends: Int64s
) -> None:
    """Write the tokens' spellings to `text`."""
    size, stop = 0, 0
    for entry in range(len(id_ends)):
        first, stop = stop, at(id_ends, entry)
        for token in range(first, stop):
            place = FIRST * (token == first) + LAST * (token == stop - 1)
            spelling = place * spellings.stride + at(ids, token)
            start = at(spellings.starts, spelling)
            length = at(spellings.starts, spelling + 1) - start
            # Always copy 16 bytes: the excess is overwritten, and nearly no token needs a loop.
            store64(text, size, load64(spellings.text, start))
            store64(text, size + 8, load64(spellings.text, start + 8))
            if length > PADDING:
                copy_bytes(spellings.text, start, start + length, text, size)
            size += length
        put(ends, entry, size)


@kernel
def _judge(
    text: Bytes, ends: Int64s, continues: Bytes, back: Bytes, back_ends: Int64s, verdicts: Bytes
) -> None:
    end, back_end = 0, 0
    for entry in range(len(ends)):
        start, end = end, at(ends, entry)
        back_start, back_end = back_end, at(back_ends, entry)
        length = back_end - back_start
        if at(continues, entry) and end - start == length + 1 and at(text, start) == 0x20:
            start += 1
        if end - start == length and _are_equal(text, start, back, back_start, length):
            put(verdicts, entry, _EXACT)
        else:
            put(verdicts, entry, _UNSURE if _holds_replacement(text, start, end) else _FAILS)


@helper
def _are_equal(text: Bytes, start: int, other: Bytes, other_start: int, length: int) -> bool:
    differences = 0
    for offset in range(0, length - 7, 8):
        differences |= load64(text, start + offset) != load64(other, other_start + offset)
    for offset in range(length & ~7, length):
        differences |= at(text, start + offset) ^ at(other, other_start + offset)
    return differences == 0


@helper
def _holds_replacement(text: Bytes, start: int, end: int) -> bool:
    found = False
    for place in range(start, end - 2):
        first, second, third = at(text, place), at(text, place + 1), at(text, place + 2)
        found |= (first == 0xEF) & (second == 0xBF) & (third == 0xBD)
    return found
