"""Keeps keys, the secrets of URLs and the user's name out of messages and output files."""

import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

from tok_train.runtime.secrets import without_keys

T = TypeVar("T")

_HIDDEN = "***"
_CREDENTIALS = re.compile(
    r"""
      (?<=://) [^\s/:]* :                           # user:
      (?! : | \d+ (?: [\s/?:,;)'"] | $ ) )          # but neither a `::` chain nor host:port
      (?: [^/\n]* | [^\s@]* ) @                     # the password, which may hold `@` or `/`
    | (?: (?<=http://) | (?<=https://) ) [^\s/?]* @ # a token in place of the user
    | (?: (?<=http:/) | (?<=https:/) ) [^\s/?]* @   # a URL taken for a path, which drops a slash
    """,
    re.VERBOSE | re.IGNORECASE,
)
_QUERY = re.compile(
    r"""
    ( https?://? [^\s?\#]* [?\#]
    | :// [^\n?]* \? (?=[\w.%-]+=)                  # elsewhere, `?` may be a wildcard
    | \s/ [^\s?]* \? (?=[\w.%-]+=)                  # libraries also quote a URL from its path on
    )
    ( (?: \S* [ ] (?=\S*&[\w.%-]+=) )*              # a space, if more parameters follow it
      \S* [^\s.,:;'"`)\]}] )                        # the query, without the sentence's punctuation
    """,
    re.VERBOSE | re.IGNORECASE,
)
# Any other parameter may be a secret: servers call theirs what they like.
_HARMLESS = re.compile(
    r"(download|dl|raw|format|file(name)?|lang|split|config|page|part|shard|rev(ision)?|version)"
    r"=[\w./-]*",
    re.IGNORECASE,
)
# What changes when a URL is signed again by S3, Google Cloud, Azure or CloudFront.
_SIGNATURE = re.compile(
    r"x-(amz|goog)-.*|.*(sig|token|secret|passw|credential|auth(?!or(?!iz))|expir|policy|hmac).*"
    r"|.*(api|access).?(key|id).*|key-pair-id|s[etpvr]|spr|sip|sk([estv]|\w*id)",
    re.IGNORECASE,
)


# A part of an HTTP URL's path that is too random for a name: it may be what grants access.
_PATH = re.compile(r"(?<=://)[^\s/]+/[^\s?#]*")
_PATH_PART = re.compile(r"(?<=/)[\w-]{16,}(?=/|$)", re.ASCII)
_CHANGES_OF_KIND = re.compile(r"(?=[a-z][A-Z0-9]|[A-Z][0-9]|[0-9][A-Za-z])")


def redacted(value: T) -> T:
    """A text, or the texts in lists and dicts, without keys, the secrets of URLs, or home folder.

    >>> redacted("https://ann:pw@host/a.csv?download=true&sig=abc: cannot be read.")
    'https://***@host/a.csv?download=true&sig=***: cannot be read.'
    """

    def hide(parameter: str) -> str:
        key, _, content = parameter.partition("=")
        if _HARMLESS.fullmatch(parameter):
            return parameter
        return f"{key}={_HIDDEN}" if content.strip("=") else _HIDDEN

    def rewrite(text: str) -> str:
        text = without_keys(_rewritten(text, f"{_HIDDEN}@", hide))
        if "://" in text:
            text = _PATH.sub(lambda path: _PATH_PART.sub(_hide_random, path[0]), text)
        return _without_home(text)

    result: T = _each_text(value, rewrite)
    return result


def _hide_random(part: re.Match[str]) -> str:
    """A commit's hash is kept: it grants nothing, and says which files were read."""
    is_commit = re.fullmatch("[0-9a-f]{40}", part[0])
    is_random = len(_CHANGES_OF_KIND.findall(part[0])) >= max(len(part[0]) // 4, 6)
    return _HIDDEN if is_random and not is_commit else part[0]


def _without_home(text: str) -> str:
    """The home folder holds the user's name."""
    home = os.path.expanduser("~").rstrip("/\\")  # noqa: PTH111 (Path.home may raise)
    for form in (home, home.replace(os.sep, "/")):  # Windows takes either separator.
        if len(form) > 1 and form in text:
            text = re.sub(rf"(?<![\w./\\~-]){re.escape(form)}(?![\w.-])", "~", text)
    return text


def unsigned(value: T) -> T:
    """Like `redacted`, for hashing: a fresh signature gives the same result, another file does not.

    Unknown query parameters stay in the result, so never show or store it unhashed.

    >>> unsigned("https://ann:pw@host/get?id=7&Expires=99&Signature=abc")
    'https://host/get?id=7'
    """

    def drop(parameter: str) -> str:
        return "" if _SIGNATURE.fullmatch(parameter.partition("=")[0]) else parameter

    result: T = _each_text(value, lambda text: _rewritten(text, "", drop))
    return result


def _each_text(value: Any, rewrite: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(inner, rewrite) for key, inner in value.items()}
    if isinstance(value, list):
        return [_each_text(inner, rewrite) for inner in value]
    return rewrite(value) if isinstance(value, str) else value


def _rewritten(value: str, credentials: str, rewrite: Callable[[str], str]) -> str:
    if "/" not in value:
        return value
    return _QUERY.sub(
        lambda match: match[1] + "&".join(filter(None, map(rewrite, match[2].split("&")))),
        _CREDENTIALS.sub(credentials, value),
    )
