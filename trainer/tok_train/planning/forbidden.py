"""`forbidden_tokens`: regexes that no learned token may hold a match of."""

from collections.abc import Callable

from tokenizers import Regex, decoders

from tok_train.recipe.steps import check_regex
from tok_train.runtime.errors import KeyProblem, library_errors
from tok_train.runtime.text import quoted
from tok_train.tokenizer.pipeline import Pipeline

# Says whether a token, as bytes without its word affixes, may be learned.
TokenTest = Callable[[bytes], bool]


def forbidden_tests(patterns: list[str], pipeline: Pipeline) -> list[TokenTest]:
    """One for each regex. Raises KeyProblem for one that cannot be meant."""
    marker = pipeline.space_marker()
    return [
        _holds_no_match(pattern, marker[0] if marker else " ", number)
        for number, pattern in enumerate(patterns)
    ]


def _holds_no_match(pattern: str, space: str, number: int) -> TokenTest:
    key = ("forbidden_tokens", number)
    check_regex(pattern, key)
    # `tokenizers` has no plain search. Its Replace decoder is one, with the regexes of all recipes.
    replace = decoders.Replace(Regex(pattern), "\U0010ffff\0")

    def test(token: bytes) -> bool:
        # A part of a character, at either end of a token, matches nothing.
        text = token.decode(errors="ignore")
        with library_errors(
            lambda reason: KeyProblem(key, f"it fails on {quoted(text)}: {reason}. Simplify it.")
        ):
            return all(replace.decode([one]) == one for one in {text, text.replace(space, " ")})

    if not any(map(test, (b"a", b"0", b" ", b"."))):
        raise KeyProblem(key, "this regex matches in every token. Does it need + in place of *?")
    return test
