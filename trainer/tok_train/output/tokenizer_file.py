"""tokenizer.json: its bytes, and the proof that they load as meant."""

import json
from pathlib import Path

from tokenizers import Tokenizer

from tok_train.errors import TokTrainError
from tok_train.recipe.presets import Json
from tok_train.reporting import some_of


def tokenizer_bytes(document: Json) -> bytes:
    """As `tokenizers` would save it. The long parts do without `indent`, which is slow."""
    model = document["model"]
    outline = document | {"model": model | {"vocab": None, "merges": None}}
    head = json.dumps(outline, indent=2, ensure_ascii=False).rpartition('"vocab": null')[0]
    vocab = json.dumps(model["vocab"], ensure_ascii=False, separators=(",\n      ", ": "))[1:-1]
    pairs = json.dumps(model["merges"], ensure_ascii=False, separators=(",\n        ", ": "))[2:-2]
    # A raw line feed occurs only in a separator: those in tokens are escaped.
    pairs = pairs.replace("],\n        [", "\n      ],\n      [\n        ")
    merges = f"[\n      [\n        {pairs}\n      ]\n    ]" if pairs else "[]"
    return f'{head}"vocab": {{\n      {vocab}\n    }},\n    "merges": {merges}\n  }}\n}}'.encode()


def reloaded(source: Path | bytes, document: Json) -> Tokenizer:
    """Load what was written, and check every id."""
    tokenizer: Tokenizer = (
        Tokenizer.from_file(str(source))
        if isinstance(source, Path)
        else Tokenizer.from_buffer(source)
    )
    meant = document["model"]["vocab"]
    wrong = [token for token, number in meant.items() if tokenizer.token_to_id(token) != number]
    added = {n: token.content for n, token in tokenizer.get_added_tokens_decoder().items()}
    wrong += [
        one["content"] for one in document["added_tokens"] if added.get(one["id"]) != one["content"]
    ]
    size = tokenizer.get_vocab_size(with_added_tokens=False)
    if wrong or size != len(meant) or sorted(meant.values()) != list(range(size)):
        raise TokTrainError(
            f"tokenizer.json does not load with the {len(meant):,} ids that were laid out "
            f"({some_of(wrong) or 'they are not dense'}). This is a bug; please report it."
        )
    return tokenizer
