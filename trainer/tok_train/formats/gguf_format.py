"""tokenizer.gguf, a file for llama.cpp that holds a vocabulary and no weights."""

import json
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tok_train.formats import exactness, scored_tokens
from tok_train.formats.exactness import Encoder, Inexact
from tok_train.runtime.errors import RecipeError, import_extra
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import quoted
from tok_train.tokenizer.chat import templates_in
from tok_train.tokenizer.finished import Vocabulary, roles_of
from tok_train.tokenizer.presets import PATTERNS

GGUF = "tokenizer.gguf"
FILES = (GGUF,)
PROGRAM = "llama-tokenize"
_TOKENS_KEY = b"tokenizer.ggml.tokens"

# llama.cpp has its splits built in and picks one by name. The key is (patterns, ignore_merges):
# `llama-bpe` looks whole words up before merging, and `dbrx` is the same split without that.
_SPLIT_NAMES = {
    (tuple(PATTERNS["gpt2"]), False): "gpt-2",
    (tuple(PATTERNS["llama3"]), False): "dbrx",
    (tuple(PATTERNS["llama3"]), True): "llama-bpe",
    (tuple(PATTERNS["qwen2"]), False): "qwen2",
    ((r"\p{N}", *PATTERNS["gpt2"]), False): "smollm",
}
_APPROXIMATED = {"o200k": "TẬP", "deepseek3": "& ~511"}
_ROLE_KEYS = {
    "bos": "bos",
    "eos": "eos",
    "unk": "unknown",
    "pad": "padding",
    "sep": "seperator",  # So spelled in GGUF.
    "mask": "mask",
}


def _split_name(vocabulary: Vocabulary) -> str:
    patterns = exactness.byte_level_patterns(vocabulary)
    if name := _SPLIT_NAMES.get((tuple(patterns), vocabulary.ignore_merges)):
        return name
    reason = "llama.cpp has only its built-in splits, and this is none of them"
    for preset, example in _APPROXIMATED.items():
        if patterns == PATTERNS[preset]:
            reason = f"llama.cpp only approximates the {preset} split: it differs on {example!r}"
    raise Inexact(f"{reason}. Use the pre_tokenizer gpt2, llama3 or qwen2")


def check(vocabulary: Vocabulary) -> list[str]:
    import_extra("gguf", "export")
    if vocabulary.byte_level:
        _split_name(vocabulary)
        exactness.require_plain_model(vocabulary)
        caveats = exactness.normalizer_caveats(vocabulary.normalizers)
        caveats += exactness.strip_caveats(vocabulary)
        caveats.append("llama.cpp may split differently at letters that are new in Unicode 16")
    else:
        caveats = scored_tokens.check_pieces(vocabulary)
        if not vocabulary.byte_fallback:
            raise Inexact("llama.cpp needs byte tokens. Set model.byte_fallback: true")
        if scored_tokens.spaces_of(vocabulary).prepend == "first":
            raise Inexact(
                "llama.cpp adds a space after each special token, and `prepend_scheme: first` does "
                "not. Train with `prepend_scheme: always`"
            )
    exactness.require_no_overlap(vocabulary, same_start=False)
    if max(map(len, vocabulary.framing)) > 1:
        caveats += exactness.framing_caveats(vocabulary)
    return caveats


def render(vocabulary: Vocabulary, config: Json, title: str) -> dict[str, bytes]:
    gguf = import_extra("gguf", "export")
    with TemporaryDirectory() as scratch:
        path = Path(scratch, GGUF)
        # The title stays out: llama.cpp changes how it tokenizes for some values of general.name.
        writer = gguf.GGUFWriter(path, "llama")
        _add_vocabulary(writer, vocabulary)
        _add_roles(writer, vocabulary, config)
        if templates := templates_in(config):
            writer.add_chat_template([{"name": n, "template": t} for n, t in templates.items()])
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
        return {GGUF: path.read_bytes()}


def _add_vocabulary(writer: Any, vocabulary: Vocabulary) -> None:
    if vocabulary.byte_level:
        if not vocabulary.merges:
            raise Inexact("llama.cpp needs at least one merge")
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(_split_name(vocabulary))
        writer.add_token_merges([" ".join(pair) for pair in vocabulary.merges])
    else:
        writer.add_tokenizer_model("llama")
        writer.add_tokenizer_pre("default")
        writer.add_token_scores(scored_tokens.scores(vocabulary))
        writer.add_add_space_prefix(scored_tokens.spaces_of(vocabulary).prepend != "never")
    writer.add_token_list(exactness.tokens_by_id(vocabulary))
    writer.add_token_types([int(kind) for kind in scored_tokens.kinds(vocabulary)])


def _add_roles(writer: Any, vocabulary: Vocabulary, config: Json) -> None:
    named = roles_of(config).items()
    ids = {role: vocabulary.ids[token] for role, token in named if token in vocabulary.ids}
    before, after = vocabulary.framing
    if max(len(before), len(after)) > 1:
        before = after = []
    for role, framing in (("bos", before), ("eos", after)):
        if framing and ids.setdefault(role, framing[0]) != framing[0]:
            raise Inexact(f"the post-processor adds id {framing[0]}, which is not the {role} token")
        writer.add_bool(f"tokenizer.ggml.add_{role}_token", bool(framing))
    for role, key in _ROLE_KEYS.items():
        if role in ids:
            writer.add_uint32(f"tokenizer.ggml.{key}_token_id", ids[role])


def load(folder: Path, vocabulary: Vocabulary) -> Encoder:
    _require_token_list((folder / GGUF).read_bytes(), vocabulary)
    if not (program := shutil.which(PROGRAM)):
        raise RecipeError(f"this needs {PROGRAM}, from llama.cpp, on the PATH.")
    command = [program, "-m", str(folder / GGUF), "--stdin", "--ids", "--no-bos", "--no-escape"]

    def encode(texts: Sequence[str]) -> list[list[int]]:
        runs = (subprocess.run(command, input=text.encode(), capture_output=True) for text in texts)
        return [_ids_printed(run) for run in runs]

    return encode


def _require_token_list(content: bytes, vocabulary: Vocabulary) -> None:
    """GGUF lays its tokens end to end, each after its length, so this needs no loader."""
    place = content.find(_TOKENS_KEY)
    if place < 0:
        raise Inexact("it holds no tokens")
    place += len(_TOKENS_KEY) + 16  # Two type codes and the count.
    for token, id_ in vocabulary.ids.items():
        entry = len(token.encode()).to_bytes(8, "little") + token.encode()
        if not content.startswith(entry, place):
            raise Inexact(f"its id {id_} is not {quoted(token)}")
        place += len(entry)


def _ids_printed(run: subprocess.CompletedProcess[bytes]) -> list[int]:
    if run.returncode:
        last_words = run.stderr.decode(errors="replace").strip().splitlines()[-3:]
        raise Inexact(f"{PROGRAM} failed: {' '.join(last_words)}")
    return list(json.loads(run.stdout))
