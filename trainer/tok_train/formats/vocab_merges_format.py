"""vocab.json and merges.txt, the pair of files that GPT-2 came in."""

import re
from collections.abc import Iterator
from pathlib import Path

from tokenizers.models import BPE

from tok_train.formats import exactness
from tok_train.formats.exactness import Loader, Note
from tok_train.formats.interface import Format, TokenChange
from tok_train.formats.parts import Hints, Parts, byte_level_steps, split_steps
from tok_train.formats.scored_tokens import SPACE
from tok_train.runtime.errors import Inexact, RecipeError
from tok_train.runtime.json_files import Json, json_bytes, json_object
from tok_train.runtime.scratch import Files, on_disk
from tok_train.runtime.text import quoted, some_of
from tok_train.tokenizer.byte_alphabet import BYTE_ALPHABET, FALLBACK_TOKENS, STAND_IN
from tok_train.tokenizer.config import role_keys, roles_of
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.normal_form import splits_with
from tok_train.tokenizer.pipeline import TO_BYTES, joined, space_decoder
from tok_train.tokenizer.transformers_classes import CLIP, CLIP_STEPS, CLIP_SUFFIX, TokenizerClass

VOCAB, MERGES = "vocab.json", "merges.txt"

_SEPARATORS = " \n\r"
_MODEL_OPTIONS = (
    "byte_fallback",
    "ignore_merges",
    "fuse_unk",
    "unk_token",
    "continuing_subword_prefix",
    "end_of_word_suffix",
)
# The ends of the two files' names, as transformers, `tokenizers` and OpenAI have them.
_NAME_ENDS = ((VOCAB, MERGES), ("encoder.json", "vocab.bpe"))


class VocabMerges(Format):
    files = (VOCAB, MERGES)

    def check(self, tokenizer: FinishedTokenizer, config: Json) -> list[str]:
        if not tokenizer.merges and (word := _word_with_separator(tokenizer)):
            raise Inexact(
                "merges.txt cannot hold a token with a space or a line end in it, and this "
                f"pre-tokenizer leaves them in words such as {quoted(word)}. "
                "Use model.alphabet: bytes"
            )
        caveats = exactness.normalizer_caveats(tokenizer.normalizers)
        if not splits_with(tokenizer.pre_tokenizers, "gpt2"):
            caveats.append(
                "it carries no pre-tokenizer, and most loaders assume GPT-2's, which is not this "
                "tokenizer's: give them the one in tokenizer.json"
            )
        if options := [option for option in _MODEL_OPTIONS if tokenizer.model.get(option)]:
            caveats.append(f"it carries no model options: set {', '.join(options)} when loading it")
        if tokenizer.added:
            caveats.append(Note(f"it does not mark {some_of(tokenizer.added, 3)} as added tokens"))
        return caveats + exactness.framing_caveats(tokenizer)

    def render(self, tokenizer: FinishedTokenizer, config: Json, title: str) -> dict[str, bytes]:
        tokens = ["".join(pair) for pair in tokenizer.merges]
        if broken := [token for token in tokens if set(token) & set(_SEPARATORS)]:
            raise Inexact(f"merges.txt cannot hold a space or a line end, as in {some_of(broken)}")
        lines = [f"{left} {right}\n" for left, right in tokenizer.merges]
        if hidden := [line.strip() for line in lines if line.startswith("#version")]:
            raise Inexact(f"loaders would skip the merge {some_of(hidden)} as a header")
        # With ignore_merges, plain text could encode to a special token that is in vocab.json.
        vocab = {
            token: id_
            for token, id_ in tokenizer.ids.items()
            if token in tokenizer.vocab or not tokenizer.ignore_merges
        }
        return {VOCAB: json_bytes(vocab), MERGES: "".join(["#version: 0.2\n", *lines]).encode()}

    def load(self, files: Files, tokenizer: FinishedTokenizer) -> Loader:
        with on_disk({name: files[name] for name in self.files}) as scratch:
            vocab, merges = BPE.read_file(str(scratch / VOCAB), str(scratch / MERGES))
        exactness.require_same_vocabulary(vocab, tokenizer)
        if merges != tokenizer.merges:
            found, expected = (
                {" ".join(pair): rank for rank, pair in enumerate(pairs)}
                for pairs in (merges, tokenizer.merges)
            )
            changed = exactness.differing(found, expected)
            raise Inexact(f"it disagrees with tokenizer.json on the merges {some_of(changed)}")
        return tokenizer.changed(model={"vocab": tokenizer.vocab | vocab}).encode

    def recognizes(self, head: bytes) -> bool:
        """Either file: the header of the merges, or a JSON object that opens with two ids."""
        entry = rb'\s*"(?:[^"\\]|\\.)*"\s*:\s*\d+\s*'
        return head.startswith(b"#version") or bool(re.match(rb"\s*\{%s,%s" % (entry, entry), head))

    def read(self, path: Path, hints: Hints) -> Parts:
        """`tokenizers` is this format's own loader, so there is nothing to compare it with."""
        ids, merges = BPE.read_file(*map(str, _both_files(path)))
        if hints.original:
            byte_level = hints.original.tokenizer.byte_level
            return Parts(ids, merges, _steps(hints.split or "none", byte_level, adds_space=False))
        if hints.tokenizer_class is CLIP:
            hints.require_no_split()
            roles = _roles(CLIP, hints.config, ids)
            options = {"end_of_word_suffix": CLIP_SUFFIX, "unk_token": roles.get("unk")}
            return Parts(ids, merges, dict(CLIP_STEPS), options, roles=roles)
        if any(right.endswith("</w>") or left + right not in ids for left, right in merges):
            raise Inexact(
                "its tokens seem to have word markers such as </w> or ##, and these two files do "
                "not say how they are used. Use the model's tokenizer.json"
            )
        symbols = {token for token in ids if len(token) == 1}
        byte_level = STAND_IN[ord(" ")] in symbols and symbols <= set(BYTE_ALPHABET)
        named = hints.tokenizer_class
        known = named if named and named.split else None
        if (split := known.split if known and hints.split is None else hints.split) is None:
            raise RecipeError(
                "these files do not say how text is split. Give the split to `tok-train import "
                "PATH -o DIR --split PRESET|REGEX`, then use DIR. GPT-2 needs `--split gpt2`."
            )
        adds_space = bool(hints.config.get("add_prefix_space"))
        parts = Parts(ids, merges, _steps(split, byte_level, adds_space))
        if known:
            normalizers = [{"type": name} for name in known.normalizers]
            parts.steps["normalizer"] = joined("normalizer", normalizers)
        parts.roles = roles = _roles(known, hints.config, ids)
        if not byte_level:
            fallback = ids.keys() >= set(FALLBACK_TOKENS)
            parts.options = {"unk_token": roles.get("unk"), "byte_fallback": fallback}
            parts.options["fuse_unk"] = fallback
        if hints.special_tokens is None and not roles:
            parts.warnings += _unexplained_tokens(parts.tokenizer())
        return parts

    def edit(self, files: Files, change: TokenChange) -> dict[str, bytes]:
        before = json_object(files[VOCAB], VOCAB)
        after = change.applied_to_vocab(before)
        return {} if after == before else {VOCAB: json_bytes(after)}


