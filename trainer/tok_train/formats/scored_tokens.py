"""A character-level tokenizer as scored pieces, which SentencePiece and GGUF both hold."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import product, repeat
from typing import NamedTuple

from tok_train.formats import exactness
from tok_train.formats.parts import Parts, numbered
from tok_train.formats.ranks import merge_ranks, merges_from_ranks
from tok_train.runtime.errors import Inexact
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import some_of
from tok_train.tokenizer.config import roles_of
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.pipeline import joined, replace_step, space_decoder

SPACE = "▁"
PREPEND = {"type": "Prepend", "prepend": SPACE}
REPLACE = replace_step(" ", SPACE)


class TokenType(IntEnum):
    """The kinds of piece, which have the same numbers in SentencePiece and GGUF."""

    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


class Spaces(NamedTuple):
    # Where a space is put before the text: always, first (not after an added token) or never.
    prepend: str
    # Whether Metaspace does this. It adds no space to a text that starts with one.
    metaspace: bool
    # Whether the text is cut into words at spaces.
    splits: bool
    # The normalizer, without the steps that the format does itself.
    other_normalizers: list[Json]


def removing(regex: str) -> Json:
    return replace_step(regex, "", "Regex")


def unprefixing_step(tokens: Iterable[str]) -> Json:
    """The normalizer step, after Prepend, that lets `tokens` be found as SentencePiece finds them.

    SentencePiece looks for them in the normalized text. `tokenizers` also normalizes the tokens
    themselves, so it would look for "▁TOKEN" if this step did not remove that space again.
    """
    return removing(rf"\A{SPACE}(?=(?:{'|'.join(map(_escaped, tokens))})\z)")


def trimming_step(tokens: Iterable[str]) -> Json:
    """The normalizer step that drops final spaces, except from the added `tokens` themselves."""
    spared = "|".join(rf"\A{_escaped(token)}" for token in tokens if token.endswith(SPACE))
    return removing(rf"(?<!{SPACE}){SPACE}+\z" + (f"(?<!{spared})" if spared else ""))


def _escaped(token: str) -> str:
    return re.sub(r"[!-/:-@\[-^`{-~]", r"\\\g<0>", token)


def unprefixed_tokens(tokenizer: FinishedTokenizer) -> list[str]:
    """The tokens of its `unprefixing_step`, if it has one."""
    normalized = [token for token, entry in tokenizer.added.items() if entry.get("normalized")]
    for step in tokenizer.normalizers:
        regex = step.get("pattern", {}).get("Regex", "")
        listed = [token for token in normalized if _escaped(token) in regex]
        if listed and step == unprefixing_step(listed):
            return listed
    return []


def spaces_of(tokenizer: FinishedTokenizer) -> Spaces:
    normalizers, steps = tokenizer.normalizers, tokenizer.pre_tokenizers
    if len(steps) == 1 and steps[0]["type"] == "Metaspace" and steps[0]["replacement"] == SPACE:
        return Spaces(steps[0]["prepend_scheme"], True, steps[0]["split"], normalizers)
    unprefixing = unprefixing_step(unprefixed_tokens(tokenizer))
    for ending in ([PREPEND, unprefixing, REPLACE], [PREPEND, REPLACE], [REPLACE]):
        if not steps and normalizers[-len(ending) :] == ending:
            prepend = "always" if PREPEND in ending else "never"
            return Spaces(prepend, False, False, normalizers[: -len(ending)])
    raise Inexact(
        f"it only turns spaces into {SPACE}, and cannot express this pre-tokenizer "
        f"({exactness.step_names(steps)}). It needs model.alphabet: characters with "
        "pre_tokenizer: metaspace"
    )


def check_pieces(tokenizer: FinishedTokenizer, sensitive: Iterable[str]) -> list[str]:
    """Refuse what scored pieces cannot express, and return the caveats.

    `sensitive` are the added tokens that `tokenizers` and the format's loader look for at different
    times: one before spaces become ▁, and the other after.
    """
    spaces = spaces_of(tokenizer)
    exactness.require_plain_model(tokenizer)
    if tokenizer.ignore_merges:
        raise Inexact("it cannot look up whole words before merging (ignore_merges)")
    if tokenizer.byte_fallback and len(tokenizer.fallback_tokens) < 256:
        raise Inexact("byte fallback needs all 256 tokens from <0x00> to <0xFF>")
    if with_nul := [token for token in tokenizer.ids if "\0" in token]:
        raise Inexact(
            f"it cannot hold a NUL character, as in {some_of(with_nul, 3)}. Train with this "
            "format in output.formats, which leaves NUL to its byte token"
        )
    plain = [token for token in sensitive if token not in tokenizer.specials]
    if plain and (spaces.prepend != "never" or any(" " in token for token in plain)):
        raise Inexact(f"it treats spaces differently around the added tokens {some_of(plain)}")
    caveats = exactness.normalizer_caveats(spaces.other_normalizers)
    if spaces.metaspace and spaces.prepend != "never":
        caveats.append(
            "it puts a space before a text even if there is one already: first drop one space "
            "from the start of the text and after each special token"
        )
    return caveats + exactness.strip_caveats(tokenizer)


def unknown_token(tokenizer: FinishedTokenizer, config: Json) -> str | None:
    """The unk_token or, with byte fallback, the unk role: transformers 5 saves only that."""
    token = tokenizer.unknown or (roles_of(config).get("unk") if tokenizer.byte_fallback else None)
    return token if token in tokenizer.vocab and not tokenizer.byte_level else None


def kinds(tokenizer: FinishedTokenizer, config: Json) -> list[TokenType]:
    others = dict.fromkeys(tokenizer.fillers, TokenType.UNUSED)
    others |= dict.fromkeys(tokenizer.added, TokenType.USER_DEFINED)
    others |= dict.fromkeys(tokenizer.specials, TokenType.CONTROL)
    others |= dict.fromkeys(tokenizer.fallback_tokens, TokenType.BYTE)
    if unknown := unknown_token(tokenizer, config):
        others[unknown] = TokenType.UNKNOWN
    return list(map(others.get, exactness.tokens_by_id(tokenizer), repeat(TokenType.NORMAL)))


def scores(tokenizer: FinishedTokenizer) -> list[float]:
    """Minus the rank of each token's merge, so that the best score is the first merge."""
    exactness.require_no_shortcut(tokenizer, [*tokenizer.ordinary, *sorted(tokenizer.fillers)])
    ranks = merge_ranks(tokenizer)
    if spaces_of(tokenizer).splits and (spanning := [t for t in ranks if SPACE in t[1:]]):
        raise Inexact(f"it does not split at spaces, so it would build {some_of(spanning)}")
    if SPACE not in tokenizer.vocab:
        raise Inexact(f"it needs the token {SPACE}")
    fallback = tokenizer.fallback_tokens
    if of_bytes := ["".join(pair) for pair in tokenizer.merges if not fallback.isdisjoint(pair)]:
        raise Inexact(f"it cannot merge byte tokens, as {some_of(of_bytes)} needs")
    return [-1.0 - ranks.get(token, -1) for token in tokenizer.ids]


