"""tokenizer.json: its bytes, and the proof that they load as meant."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from tok_train.planning.layout import Arrangement
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import some_of

# A Python string can take four bytes a character, so the file is never one string.
_ENTRIES_AT_ONCE = 4096


def tokenizer_bytes(document: Json) -> bytes:
    """As `tokenizers` would save it. The long parts do without `indent`, which is slow."""
    model = document["model"]
    outline = document | {"model": model | {"vocab": None, "merges": None}}
    head = json.dumps(outline, indent=2, ensure_ascii=False).rpartition('"vocab": null')[0]
    vocab = b",\n      ".join(map(_entries, _groups(model["vocab"].items())))
    pairs = b",\n      ".join(map(_pairs, _groups(model["merges"])))
    merges = (b"[\n      ", pairs, b"\n    ]") if pairs else (b"[]",)
    start = (head.encode(), b'"vocab": {\n      ', vocab, b'\n    },\n    "merges": ')
    return b"".join((*start, *merges, b"\n  }\n}"))


def _groups(items: Iterable[Any]) -> Iterator[list[Any]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, _ENTRIES_AT_ONCE)), [])


def _entries(entries: list[tuple[str, int]]) -> bytes:
    return json.dumps(dict(entries), ensure_ascii=False, separators=(",\n      ", ": "))[
        1:-1
    ].encode()


def _pairs(pairs: list[tuple[str, str]]) -> bytes:
    inner = json.dumps(pairs, ensure_ascii=False, separators=(",\n        ", ": "))[2:-2].encode()
    # A raw line feed occurs only in a separator: those in tokens are escaped.
    inner = inner.replace(b"],\n        [", b"\n      ],\n      [\n        ")
    return b"[\n        " + inner + b"\n      ]"


def reloaded(source: Path | bytes, ids: Arrangement) -> Tokenizer:
    """Load what was written, and check every id."""
    tokenizer: Tokenizer = (
        Tokenizer.from_file(str(source))
        if isinstance(source, Path)
        else Tokenizer.from_buffer(source)
    )
    wrong = [
        token for number, token in enumerate(ids.tokens) if tokenizer.token_to_id(token) != number
    ]
    added = {n: token.content for n, token in tokenizer.get_added_tokens_decoder().items()}
    wrong += [token for token, number in ids.added_ids.items() if added.get(number) != token]
    if wrong or tokenizer.get_vocab_size(with_added_tokens=False) != len(ids.tokens):
        raise TokTrainError(
            f"tokenizer.json does not load with the {len(ids.tokens):,} ids that were laid out "
            f"({some_of(wrong) or 'the size differs'}). This is a bug; please report it."
        )
    return tokenizer