FORMAT = VocabMerges()


def _word_with_separator(tokenizer: FinishedTokenizer) -> str | None:
    words = tokenizer.words("a b  c.\n\nd\r\n")
    return next((word for word in words if len(word) > 1 and set(word) & set(_SEPARATORS)), None)


def _roles(known: TokenizerClass | None, config: Json, ids: dict[str, int]) -> dict[str, str]:
    named = roles_of(role_keys(known.roles if known else {}) | config)
    return {role: token for role, token in named.items() if token in ids}


def _unexplained_tokens(tokenizer: FinishedTokenizer) -> Iterator[str]:
    kinds = tokenizer.kinds.items()
    if spare := [tokenizer.tokens[id_] for id_, kind in kinds if kind == "unreachable"]:
        yield (
            f"no merge builds {some_of(spare, 3)}, and no config calls them special. "
            "If they are, give them to `tok-train import --special-tokens`."
        )


def _both_files(path: Path) -> tuple[Path, Path]:
    for ends in _NAME_ENDS:
        for end in filter(path.name.endswith, ends):
            vocab, merges = (path.with_name(path.name.removesuffix(end) + one) for one in ends)
            if vocab.is_file() and merges.is_file():
                return vocab, merges
    raise RecipeError(f"this format needs two files. Put {VOCAB} and {MERGES} side by side.")


def _steps(split: str, byte_level: bool, adds_space: bool) -> Json:
    steps = split_steps(split)
    if not byte_level:
        decoder = space_decoder(SPACE, prepended=True) if split == "metaspace" else None
        return {"pre_tokenizer": joined("pre_tokenizer", steps), "decoder": decoder}
    if split != "gpt2":
        return byte_level_steps(steps)
    in_one_step = TO_BYTES | {"use_regex": True, "add_prefix_space": adds_space}
    return byte_level_steps([]) | {"pre_tokenizer": in_one_step}
