"""Which rows of the old embeddings each token of a new tokenizer is made from."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from tok_train.tokenizer.affixes import CONTINUES, ENDS
from tok_train.tokenizer.byte_alphabet import FALLBACK_TOKENS, to_stand_ins
from tok_train.tokenizer.finished import FinishedTokenizer

# Two vocabularies that were trained apart share only their first few merges in order.
_MERGES_COMPARED = 50
# How `surrogateescape` decodes a byte that is only a part of a character.
_STRAY_BYTE = re.compile("([\udc80-\udcff])")


@dataclass
class Matching:
    """A new id that is in neither `kept` nor `parts` gets the mean of all rows."""

    # New id -> the old id of the same token.
    kept: dict[int, int]
    # New id -> the old ids that spell its text.
    parts: dict[int, list[int]]
    # Old id -> new id, for the old tokens that are still there.
    new_ids: dict[int, int]


def match_tokens(
    old: FinishedTokenizer,
    new: FinishedTokenizer,
    rows: int,
    roles: Mapping[str, str],
    slots: Collection[str],
) -> Matching:
    """Match the tokens by the bytes that they stand for, whatever their ids and spellings are.

    Args:
        old: The model's tokenizer, of any kind.
        new: The tokenizer that replaces it.
        rows: How many old ids have a row. Added tokens may lie beyond them.
        roles: For each new token with a role, such as eos, the old token with that role.
        slots: The new tokens that are only placeholders, so that their text means nothing.

    >>> def bpe(tokens, merges):
    ...     return FinishedTokenizer.of({token: id_ for id_, token in enumerate(tokens)}, merges)
    >>> old = bpe(["a", "b", "ab"], [["a", "b"]])
    >>> new = bpe(["b", "a", "c", "ab", "bab"], [["a", "b"], ["b", "ab"]])
    >>> match_tokens(old, new, 3, {}, ())
    Matching(kept={0: 1, 1: 0, 3: 2}, parts={4: [1, 2]}, new_ids={1: 0, 0: 1, 2: 3})
    """
    no_text = {*new.specials, *new.fillers, *slots, new.unknown}
    not_text = {*old.specials, *old.fillers, old.unknown}
    not_parts = {id_ for token, id_ in old.ids.items() if token in not_text}
    # Byte tokens come first, so that a character's own token replaces them here.
    by_text = {
        _text_of(old, token): old.ids[token]
        for token in (*old.fallback_tokens, *old.added, *old.ordinary)
        if old.ids[token] not in not_parts
    }
    former_names = dict(roles) | _former_names(old, new)
    former_ids = {token: old.ids[name] for token, name in former_names.items()}

    def same_token(token: str) -> int | None:
        if token in no_text:
            return old.ids.get(token, former_ids.get(token))
        if token in old.ids and _text_of(old, token) == _text_of(new, token):
            return old.ids[token]
        return former_ids.get(token, by_text.get(_text_of(new, token)))

    matching = Matching({}, {}, {})
    for token, id_ in new.ids.items():
        old_id = same_token(token)
        if old_id is not None and (old_id not in matching.new_ids or token in old.ids):
            matching.new_ids[old_id] = id_
        if old_id is not None and old_id < rows:
            matching.kept[id_] = old_id
        elif token not in no_text:
            parts = [n for n in _parts(old, new, token) if n < rows and n not in not_parts]
            if parts:
                matching.parts[id_] = parts
    return matching


def _former_names(old: FinishedTokenizer, new: FinishedTokenizer) -> dict[str, str]:
    """New name -> old name, for renamed added tokens. They keep their rows.

    Pruning, extending and renaming all keep the order of the added tokens and of the merges.
    """
    remaining = iter(old.merges)
    if not all(merge in remaining for merge in new.merges[:_MERGES_COMPARED]):
        return {}
    before, after = ([token for token in one.ids if token in one.added] for one in (old, new))
    pairs = zip(before, after, strict=False)
    return {now: was for was, now in pairs if was not in new.ids and now not in old.ids}


def _text_of(tokenizer: FinishedTokenizer, token: str) -> bytes:
    """A token's bytes. With word affixes, a space is added where a word starts or ends."""
    if not tokenizer.has_affixes or token in tokenizer.added or token in tokenizer.fallback_tokens:
        return tokenizer.bytes_of(token)
    bare, form = tokenizer.affixes.parse(token)
    starts_word = bool(tokenizer.prefix) and not form & CONTINUES
    return b" " * starts_word + tokenizer.bytes_of(bare) + b" " * bool(form & ENDS)


def _parts(old: FinishedTokenizer, new: FinishedTokenizer, token: str) -> Iterator[int]:
    """The old ids of a new token's text.

    Where it can, this skips the old pipeline, which might put a space before the text.
    """
    same_marks = (old.affixes, old.byte_level) == (new.affixes, new.byte_level)
    if old.has_affixes and same_marks and token in new.first_merge:
        # Encoding its text would make a whole word of it, so undo its merge instead.
        for part in new.merges[new.first_merge[token]]:
            yield from [old.ids[part]] if part in old.ids else _parts(old, new, part)
        return
    data, model = _text_of(new, token), old.loaded.model
    if old.byte_level and not old.has_affixes:
        yield from (part.id for part in model.tokenize(to_stand_ins(data)))
        return
    marker = old.pipeline.space_marker()
    for text in filter(None, _STRAY_BYTE.split(data.decode(errors="surrogateescape"))):
        if _STRAY_BYTE.match(text):
            if (byte := FALLBACK_TOKENS[ord(text) & 0xFF]) in old.fallback_tokens:
                yield old.ids[byte]
        elif marker:
            yield from (part.id for part in model.tokenize(text.replace(" ", marker[0])))
        else:
            yield from old.encode(text)
