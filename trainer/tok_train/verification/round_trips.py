"""Checks that a text comes back from its ids, and that a pair of texts keeps both."""

from collections.abc import Collection, Iterable
from enum import Enum

from tok_train.formats.scored_tokens import SPACE
from tok_train.runtime.errors import TokTrainError, library_errors
from tok_train.runtime.text import counted, quoted, some_of
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.hard_texts import HARD_TEXTS
from tok_train.verification.findings import Findings
from tok_train.verification.tokens import reading_plain_text

PAIR = ("the question", "an answer")


class Loss(Enum):
    LOST = "text is lost or changed"
    UNKNOWN = "characters become the unknown token"
    NORMALIZED = "the normalizer changes text"
    SPACE = f"a leading space comes or goes, or {SPACE} becomes a space"
    WORD_GAPS = "whitespace is not kept, and each word is decoded with a space after it"


_ADVICE = {
    Loss.LOST: " Use a pre_tokenizer that keeps whitespace, and the decoder `auto`.",
    Loss.WORD_GAPS: " Use a pre_tokenizer that keeps whitespace.",
    Loss.UNKNOWN: " `model.byte_fallback: true` or `alphabet: bytes` keeps them.",
}
PROBE = "one, two  three\nfour 56th"


def check_hard_texts(
    tokenizer: FinishedTokenizer, findings: Findings, warns_of: Collection[Loss]
) -> None:
    """A loss that is no fault gives a warning if it is among `warns_of`."""
    texts = [PROBE, *HARD_TEXTS]
    if tokenizer.byte_level or tokenizer.byte_fallback:
        if missing := tokenizer.missing_bytes:
            listed = " ".join(f"{byte:02X}" for byte in missing[:16]) + " …" * (len(missing) > 16)
            message = f"the bytes {listed} have no token, so text with them is lost."
            findings.fail(message, "missing bytes", "lost_text", len(missing))
            texts = [text for text in texts if set(missing).isdisjoint(text.encode())]
    else:
        # Without the characters that the alphabet lacks, which would hide any other loss.
        bare = {tokenizer.affixes.parse(token)[0] for token in tokenizer.vocab}
        spelled = ["".join(c for c in text if c in bare or c == " ") for text in texts]
        texts = [*spelled, *texts] if tokenizer.unknown else spelled
        if not tokenizer.unknown:
            message = (
                "characters that the alphabet lacks are dropped without a trace. Set `roles.unk`, "
                "or keep them with `model.byte_fallback: true` or `alphabet: bytes`."
            )
            findings.fail(message, "dropped characters", "lost_text", at=("model", "alphabet"))
    findings.checked.append(f"round trips of {counted(len(texts), 'built-in text')}")
    for loss, example in find_losses(tokenizer, texts).items():
        if loss is Loss.UNKNOWN and not tokenizer.merges:  # Its alphabet is yet to be learned.
            example = "those that the alphabet lacks"
        message = f"{loss.value}: {example}.{_ADVICE.get(loss, '')}"
        if loss in (Loss.LOST, Loss.WORD_GAPS):
            findings.fail(message, loss.value, "lost_text", at=("pre_tokenizer",))
        elif loss in warns_of:
            findings.warnings.append(message)
    _check_spaces_around_added(tokenizer, findings)


def _check_spaces_around_added(tokenizer: FinishedTokenizer, findings: Findings) -> None:
    """A pipeline that puts a space before each text also puts one after each added token."""

    def back(text: str) -> str:
        return tokenizer.decode(tokenizer.encode(text))

    if not (word := next((one for one in ("oo", "AA", "55") if back(one) == one), None)):
        return  # It changes any text, which the other checks report.
    texts = {t: word + t + word for t in tokenizer.added if t not in tokenizer.specials}
    if spaced := [t for t, text in texts.items() if back(text).count(" ") != text.count(" ")]:
        text = texts[spaced[0]]
        message = (
            f"decoding gains or loses a space beside the added tokens {some_of(spaced)}: "
            f"{_example(text, back(text))}. Make them special, or learn them through "
            "`required_tokens`."
        )
        findings.fail(
            message, "spaces at added tokens", "lost_text", len(spaced), ("added_tokens",)
        )


def find_losses(tokenizer: FinishedTokenizer, texts: Iterable[str]) -> dict[Loss, str]:
    """An example of each way in which `tokenizers` does not give the texts back."""

    def explain(reason: str) -> TokTrainError:
        return TokTrainError(
            f"`tokenizers` fails on ordinary text with this pipeline ({reason}). Look for an empty "
            "string, a zero, or a regex that matches no characters or backtracks too much."
        )

    examples: dict[Loss, str] = {}
    with reading_plain_text(tokenizer), library_errors(explain):
        for text in texts:
            back = tokenizer.decode(ids := tokenizer.encode(text))
            if back != text and (loss := _loss(tokenizer, text, ids, back)):
                examples.setdefault(loss, _example(text, back))
    return examples


def _loss(tokenizer: FinishedTokenizer, text: str, ids: list[int], back: str) -> Loss | None:
    """Why `text` was decoded as `back`, or None if the difference does not matter."""

    def loosely(text: str) -> set[str]:
        spaced = text if tokenizer.byte_level else text.replace(SPACE, " ")
        return {spaced, spaced.removeprefix(" "), " " + spaced} if adds_space else {spaced}

    steps = tokenizer.normalizers + tokenizer.pre_tokenizers
    adds_space = any(
        step["type"] in ("Prepend", "Metaspace") or step.get("add_prefix_space") for step in steps
    )
    if back in loosely(text):
        return Loss.SPACE
    if back in loosely(tokenizer.normalized(text)):
        # NFC changes only the spelling of a character.
        only_nfc = [step["type"] for step in tokenizer.normalizers] == ["NFC"]
        return None if only_nfc else Loss.NORMALIZED
    drops_spaces = tokenizer.suffix and tokenizer.words("a a") == tokenizer.words("a") * 2
    if drops_spaces and "".join(back.split()) == "".join(tokenizer.normalized(text).split()):
        return Loss.WORD_GAPS
    if tokenizer.vocab.get(tokenizer.model.get("unk_token") or "") in ids:
        return Loss.UNKNOWN
    return Loss.LOST


def _example(text: str, back: str) -> str:
    same = next((at for at, letter in enumerate(text) if back[at : at + 1] != letter), len(text))
    start = max(same - 10, 0)
    return f"{quoted(text[start:], 30)} comes back as {quoted(back[start:], 30)}"


def check_pairs(tokenizer: FinishedTokenizer, findings: Findings) -> None:
    findings.checked.append("pairs")
    fix = "Fix the post-processor's `pair` template."
    try:
        with library_errors(TokTrainError):
            pair = tokenizer.loaded.encode(*PAIR)
    except TokTrainError as reason:
        findings.fail(f"a pair of texts cannot be encoded: {reason}. {fix}")
        return
    text_ids = [id_ for text in PAIR for id_ in tokenizer.encode(text)]
    kept = [id_ for id_, added in zip(pair.ids, pair.special_tokens_mask, strict=True) if not added]
    around_one = [tokenizer.tokens.get(id_, "") for ids in tokenizer.framing for id_ in ids]
    if not set(text_ids) <= set(kept):
        findings.fail(f"one text of a pair is lost. {fix}")
    elif around_one and not any(pair.special_tokens_mask):
        # This is what `tokenizers` makes of a template for single texts, so it is common.
        findings.warnings.append(
            f"a single text gets {some_of(around_one)}, but a pair of texts gets no special "
            f"token. {fix}"
        )
