"""Adds a split to a pipeline that has none, such as Llama 2's, so that words can be cached.

A cut between two characters changes no token if no merge joins them. That holds only if the model
drops no character, since dropping one would make new neighbours.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.pipeline import Pipeline, split_step

# Also cut between this many groups of characters, usually letters and punctuation. Code has few
# spaces, and this took Mistral's tokenizer from 25 s to 11 s on 1.2 GB of C.
_GROUPS_CUT_APART = 2


def with_exact_cuts(pipeline: Pipeline, tokenizer: FinishedTokenizer) -> Pipeline:
    """The pipeline with one more split, if it has a space marker and that split changes no id."""
    marker, _ = pipeline.space_marker() or ("", False)
    keeps_all = tokenizer.unknown or (tokenizer.byte_fallback and not tokenizer.missing_bytes)
    needs_words = tokenizer.ignore_merges or tokenizer.has_affixes or tokenizer.byte_level
    is_cut = any(step.get("split") for step in pipeline.pre_tokenizers)
    if marker not in tokenizer.vocab or not keeps_all or needs_words or is_cut:
        return pipeline
    # <0x41> and <unk> stand for other text than they spell, so give up if a merge uses one.
    substitutes = (*tokenizer.fallback_tokens, *filter(None, [tokenizer.unknown]))
    joins: set[tuple[str, str]] = set()
    for left, right in tokenizer.merges:
        if left.endswith(substitutes) or right.startswith(substitutes) or not (left and right):
            return pipeline
        joins.add((left[-1], right[0]))

    space = _escaped(marker)
    if joiners := _escaped({left for left, right in joins if right == marker} - {marker}):
        word = f"{space}*(?:[{joiners}]{space}*|[^{space}])+|{space}+"
    else:
        groups = _joined_groups(join for join in joins if marker not in join)
        known = [_escaped(group) for group in groups if group <= tokenizer.vocab.keys()]
        classes = known[:_GROUPS_CUT_APART]
        runs = "|".join(f"[{one}]+" for one in [*classes, f"^{space}{''.join(classes)}"])
        word = f"{space}*(?:{runs})|{space}+"
    return replace(pipeline, pre_tokenizers=[*pipeline.pre_tokenizers, split_step(word)])


def _joined_groups(joins: Iterable[tuple[str, str]]) -> list[set[str]]:
    """Groups of characters such that no merge joins two groups. Those with most joins come first.

    >>> [sorted(group) for group in _joined_groups([("(", ")"), ("a", "b"), ("c", "b")])]
    [['a', 'b', 'c'], ['(', ')']]
    """
    neighbours: defaultdict[str, set[str]] = defaultdict(set)
    for left, right in joins:
        neighbours[left].add(right)
        neighbours[right].add(left)
    groups: list[set[str]] = []
    unseen = set(neighbours)
    while unseen:
        group, reached = set[str](), {unseen.pop()}
        while reached:
            group |= reached
            reached = set().union(*map(neighbours.__getitem__, reached)) - group
        groups.append(group)
        unseen -= group
    return sorted(groups, key=lambda one: (-sum(len(neighbours[each]) for each in one), min(one)))


def _escaped(characters: Iterable[str]) -> str:
    return "".join(f"\\x{{{ord(character):X}}}" for character in sorted(characters))
