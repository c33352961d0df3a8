"""Mistral's tekken.json, which is only read: special tokens, then tiktoken ranks."""

import re
from base64 import b64decode
from pathlib import Path

from tok_train.formats import tiktoken_format
from tok_train.formats.interface import Reader
from tok_train.formats.parts import Hints, Parts, numbered
from tok_train.runtime.errors import Inexact
from tok_train.runtime.json_files import parse_json

# The format fixes these names for its early versions, whose files list none.
_EARLY_SPECIALS = (
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]"),
    *("[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]"),
    *("[IMG_END]", "[PREFIX]", "[MIDDLE]", "[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"),
    "[TOOL_CONTENT]",
)
_ROLES = {"unk": "<unk>", "bos": "<s>", "eos": "</s>", "pad": "<pad>"}


class Tekken(Reader):
    files = ("tekken.json",)

    def recognizes(self, head: bytes) -> bool:
        return bool(re.search(rb'"token_bytes"\s*:\s*"', head))

    def read(self, path: Path, hints: Hints) -> Parts:
        hints.require_no_split()
        if isinstance(content := parse_json(path.read_bytes(), path), list):
            raise Inexact(
                "it is a bare list of ranks, as Megatron has, whose split and special tokens are "
                "in the program. Import the model's tokenizer.json or tekken.json"
            )
        config = content["config"]
        first = config["default_num_special_tokens"]
        # The file lists more tokens than the model uses.
        entries = content["vocab"][: config["default_vocab_size"] - first]
        ranks = {b64decode(entry["token_bytes"]): first + entry["rank"] for entry in entries}
        parts = tiktoken_format.parts_of(ranks, config["pattern"])
        names = dict(enumerate(_EARLY_SPECIALS))
        if listed := content.get("special_tokens"):
            names = {entry["rank"]: entry["token_str"] for entry in listed}
        specials = numbered([names.get(id_, f"<SPECIAL_{id_}>") for id_ in range(first)])
        for token, id_ in specials.items():
            parts.add(token, id_)
        parts.roles = {role: token for role, token in _ROLES.items() if token in specials}
        return parts


FORMAT = Tekken()
