"""vocab.json and merges.txt, the pair of files that GPT-2 came in."""

from pathlib import Path

from tokenizers.models import BPE

from tok_train.formats import exactness
from tok_train.formats.exactness import Inexact, Loader
from tok_train.runtime.json_files import Json, json_bytes
from tok_train.runtime.text import quoted, some_of
from tok_train.tokenizer.finished import FinishedTokenizer, load_repeatable
from tok_train.tokenizer.presets import PATTERNS

VOCAB, MERGES = FILES = ("vocab.json", "merges.txt")

_SEPARATORS = " \n\r"
_MODEL_OPTIONS = (
    "byte_fallback",
    "ignore_merges",
    "fuse_unk",
    "unk_token",
    "continuing_subword_prefix",
    "end_of_word_suffix",
)


def check(tokenizer: FinishedTokenizer, config: Json) -> list[str]:
    if not tokenizer.merges and (word := _word_with_separator(tokenizer)):
        raise Inexact(
            "merges.txt cannot hold a token with a space or a line end in it, and this "
            f"pre-tokenizer leaves them in words such as {quoted(word)}. Use model.alphabet: bytes"
        )
    caveats = exactness.normalizer_caveats(tokenizer.normalizers)
    if not _splits_like_gpt2(tokenizer):
        caveats.append(
            "it carries no pre-tokenizer, and most loaders assume GPT-2's, which is not this "
            "tokenizer's: give them the one in tokenizer.json"
        )
    if options := [option for option in _MODEL_OPTIONS if tokenizer.model.get(option)]:
        caveats.append(f"it carries no model options: set {', '.join(options)} when loading it")
    if tokenizer.added:
        caveats.append(f"it does not mark {some_of(tokenizer.added, 3)} as added: declare them")
    return caveats + exactness.framing_caveats(tokenizer)


def _splits_like_gpt2(tokenizer: FinishedTokenizer) -> bool:
    try:
        return exactness.byte_level_patterns(tokenizer) == PATTERNS["gpt2"]
    except Inexact:
        return False


def _word_with_separator(tokenizer: FinishedTokenizer) -> str | None:
    splitter = tokenizer.loaded.pre_tokenizer
    text = tokenizer.normalized("a b  c.\n\nd\r\n")
    words = [word for word, _ in splitter.pre_tokenize_str(text)] if splitter else [text]
    return next((word for word in words if len(word) > 1 and set(word) & set(_SEPARATORS)), None)


def render(tokenizer: FinishedTokenizer, config: Json, title: str) -> dict[str, bytes]:
    tokens = ["".join(pair) for pair in tokenizer.merges]
    if broken := [token for token in tokens if set(token) & set(_SEPARATORS)]:
        raise Inexact(f"merges.txt cannot hold a space or a line end, as in {some_of(broken)}")
    lines = [f"{left} {right}\n" for left, right in tokenizer.merges]
    if hidden := [line.strip() for line in lines if line.startswith("#version")]:
        raise Inexact(f"loaders would skip the merge {some_of(hidden)} as a header")
    # Under ignore_merges, a special token inside the vocabulary is one that plain text can spell.
    vocab = {
        token: id_
        for token, id_ in tokenizer.ids.items()
        if token in tokenizer.vocab or not tokenizer.ignore_merges
    }
    return {VOCAB: json_bytes(vocab), MERGES: "".join(["#version: 0.2\n", *lines]).encode()}


def load(folder: Path, tokenizer: FinishedTokenizer) -> Loader:
    vocab, merges = BPE.read_file(str(folder / VOCAB), str(folder / MERGES))
    exactness.require_same_ids(vocab, exactness.expected_in(vocab, tokenizer))
    if merges != tokenizer.merges:
        found, expected = (
            {" ".join(pair): rank for rank, pair in enumerate(pairs)}
            for pairs in (merges, tokenizer.merges)
        )
        changed = exactness.differing(found, expected)
        raise Inexact(f"it disagrees with tokenizer.json on the merges {some_of(changed)}")
    model = tokenizer.model | {"vocab": tokenizer.vocab | vocab, "merges": merges}
    loaded = load_repeatable(tokenizer.document | {"model": model})
    return lambda texts: [loaded.encode(text, add_special_tokens=False).ids for text in texts]