def read_pieces(
    pieces: Sequence[str], piece_scores: Sequence[float], types: Sequence[int], adds_space: bool
) -> Parts:
    """The tokenizer that scored pieces describe, with Llama 2's pipeline."""
    ids = numbered(pieces)
    entries = list(zip(pieces, piece_scores, types, strict=True))
    mergeable = (TokenType.NORMAL, TokenType.UNUSED)
    merges = merges_from_ranks(
        {piece: -score for piece, score, kind in entries if kind in mergeable}
    )
    normal = {piece for piece, _, kind in entries if kind == TokenType.NORMAL}
    odd = [left + right for left, right in merges if not {left, right, left + right} <= normal]
    merges = [(left, right) for left, right in merges if left in ids and right in ids]
    unknown = next((piece for piece, _, kind in entries if kind == TokenType.UNKNOWN), None)
    options = {"unk_token": unknown, "fuse_unk": True, "byte_fallback": TokenType.BYTE in types}
    steps = {
        "normalizer": joined("normalizer", [PREPEND, REPLACE] if adds_space else [REPLACE]),
        "decoder": space_decoder(SPACE, adds_space),
    }
    parts = Parts(ids, merges, steps, options, roles={"unk": unknown} if unknown else {})
    add_typed_tokens(parts, pieces, types)
    if odd:
        parts.differences.append(
            f"{some_of(odd, 3)} needs intermediate pieces that are missing or marked unused"
        )
    return parts


def add_typed_tokens(parts: Parts, tokens: Sequence[str], types: Sequence[int]) -> None:
    added = {TokenType.UNKNOWN, TokenType.CONTROL, TokenType.USER_DEFINED}
    for id_, (token, kind) in enumerate(zip(tokens, types, strict=True)):
        if kind in added:
            parts.add(token, id_, special=kind != TokenType.USER_DEFINED)


def tie_texts(parts: Parts, piece_scores: Sequence[float]) -> list[str]:
    """Test texts that join tokens of equal score. A merge list has no ties, so it may differ."""
    by_score = defaultdict(list)
    for left, right in parts.merges:
        by_score[piece_scores[parts.ids[left + right]]].append((left + right).replace(SPACE, " "))
    tied = [tokens for tokens in by_score.values() if len(tokens) > 1]
    return [
        "".join(map("".join, product(tokens[:: len(tokens) // 30 + 1], repeat=2)))
        for tokens in tied[:100]
    ]
