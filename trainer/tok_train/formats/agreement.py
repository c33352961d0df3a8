"""Compares an exported format, in its own loader, with tokenizer.json."""

from collections.abc import Iterable
from itertools import zip_longest

from tok_train.formats import exactness, scored_tokens
from tok_train.formats.exactness import Encoder, Inexact
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import quoted
from tok_train.tokenizer.finished import Vocabulary, loaded
from tok_train.tokenizer.hard_texts import probe_texts, texts_with_added_tokens


def require_agreement(
    name: str, encoder: Encoder, vocabulary: Vocabulary, more_texts: Iterable[str] = ()
) -> None:
    """Raise Inexact at the first text that gets other ids, once the caveats are made up for."""
    texts = [*probe_texts(vocabulary), *more_texts]
    reference = vocabulary
    if name != "vocab-merges":
        reference, texts = _within_caveats(name, vocabulary, texts)
    for text, found in zip(texts, encoder(texts), strict=True):
        expected = reference.encode(text)
        if found != expected:
            raise Inexact(difference(vocabulary, found, expected))


def difference(vocabulary: Vocabulary, found: list[int], expected: list[int]) -> str:
    """Where two encodings of one text part."""
    place = next(n for n, pair in enumerate(zip_longest(found, expected)) if pair[0] != pair[1])
    near = vocabulary.tokenizer.decode(expected[max(place - 2, 0) : place + 4], False)
    return (
        f"it gives the ids {found[place : place + 4]} where tokenizer.json gives "
        f"{expected[place : place + 4]}, near {quoted(near)}"
    )


def _within_caveats(
    name: str, vocabulary: Vocabulary, texts: list[str]
) -> tuple[Vocabulary, list[str]]:
    """The tokenizer without the steps that are left to the user, and the texts after them."""
    spaces = None if vocabulary.byte_level else scored_tokens.spaces_of(vocabulary)
    left_out = spaces.other_normalizers if spaces else vocabulary.normalizers
    if left_out:
        bare = {"model": {"type": "BPE", "vocab": {}, "merges": []}}
        normalizer = loaded(bare | _normalizing(left_out)).normalizer
        texts = [normalizer.normalize_str(text) for text in texts]
    avoided = exactness.stripping_tokens(vocabulary)
    if spaces:
        avoided += vocabulary.specials
    else:
        texts += texts_with_added_tokens(vocabulary)
    if spaces and spaces.metaspace:
        texts = [text.lstrip(" " + scored_tokens.SPACE) for text in texts]
    texts = [text for text in texts if text and not any(token in text for token in avoided)]
    if name == "gguf":
        # llama-tokenize loads the file anew for each text.
        texts = ["\n".join(texts)]
    if left_out:
        kept = vocabulary.normalizers[len(left_out) :]
        vocabulary = Vocabulary(vocabulary.document | _normalizing(kept))
    return vocabulary, texts


def _normalizing(steps: list[Json]) -> Json:
    return {"normalizer": {"type": "Sequence", "normalizers": steps}}
