"""Checks that other formats and loaders give the ids of tokenizer.json, and their caveats."""

from collections.abc import Callable, Mapping, Sequence
from itertools import filterfalse, zip_longest

from tok_train.encoding.word_model import reachable
from tok_train.runtime.errors import Inexact, TokTrainError
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import quoted, some_of
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.hard_texts import probe_texts

# A format's own loader: the ids of a text, with no BOS or EOS.
Loader = Callable[[str], list[int]]


class Note(str):
    """A caveat that changes no id of a text, such as that the format's user must add BOS."""


class OtherAlgorithm(TokTrainError):
    """A valid file whose model is not BPE. The message is the name of its algorithm."""


def step_names(steps: list[Json]) -> str:
    return " + ".join(step["type"] for step in steps) or "none"


def require_plain_model(tokenizer: FinishedTokenizer) -> None:
    if tokenizer.has_affixes:
        raise Inexact("it cannot express a continuing_subword_prefix or an end_of_word_suffix")
    if whole := [token for token, entry in tokenizer.added.items() if entry.get("single_word")]:
        raise Inexact(f"it cannot match {some_of(whole)} as whole words only (single_word)")


def tokens_by_id(tokenizer: FinishedTokenizer) -> list[str]:
    """The tokens as a list, for formats in which a token's position is its id."""
    if list(tokenizer.ids.values()) != list(range(len(tokenizer.ids))):
        raise Inexact("it needs ids without gaps or doubles; `tok-train verify` lists them")
    return list(tokenizer.ids)


def require_no_shortcut(tokenizer: FinishedTokenizer, tokens: Sequence[str]) -> None:
    """Refuse tokens that no merge builds, but that a format with ranks and no merges would."""
    unreachable = filterfalse(reachable(tokenizer).__contains__, tokens)
    if joined := [token for token in unreachable if len(tokenizer.subwords(token)) == 2]:
        raise Inexact(f"it would build {some_of(joined)}, which the merges never do")


def require_no_overlap(tokenizer: FinishedTokenizer, same_start: bool) -> None:
    """Refuse added tokens that can compete for the same characters of a text.

    `tokenizers` takes the leftmost, then the longest, and those it does not normalize first.
    Set `same_start` for a loader that takes the leftmost, but not always the longest.
    """
    added = tokenizer.added
    starts: dict[str, list[str]] = {}
    for token in added:
        for end in range(1, len(token)):
            starts.setdefault(token[:end], []).append(token)
    for token, entry in added.items():
        rivals = list(starts.get(token, [])) if same_start else []
        for start in range(1, len(token)):
            rivals += [
                other
                for other in starts.get(token[start:], [])
                if other != token
                and (not same_start or added[other]["normalized"] != entry["normalized"])
            ]
        if entry["normalized"]:
            rivals += [
                other for other in added if not added[other]["normalized"] and other in token
            ]
        if rivals:
            raise Inexact(
                f"the added tokens {quoted(token)} and {quoted(rivals[0])} can overlap in a text, "
                "and this format may then pick the other one"
            )


def normalizer_caveats(steps: list[Json]) -> list[str]:
    if not steps:
        return []
    return [f"it cannot apply the normalizer ({step_names(steps)}): remove it, or normalize first"]


def strip_caveats(tokenizer: FinishedTokenizer) -> list[str]:
    if not (tokens := stripping_tokens(tokenizer)):
        return []
    return [f"it keeps the whitespace that {some_of(tokens)} should swallow: strip it first"]


def stripping_tokens(tokenizer: FinishedTokenizer) -> list[str]:
    added = tokenizer.added.items()
    return [token for token, entry in added if entry.get("lstrip") or entry.get("rstrip")]


def framing_caveats(tokenizer: FinishedTokenizer) -> list[str]:
    places = [
        f"{'id' if len(ids) == 1 else 'the ids'} {', '.join(map(str, ids))} {side}"
        for ids, side in zip(tokenizer.framing, ("before", "after"), strict=True)
        if ids
    ]
    if not places:
        return []
    return [Note(f"it does not add BOS or EOS: put {' and '.join(places)} each text yourself")]


def differing(found: Mapping[str, object], expected: Mapping[str, object]) -> list[str]:
    """The tokens that only one side has, or that have different ids."""
    if found == expected:
        return []
    return [token for token in {**found, **expected} if found.get(token) != expected.get(token)]


def require_same_ids(found: Mapping[str, int], expected: Mapping[str, int]) -> None:
    if tokens := differing(found, expected):
        raise Inexact(f"it disagrees with tokenizer.json on {some_of(tokens)}")


def require_same_vocabulary(found: Mapping[str, int], tokenizer: FinishedTokenizer) -> None:
    """The same for a vocabulary file, which may leave added tokens to other files."""
    left_out = tokenizer.added.keys() - found.keys()
    require_same_ids(found, {t: id_ for t, id_ in tokenizer.ids.items() if t not in left_out})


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
