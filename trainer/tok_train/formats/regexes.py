"""Turns an Oniguruma split into one that tiktoken reads in the same way, or says why it cannot."""

import re

from tok_train.runtime.errors import Inexact
from tok_train.runtime.text import quoted
from tok_train.tokenizer.presets import PATTERNS, is_preset

# General categories and scripts, but not the POSIX classes, which the two engines define otherwise.
_SHARED_PROPERTIES = (
    r"L[ultmo]?|M[nce]?|N[dlo]?|P[cdseifo]?|S[mcko]?|Z[slp]?|C[cf]|Yi|"
    r"(?!(?:Alnum|Alpha|Blank|Cntrl|Digit|Graph|Lower|Print|Punct|Space|Upper|Word|Any)\}|In_)"
    r"[A-Z][a-z]{2,}(?:_[A-Z][a-z]+)*"
)
_ESCAPE = (
    rf"\\[pP]\{{(?:{_SHARED_PROPERTIES})\}}|\\[sSdDrntf]|\\x[0-7][0-9a-fA-F]|"
    r"\\x\{[0-9a-fA-F]+\}|\\u[0-9a-fA-F]{4}|\\[!-/:;=?@\[-^`{-~]"
)
_MEMBERS = rf"(?:{_ESCAPE}|(?!&&|--|~~)[^\\\[\]])+"
# A flat class, or its intersection with another, as in Kimi's [\p{L}&&[^\p{Han}]].
_CLASS = rf"\[\^?{_MEMBERS}\]|\[(?!\^){_MEMBERS}&&\[\^?{_MEMBERS}\]\]"
# The syntax that is known to mean the same in both engines. (?i:...) may not hold ss, st, ff, fi
# or fl, for which Oniguruma also matches ß and ligatures. Compiling it takes 4 ms, so that waits.
_SHARED_SYNTAX = (
    rf"(?P<atom>{_ESCAPE}|{_CLASS}|[^\\\[\](){{}}|*+?^$])"
    r"|(?P<caseless>\(\?i:(?:(?!(?i:s[st]|f[fil]))[a-zA-Z'|]|\[[a-zA-Z]+\])+\))"
    r"|(?P<look>\(\?[=!])|(?P<open>\(\?[:>]|\((?!\?))|(?P<close>\))|(?P<choice>\|)"
    r"|(?P<repeat>(?:[*+?][?+]?|\{\d+,\d*\}\??|\{\d+\})(?![*+?{]))"
)

# tiktoken's own patterns for r50k and cl100k hold `$` and `{1,3}+`, which Oniguruma reads in other
# ways. Each maps to a regex that splits alike. Unlike Llama 3, cl100k keeps final whitespace whole.
TIKTOKEN_SPLITS = {
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s": (
        PATTERNS["gpt2"][0]
    ),
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s": PATTERNS["llama3"][0].replace(
        r"|\s*[\r\n]+", r"|\s++(?![\s\S])|\s*[\r\n]+"
    ),
}


def tiktoken_pattern(patterns: list[str]) -> str:
    r"""One regex whose matches are the words that `patterns` cut a text into.

    >>> print(tiktoken_pattern([r"\d+"]))
    (?:\d+)|(?:(?!\d+)[\s\S])+
    """
    if not patterns:
        return r"[\s\S]+"
    if len(patterns) > 1:
        raise Inexact(
            f"it takes one regex, and this tokenizer splits in {len(patterns)} steps. "
            "The presets gpt2, llama3, qwen2, qwen35 and o200k have one"
        )
    pattern = patterns[0]
    if is_preset(patterns):
        return pattern
    if re.fullmatch(_skeleton(pattern), ""):
        raise Inexact("the split pattern can match an empty text")
    # tiktoken drops what lies between matches, where `tokenizers` makes a word of it.
    return rf"(?:{pattern})|(?:(?!{pattern})[\s\S])+"


def split_patterns(pattern: str) -> list[str]:
    """The reverse: the regexes for `tokenizers` that split text as tiktoken does with `pattern`."""
    if pattern == tiktoken_pattern([]):
        return []
    wrapped = re.fullmatch(r"\(\?:(.+)\)\|\(\?:\(\?!\1\)\[\\s\\S\]\)\+", pattern, re.DOTALL)
    return [wrapped[1] if wrapped else pattern]


def _skeleton(pattern: str) -> str:
    """A Python regex that matches the empty text if `pattern` can match without consuming."""
    parts: list[str] = []
    closers: list[str] = []
    place = 0
    while place < len(pattern):
        match = re.compile(_SHARED_SYNTAX).match(pattern, place)
        if not match or (match["close"] and not closers):
            raise Inexact(
                f"tiktoken and `tokenizers` may read the split pattern differently from "
                f"{quoted(pattern[place:], 20)} on. "
                "docs/reference/formats.md lists the syntax that is safe"
            )
        place = match.end()
        if match["look"] or match["open"]:
            parts.append("(?:(?:")
            closers.append("){0})" if match["look"] else "))")
        elif match["close"]:
            parts.append(closers.pop())
        else:
            parts.append("x" if match["atom"] else match[0])
    return "".join(parts)
