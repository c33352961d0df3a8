"""What a decoder makes of each token, for the decoders that treat every token by itself."""

import re
from itertools import repeat
from typing import NamedTuple

import numpy as np
from tokenizers import Regex, decoders

from tok_train.runtime.arrays import Bytes, Int64s
from tok_train.runtime.json_files import Json
from tok_train.splitting.unsupported import Unsupported
from tok_train.tokenizer.byte_alphabet import all_from_stand_ins
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.pipeline import flattened, saved_steps

# A token's `place` is a sum of these flags: it is the first of its text, or the last.
FIRST, LAST = 1, 2
# A kernel may read this far past the end of a spelling.
PADDING = 16

# Steps that change single tokens, then steps that join them, then perhaps a Strip of the whole.
_SUPPORTED_ORDER = re.compile(
    "((Replace|Metaspace|BPEDecoder|WordPiece) )*"
    "((ByteLevel |(ByteFallback )?Fuse )(Strip )?|ByteFallback )?"
)
_SAME_IN_ANY_PLACE = {"Replace", "ByteLevel", "ByteFallback", "Fuse"}
_BYTE_TOKEN = re.compile(rb"<0x([0-9a-fA-F+][0-9a-fA-F])>")


class Spellings(NamedTuple):
    """Spelling i is text[starts[i] : starts[i + 1]], where i is `place * stride + id`."""

    text: Bytes
    starts: Int64s
    # 0 if a token's place does not matter.
    stride: int
    # By id, the length of its longest spelling.
    longest: Int64s

    @classmethod
    def of(cls, tokenizer: FinishedTokenizer) -> "Spellings":
        """Raises Unsupported for a decoder that does not treat each token by itself."""
        decoder = saved_steps(tokenizer.loaded)["decoder"]
        # Without a decoder, tokens are joined by spaces.
        steps = flattened(decoder) if decoder else [{"type": "WordPiece", "prefix": None}]
        if not _SUPPORTED_ORDER.fullmatch("".join(f"{step['type']} " for step in steps)):
            raise Unsupported("this decoder")
        by_id = map(tokenizer.tokens.get, range(tokenizer.id_limit), repeat("?"))
        tokens = list(map(str.encode, by_id))
        for id_ in tokenizer.added_ids.values():  # A decoder may get one in its normalized form.
            tokens[id_] = (tokenizer.loaded.id_to_token(id_) or "").encode()
        by_place = any(step["type"] not in _SAME_IN_ANY_PLACE for step in steps)
        spellings: list[bytes] = []
        for place in range(4 if by_place else 1):
            spelled = tokens
            for step in steps:
                spelled = _apply(step, spelled, place)
            spellings += spelled
        text = np.frombuffer(bytearray().join([*spellings, bytes(PADDING)]), np.uint8)
        starts = np.cumsum([0, *map(len, spellings)])
        longest = np.diff(starts).reshape(4 if by_place else 1, -1).max(axis=0)
        return cls(text, starts, len(tokens) * by_place, longest)


def _apply(step: Json, tokens: list[bytes], place: int) -> list[bytes]:
    """One decoder step, on tokens that each stand at `place`."""

    def replaced(old: str, new: str) -> list[bytes]:
        before, after = old.encode(), new.encode()
        return [token.replace(before, after) for token in tokens]

    match step:
        case {"type": "Replace", "pattern": {"String": pattern}} if pattern:
            return replaced(pattern, step["content"])
        case {"type": "Replace", "pattern": {"Regex": pattern}}:
            decoder = decoders.Replace(Regex(pattern), step["content"])
            return [decoder.decode([token.decode()]).encode() for token in tokens]
        case {"type": "Metaspace"}:
            is_dropped = place & FIRST and step["prepend_scheme"] != "never"
            return replaced(step["replacement"], "" if is_dropped else " ")
        case {"type": "BPEDecoder", "suffix": suffix} if suffix:
            return replaced(suffix, "" if place & LAST else " ")
        case {"type": "WordPiece", "prefix": prefix} if not step.get("cleanup"):
            return tokens if place & FIRST else [_word_piece(token, prefix) for token in tokens]
        case {"type": "ByteLevel"}:
            return all_from_stand_ins(list(map(bytes.decode, tokens)))
        case {"type": "ByteFallback"}:
            matches = zip(tokens, map(_BYTE_TOKEN.fullmatch, tokens), strict=True)
            return [bytes([int(match[1], 16)]) if match else token for token, match in matches]
        case {"type": "Fuse"}:
            return tokens
        # With an empty first token, Strip would reach the second, so no token may be empty.
        case {"type": "Strip", "content": " ", "start": 1, "stop": 0} if all(tokens):
            return [token.removeprefix(b" ") for token in tokens] if place & FIRST else tokens
    raise Unsupported(f"this {step['type']} decoder")


def _word_piece(token: bytes, prefix: str | None) -> bytes:
    continues = prefix is not None and token.startswith(prefix.encode())
    return token.removeprefix((prefix or "").encode()) if continues else b" " + token
