"""Checks that text can encode to each ordinary token, and that special tokens behave."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import compress, product
from operator import ne

import numpy as np
from tokenizers import Tokenizer

from tok_train.corpus.batch import Batch
from tok_train.encoding.text_encoder import TextEncoder
from tok_train.encoding.word_model import reachable
from tok_train.runtime.secrets import KEY, SHORTEST_KEY
from tok_train.runtime.text import counted, quoted, some_of
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.verification.findings import Findings

# A token may be only the middle of a word: "'l" needs a letter before it and an l after it.
_SURROUNDINGS = list(product(("", "a", ".", " ", "\n", "1", "a'"), ("", "a", "s", "e", "l", "\n")))
# \p{L}, \s, [^...], [a-z] or (?...), which are rarely meant as plain text.
_REGEX_SYNTAX = re.compile(r"\\[pP]\{|\\[sdwSDW]|\[\^|\[\w-\w|\(\?[:=!<>i]")


@contextmanager
def reading_plain_text(tokenizer: FinishedTokenizer) -> Iterator[Tokenizer]:
    """The tokenizer, reading special tokens as ordinary text, as servers do with users' input."""
    tokenizer.loaded.encode_special_tokens = True
    try:
        yield tokenizer.loaded
    finally:
        tokenizer.loaded.encode_special_tokens = False


def check_keys(tokenizer: FinishedTokenizer, findings: Findings) -> None:
    findings.checked.append("keys")
    long = [token for token in tokenizer.vocab if len(token) >= SHORTEST_KEY]
    if not KEY.search("\n".join(long)):
        return
    keys = {tokenizer.ids[token]: found[0] for token in long if (found := KEY.search(token))}
    message = (
        f"anyone can read a key in the vocabulary: {some_of(dict.fromkeys(keys.values()))}, as in "
        f"id {max(keys)}. Revoke it, and remove it from the corpus. `max_repeats` keeps it out if "
        "few documents hold it."
    )
    findings.fail(message, "keys", "secrets", len(keys))


def check_patterns(tokenizer: FinishedTokenizer, findings: Findings) -> None:
    for step in tokenizer.normalizers + tokenizer.pre_tokenizers:
        if _REGEX_SYNTAX.search(literal := step.get("pattern", {}).get("String", "")):
            findings.warnings.append(
                f"the {step['type']} pattern {quoted(literal, 30)} looks like a regex, but is "
                'stored as a "String", so it matches only that very text. Store it as a "Regex", '
                "unless a model was trained with this file."
            )


def check_reach(tokenizer: FinishedTokenizer, findings: Findings) -> None:
    if tokenizer.has_affixes:
        findings.skipped.append("reachable tokens: the model marks the starts or ends of words.")
        return
    findings.checked.append("reachable tokens")
    built = tokenizer.vocab.keys() if tokenizer.ignore_merges else reachable(tokenizer)
    causes = {
        "the merges never build them": [t for t in tokenizer.ordinary if t not in built],
        "the normalizer, the pre-tokenizer or an added token breaks them up": _broken_up(
            tokenizer, [token for token in tokenizer.ordinary if token in built and token[1:]]
        ),
    }
    for cause, tokens in causes.items():
        if tokens:
            findings.warnings.append(
                f"no text reaches {counted(len(tokens), 'token')}, as {cause}: {some_of(tokens)}."
            )


def _broken_up(tokenizer: FinishedTokenizer, tokens: list[str]) -> list[str]:
    """The `tokens` whose text never reaches the merges inside one word."""
    cutting = {
        token
        for token, entry in tokenizer.added.items()
        if not entry["special"] and not entry["single_word"]
    }
    first_letters = {token[:1] for token in cutting}

    def survives(token: str, text: str) -> bool:
        # A leading space mark may be put there by the pipeline, and not by a space in the text.
        typed = text if tokenizer.byte_level else text.removeprefix(" ")
        if not first_letters.isdisjoint(typed) and any(cut in typed for cut in cutting):
            return False
        texts = (before + text + after for before, after in _SURROUNDINGS)
        return any(token in word for whole in texts for word in tokenizer.words(whole))

    texts = {token: text for token in tokens if (text := tokenizer.text_of(token))}
    # Nearly every token is what its own text encodes to, which the compiled encoder tells at once.
    encoded = TextEncoder(tokenizer).encode(Batch.of(list(map(str.encode, texts.values()))))
    last_ids = np.append(-1, encoded.ids)[encoded.ends].tolist()
    in_doubt = compress(texts, map(ne, last_ids, map(tokenizer.ids.get, texts)))
    return [token for token in in_doubt if not survives(token, texts[token])]


def check_added(tokenizer: FinishedTokenizer, findings: Findings) -> None:
    findings.checked.append("special tokens")
    ids, model = tokenizer.added_ids, tokenizer.loaded.model
    fail = partial(findings.fail, at=("special_tokens",))

    def is_forged(token: str) -> bool:
        if not tokenizer.has_affixes and len(model.tokenize(token)) > 1:
            return False  # If a token's own spelling does not merge into it, no text does.
        spellings = {token, tokenizer.text_of(token) or token}
        texts = (before + spelling for spelling in spellings for before in ("", "\n", "a"))
        return any(ids[token] in tokenizer.encode(text) for text in texts)

    with reading_plain_text(tokenizer):
        forged = [one for one in tokenizer.specials if one != tokenizer.unknown and is_forged(one)]
    if forged:
        message = (
            f"ordinary text encodes to the special {some_of(forged)}, even with "
            "split_special_tokens: a merge, the alphabet or ignore_merges spells it."
        )
        fail(message, "forged specials", size=len(forged))
    if unmatched := [token for token in ids if ids[token] not in tokenizer.encode(token)]:
        message = f"the text of {some_of(unmatched)} does not encode to its id."
        fail(message, "unmatched added tokens", size=len(unmatched))
    decoded = {token: tokenizer.decode([id_]) for token, id_ in ids.items()}
    if garbled := [token for token in ids if decoded[token].strip() != token.strip()]:
        advice = " Keep to ASCII in a byte-level tokenizer." if tokenizer.byte_level else ""
        message = f"{some_of(garbled)} would decode as {some_of(decoded[t] for t in garbled)}."
        fail(message + advice, "garbled added tokens", size=len(garbled))
