"""token_bytes.npy: for each id, the bytes of text that it stands for. Bits per byte needs it."""

import io

import numpy as np

from tok_train.formats.exactness import Loader, Note, stripping_tokens
from tok_train.formats.interface import Format
from tok_train.runtime.errors import Inexact
from tok_train.runtime.json_files import Json
from tok_train.runtime.scratch import Files
from tok_train.tokenizer.finished import FinishedTokenizer

_FILE = "token_bytes.npy"


def _lengths(tokenizer: FinishedTokenizer) -> list[int]:
    lengths = [0] * tokenizer.id_limit
    without_text = {*tokenizer.specials, *tokenizer.fillers, tokenizer.unknown}
    without_text -= tokenizer.fallback_tokens  # Some trainers make them special.
    for id_, token in tokenizer.tokens.items():
        if token not in without_text:
            lengths[id_] = len(tokenizer.token_bytes[id_])
    return lengths


class TokenBytes(Format):
    files = (_FILE,)

    def check(self, tokenizer: FinishedTokenizer, config: Json) -> list[str]:
        if tokenizer.has_affixes and not tokenizer.byte_level:
            raise Inexact("a word marker stands for whitespace of any length, or for none")
        keeps_text = "".join(tokenizer.words("a b")) == "aĠb" and not tokenizer.normalizers
        if keeps_text and not stripping_tokens(tokenizer):
            return []
        return [
            Note(
                "its sum is the length of a text as the pipeline leaves it: normalized, with "
                "any space that is put before it, and without what no token holds"
            )
        ]

    def render(self, tokenizer: FinishedTokenizer, config: Json, title: str) -> dict[str, bytes]:
        file = io.BytesIO()
        np.save(file, np.array(_lengths(tokenizer), "<i4"))
        return {_FILE: file.getvalue()}

    def load(self, files: Files, tokenizer: FinishedTokenizer) -> Loader:
        if np.load(io.BytesIO(files[_FILE])).tolist() != _lengths(tokenizer):
            raise Inexact("its lengths are not those of the tokens in tokenizer.json")
        return tokenizer.encode  # The table encodes nothing.


FORMAT = TokenBytes()
