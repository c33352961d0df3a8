"""`tok-train show`: the tokens of a text, for a person to read."""

import re
from codecs import getincrementaldecoder
from itertools import cycle

from tok_train.runtime.errors import RecipeError, TokTrainError, library_errors
from tok_train.runtime.text import counted, table
from tok_train.tokenizer.finished import FinishedTokenizer

# Black on pale backgrounds, which reads on light and dark terminals alike.
_COLOURS = [f"\x1b[38;5;16;48;5;{colour}m" for colour in (153, 223, 157, 218, 189)]
_RESET = "\x1b[0m"


def show_text(tokenizer: FinishedTokenizer, text: str, coloured: bool) -> str:
    if text != text.encode(errors="replace").decode():
        raise RecipeError("the text is not valid UTF-8.")
    with library_errors(lambda why: TokTrainError(f"the tokenizer fails on this text: {why}.")):
        encoding = tokenizer.loaded.encode(text)
    rows = [("id", "token", "")]
    # Each token's whole characters; one that is cut in parts goes with its last part.
    spans = []
    characters = getincrementaldecoder("utf-8")(errors="replace")
    for id_, framing in zip(encoding.ids, encoding.special_tokens_mask, strict=True):
        token = tokenizer.loaded.id_to_token(id_) or ""
        # A character-level token is shown as it is spelled, with its mark for a space.
        is_bytes = tokenizer.byte_level or token in tokenizer.fallback_tokens
        data = tokenizer.bytes_of(token) if is_bytes else token.encode()
        continues = bool(characters.getstate()[0])
        spans.append(characters.decode(data))
        note = f"completes '{_escaped(spans[-1][0])}'" if continues and spans[-1] else ""
        if token in tokenizer.added:
            note = "special" if token in tokenizer.specials else "added"
        if framing:
            note = "from the post-processor"
        rows.append((str(id_), f"'{_escaped(data.decode(errors='surrogateescape'))}'", note))

    lines = [table(rows, align="r"), f"{counted(len(spans), 'token')}: {encoding.ids}"]
    if coloured:
        painted = zip(cycle(_COLOURS), filter(None, spans), strict=False)
        lines.insert(0, "".join(colour + _escaped(span) + _RESET for colour, span in painted))
    return "\n".join(lines)


def _escaped(text: str) -> str:
    """Controls and invisible characters as Python spells them, and stray bytes as <0xE4>."""
    shown = "".join(letter if letter in "'\"" else repr(letter)[1:-1] for letter in text)
    return re.sub(
        r"\\\\|\\udc(..)", lambda match: f"<0x{match[1].upper()}>" if match[1] else match[0], shown
    )
