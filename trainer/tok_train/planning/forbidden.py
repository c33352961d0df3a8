"""`forbidden_tokens`: regexes that must not match anywhere in a learned token."""

import re
from collections.abc import Callable, Iterator

from tokenizers import Regex, decoders

from tok_train.recipe.steps import check_regex
from tok_train.runtime.errors import KeyProblem, library_errors
from tok_train.runtime.text import quoted
from tok_train.tokenizer.pipeline import Pipeline

# Says whether a token, as bytes without its word affixes, may be learned.
TokenTest = Callable[[bytes], bool]

# What could change its meaning as one alternative among others: a reference to a group, and any
# special group but a plain one, a lookaround, or the flags i and m. (Under x, a comment at the end
# would swallow the closing bracket.)
_MUST_STAND_ALONE = re.compile(r"\\[1-9gk]|\(\*|\(\?(?![=!>]|<[=!]|[im-]*[:)])")
# Literal text, perhaps with (?i), an optional space before it, or anchors around it.
_PLAIN_WORD = re.compile(
    r"(?:\(\?i\)|\^|\\b| \?)*(?P<word>(?:[^\\^$.|?*+()\[\]{}]|\\[-\\^$.|?*+()\[\]{} ])+)(?:\$|\\b)?"
)
# Oniguruma limits the groups in one regex.
_MOST_JOINED = 1000


class _RegexFailed(Exception):
    """Oniguruma gave up on a search."""


def forbidden_tests(patterns: list[str], pipeline: Pipeline) -> list[TokenTest]:
    """One test for all the regexes, or none. Raises KeyProblem for a regex that cannot be meant."""
    if not patterns:
        return []
    marker = pipeline.space_marker()
    space = marker[0] if marker else " "
    each = [_checked_test(pattern, space, number) for number, pattern in enumerate(patterns)]
    words = {one: word for one in patterns if (word := _word_in(one))}
    may_hold_a_word = _word_search(set(words.values()))
    lacks_words, lacks_others = (
        _holds_no_match(list(_joined(some)), space, lambda *_: _RegexFailed())
        for some in (list(words), [one for one in patterns if one not in words])
    )

    def test(token: bytes) -> bool:
        is_suspect = any(map(may_hold_a_word, _readings(token, space)))
        try:
            return lacks_others(token) and (not is_suspect or lacks_words(token))
        except _RegexFailed:
            return all(one(token) for one in each)  # The error then names the entry.

    return [test]


def _word_in(pattern: str) -> str | None:
    """If the regex is a plain word, the text that every match holds, in folded case."""
    found = _PLAIN_WORD.fullmatch(pattern)
    word = re.sub(r"\\(.)", r"\1", found["word"]) if found else ""
    return word.casefold() if word.isprintable() else None


def _word_search(words: set[str]) -> Callable[[str], bool]:
    """A test that is False only for text that holds none of the words, in any case.

    For 1,000 words it takes 3 microseconds, where their joined regex takes 70 to 120.
    """
    lengths = sorted(set(map(len, words)))

    def may_hold_one(text: str) -> bool:
        folded = text.casefold()
        parts = (folded[at : at + size] for size in lengths for at in range(len(folded) - size + 1))
        # Oniguruma may know the case of characters that are too new for Python.
        return not text.isprintable() or not words.isdisjoint(parts)

    return may_hold_one


def _joined(patterns: list[str]) -> Iterator[str]:
    """Few regexes that match wherever one of `patterns` does.

    Searching for 1,000 patterns one by one takes 4 ms for each merge.
    """
    alternatives = [f"(?:{one})" for one in patterns if not _MUST_STAND_ALONE.search(one)]
    for first in range(0, len(alternatives), _MOST_JOINED):
        yield "|".join(alternatives[first : first + _MOST_JOINED])
    yield from filter(_MUST_STAND_ALONE.search, patterns)


def _checked_test(pattern: str, space: str, number: int) -> TokenTest:
    key = ("forbidden_tokens", number)
    check_regex(pattern, key)

    def explain(text: str, reason: str) -> Exception:
        return KeyProblem(key, f"it fails on {quoted(text)}: {reason}. Simplify it.")

    test = _holds_no_match([pattern], space, explain)
    if not any(map(test, (b"a", b"0", b" ", b"."))):
        raise KeyProblem(key, "this regex matches in every token. Does it need + in place of *?")
    return test


def _holds_no_match(
    patterns: list[str], space: str, explain: Callable[[str, str], Exception]
) -> TokenTest:
    """If a search fails, the test raises `explain(text, reason)`."""
    if not patterns:
        return lambda token: True
    # `tokenizers` has no plain search. Its Replace decoder is one, with the regexes of all recipes.
    replace = decoders.Sequence([decoders.Replace(Regex(one), "\U0010ffff\0") for one in patterns])

    def test(token: bytes) -> bool:
        with library_errors(lambda reason: explain(token.decode(errors="ignore"), reason)):
            return all(replace.decode([text]) == text for text in _readings(token, space))

    return test


def _readings(token: bytes, space: str) -> set[str]:
    """A token's text as it is, and with the pipeline's marker read as a space."""
    # A part of a character, at either end of a token, matches nothing.
    text = token.decode(errors="ignore")
    return {text, text.replace(space, " ")}
