"""Compares a file of another format, in its own loader, with tokenizer.json."""

from collections.abc import Sequence
from itertools import zip_longest

from tok_train.formats import exactness, scored_tokens
from tok_train.formats.exactness import Loader
from tok_train.runtime.text import quoted
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.hard_texts import probe_texts, texts_with_added_tokens
from tok_train.tokenizer.pipeline import bare_tokenizer, joined


def first_difference(
    loader: Loader, tokenizer: FinishedTokenizer, texts: Sequence[str]
) -> list[str]:
    """A description of the first text that the two encode differently, or an empty list."""
    for text in texts:
        found, expected = loader(text), tokenizer.encode(text)
        if found != expected:
            return [difference(tokenizer, found, expected)]
    return []


def import_texts(tokenizer: FinishedTokenizer) -> list[str]:
    """What an import is checked on: mixed scripts, code, runs of spaces, and its own tokens."""
    spaces = [f"{' ' * length}a\n{' ' * length}b{' ' * length}" for length in range(1, 70)]
    return [*probe_texts(tokenizer, most_tokens=10_000), *spaces]


def difference(tokenizer: FinishedTokenizer, found: list[int], expected: list[int]) -> str:
    """Describe the first place where two encodings of one text differ."""
    place = next(n for n, pair in enumerate(zip_longest(found, expected)) if pair[0] != pair[1])
    near = tokenizer.loaded.decode(expected[max(place - 2, 0) : place + 4], False)
    return (
        f"it gives the ids {found[place : place + 4]} where tokenizer.json gives "
        f"{expected[place : place + 4]}, near {quoted(near)}"
    )


def within_caveats(
    tokenizer: FinishedTokenizer, texts: list[str]
) -> tuple[FinishedTokenizer, list[str]]:
    """Follow the usual caveats as a format's user would, so that its loader can be compared.

    The texts are normalized, and the tokenizer loses its normalizer. Texts are left out if they
    hold a token that the format is known to treat differently.
    """
    spaces = None if tokenizer.byte_level else scored_tokens.spaces_of(tokenizer)
    left_out = spaces.other_normalizers if spaces else tokenizer.normalizers
    if left_out:
        normalizer = bare_tokenizer(normalizer=joined("normalizer", left_out)).normalizer
        texts = [normalizer.normalize_str(text) for text in texts]
    avoided = exactness.stripping_tokens(tokenizer)
    if spaces:
        avoided += tokenizer.specials
    else:
        texts += texts_with_added_tokens(tokenizer)
    if spaces and spaces.metaspace:
        texts = [text.lstrip(" " + scored_tokens.SPACE) for text in texts]
    texts = [text for text in texts if text and not any(token in text for token in avoided)]
    if left_out:
        kept = joined("normalizer", tokenizer.normalizers[len(left_out) :])
        tokenizer = tokenizer.changed(normalizer=kept)
    return tokenizer, texts
