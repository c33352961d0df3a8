"""Checks that a text comes back from its ids, and that a pair of texts keeps both."""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import Enum

from tok_train.formats.scored_tokens import SPACE
from tok_train.runtime.errors import TokTrainError, library_errors
from tok_train.runtime.text import counted, quoted, some_of
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.hard_texts import HARD_TEXTS
from tok_train.verification.findings import Findings
from tok_train.verification.tokens import plain_text_tokenizer

PAIR = ("the question", "an answer")


class Loss(Enum):
    LOST = "text is lost or changed"
    UNKNOWN = "characters become the unknown token"
    NORMALIZED = "the normalizer changes text"
    SPACE = f"a leading space comes or goes, or {SPACE} becomes a space"
    WORD_GAPS = "whitespace is not kept, and each word is decoded with a space after it"


def check_hard_texts(tokenizer: FinishedTokenizer, findings: Findings) -> None:
    # Giving the unknown token is no error here: such a tokenizer need not cover every script.
    _check(tokenizer, [HARD_TEXTS], "built-in text", {Loss.LOST}, findings)
    covers_bytes = tokenizer.byte_level or tokenizer.byte_fallback
    if covers_bytes and (missing := tokenizer.missing_bytes):
        listed = " ".join(f"{byte:02X}" for byte in missing[:16]) + " …" * (len(missing) > 16)
        findings.warnings.append(f"the bytes {listed} have no token: text with them is lost.")


def check_corpus(
    tokenizer: FinishedTokenizer, batches: Iterable[Sequence[str]], findings: Findings
) -> None:
    _check(tokenizer, batches, "corpus passage", {Loss.LOST, Loss.UNKNOWN}, findings)


def _check(
    tokenizer: FinishedTokenizer,
    batches: Iterable[Sequence[str]],
    noun: str,
    faults: set[Loss],
    findings: Findings,
) -> None:
    plain = plain_text_tokenizer(tokenizer)
    total = 0
    counts: Counter[Loss] = Counter()
    examples: dict[Loss, str] = {}
    for texts in batches:
        total += len(texts)
        try:
            with library_errors(TokTrainError):
                encodings = plain.encode_batch_fast(list(texts), add_special_tokens=False)
        except TokTrainError as reason:
            findings.errors.append(
                f"`tokenizers` fails on one of the {noun}s: {reason}. If it names a retry limit, "
                "the regex backtracks too much: look for a repeat inside a repeat."
            )
            return
        ids = [encoding.ids for encoding in encodings]
        decoded = plain.decode_batch(ids, skip_special_tokens=False)
        for text, text_ids, back in zip(texts, ids, decoded, strict=True):
            if back != text and (change := _change(tokenizer, text, text_ids, back)):
                counts[change] += 1
                examples.setdefault(change, _example(text, back))
    findings.checked.append(f"round trips of {counted(total, noun)}")
    if not total:
        findings.errors.append("the corpus holds no text, so nothing was checked on it.")
    for change, count in counts.items():
        message = f"{change.value} in {count:,} of {counted(total, noun)}: {examples[change]}."
        (findings.errors if change in faults else findings.warnings).append(message)


def _change(tokenizer: FinishedTokenizer, text: str, ids: list[int], back: str) -> Loss | None:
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
        findings.errors.append(f"a pair of texts cannot be encoded: {reason}. {fix}")
        return
    text_ids = [id_ for text in PAIR for id_ in tokenizer.encode(text)]
    kept = [id_ for id_, added in zip(pair.ids, pair.special_tokens_mask, strict=True) if not added]
    around_one = [tokenizer.tokens.get(id_, "") for ids in tokenizer.framing for id_ in ids]
    if not set(text_ids) <= set(kept):
        findings.errors.append(f"one text of a pair is lost. {fix}")
    elif around_one and not any(pair.special_tokens_mask):
        # This is what `tokenizers` makes of a template for single texts, so it is common.
        findings.warnings.append(
            f"a single text gets {some_of(around_one)}, but a pair of texts gets no special "
            f"token. {fix}"
        )
