"""`tok-train show`: the tokens of a text, or of some ids, for a person to read."""

import os
import re
import sys
from codecs import getincrementaldecoder
from dataclasses import dataclass
from itertools import cycle
from typing import Unpack

from tok_train.api.arguments import open_folder
from tok_train.api.command import command
from tok_train.api.options import Options, TokenizerLike
from tok_train.runtime.errors import RecipeError, TokTrainError, library_errors
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.results import Answer
from tok_train.runtime.text import counted, quoted, table
from tok_train.tokenizer.finished import FinishedTokenizer

# Black on pale backgrounds, which reads on light and dark terminals alike.
_COLOURS = [f"\x1b[38;5;16;48;5;{colour}m" for colour in (153, 223, 157, 218, 189)]
_RESET = "\x1b[0m"


@dataclass
class ShowResult(Answer):
    ids: list[int]
    # As tokenizer.json spells them.
    tokens: list[str]
    _text: str

    def summary(self) -> str:
        return self._text

    __str__ = summary  # The tokens are escaped already, and the colours must stay.


@command
def show(
    reporter: Reporter,
    tokenizer: TokenizerLike,
    text: list[str],
    ids: bool = False,
    inexact: bool = False,
    **options: Unpack[Options],
) -> ShowResult:
    """The tokens and ids of a text, as a table. With `ids`, the words are ids to look up."""
    if len(text) > 1 and not ids:
        raise RecipeError("put the text in quotes, or add --ids to look up ids.")
    finished = open_folder(tokenizer, reporter, inexact=inexact).require_bpe().tokenizer
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return (show_ids if ids else show_text)(finished, " ".join(text), coloured)


def show_text(tokenizer: FinishedTokenizer, text: str, coloured: bool) -> ShowResult:
    if text != text.encode(errors="replace").decode():
        raise RecipeError("the text is not valid UTF-8.")
    with library_errors(lambda why: TokTrainError(f"the tokenizer fails on this text: {why}.")):
        encoding = tokenizer.loaded.encode(text)
    notes = [
        "from the post-processor" if is_framing else _added_note(tokenizer, id_)
        for id_, is_framing in zip(encoding.ids, encoding.special_tokens_mask, strict=True)
    ]
    tokens = _token_table(tokenizer, encoding.ids, notes, coloured)
    shown = f"{tokens}\n{counted(len(notes), 'token')}: {encoding.ids}"
    return ShowResult(encoding.ids, encoding.tokens, shown)


def show_ids(tokenizer: FinishedTokenizer, text: str, coloured: bool) -> ShowResult:
    """`text` lists ids and ranges such as 5-9, with spaces or commas, perhaps in brackets."""
    ids = [id_ for part in re.findall(r"[^\s,\[\]]+", text) for id_ in _ids_in(part, tokenizer)]
    if not ids:
        raise RecipeError("--ids needs at least one id.")
    with library_errors(lambda why: TokTrainError(f"the tokenizer fails on these ids: {why}.")):
        decoded = tokenizer.loaded.decode(ids, skip_special_tokens=False)
    kinds = [tokenizer.kinds[id_] for id_ in ids]
    notes = ["" if kind in ("alphabet", "learned") else kind for kind in kinds]
    shown = f"{_token_table(tokenizer, ids, notes, coloured)}\ndecoded: '{_escaped(decoded)}'"
    return ShowResult(ids, [tokenizer.tokens[id_] for id_ in ids], shown)


def _ids_in(part: str, tokenizer: FinishedTokenizer) -> range:
    match = re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", part)
    ids = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
    if not ids:
        raise RecipeError(f"{quoted(part)} is not an id, or a range of ids such as 5-9.")
    missing = next((id_ for id_ in ids if id_ not in tokenizer.tokens), None)
    if missing is not None:
        raise RecipeError(
            f"no token has the id {missing}. The highest is {tokenizer.id_limit - 1}."
        )
    return ids


def _added_note(tokenizer: FinishedTokenizer, id_: int) -> str:
    token = tokenizer.loaded.id_to_token(id_)
    return "special" if token in tokenizer.specials else "added" if token in tokenizer.added else ""


def _token_table(
    tokenizer: FinishedTokenizer, ids: list[int], notes: list[str], coloured: bool
) -> str:
    rows = [("id", "token", "")]
    # Each token's characters. A character that spans several tokens goes with the last of them.
    spans = []
    characters = getincrementaldecoder("utf-8")(errors="replace")
    for id_, note in zip(ids, notes, strict=True):
        token = tokenizer.loaded.id_to_token(id_) or ""
        # A character-level token is shown as it is spelled, with its mark for a space.
        is_bytes = tokenizer.byte_level or token in tokenizer.fallback_tokens
        data = tokenizer.bytes_of(token) if is_bytes else token.encode()
        continues = bool(characters.getstate()[0])
        spans.append(characters.decode(data))
        if not note and continues and spans[-1][:1] not in ("", "\ufffd"):
            note = f"completes '{_escaped(spans[-1][0])}'"
        shown = data.decode(errors="surrogateescape")
        if is_bytes and token not in tokenizer.added:
            shown = tokenizer.affixes.marked(shown, tokenizer.affixes.parse(token)[1])
        rows.append((str(id_), f"'{_escaped(shown)}'", note))
    if not coloured:
        return table(rows, align="r")
    painted = zip(cycle(_COLOURS), filter(None, spans), strict=False)
    line = "".join(colour + _escaped(span) + _RESET for colour, span in painted)
    return f"{line}\n{table(rows, align='r')}"


def _escaped(text: str) -> str:
    """Controls and invisible characters as Python spells them, and stray bytes as <0xE4>."""
    shown = "".join(letter if letter in "'\"" else repr(letter)[1:-1] for letter in text)
    return re.sub(
        r"\\\\|\\udc(..)", lambda match: f"<0x{match[1].upper()}>" if match[1] else match[0], shown
    )
