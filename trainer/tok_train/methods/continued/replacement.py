"""`base.replace`: the old tokens that give up their ids to new ones."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from tok_train.corpus.batch import TextSource
from tok_train.counting.words import Words
from tok_train.encoding.text_encoder import count_tokens
from tok_train.encoding.usefulness import MergeTree, tokens_of
from tok_train.methods.continued.restrictions import has_no_split
from tok_train.methods.learner.vocabulary import Vocabulary
from tok_train.runtime.arrays import Int64s
from tok_train.runtime.errors import KeyProblem
from tok_train.runtime.reporting import Reporter
from tok_train.tokenizer.chat_checks import template_texts
from tok_train.tokenizer.folder import TokenizerFolder


class Replacement:
    """Chooses `count` tokens of a base. Its slots and the words of its chat template stay."""

    def __init__(self, folder: TokenizerFolder, count: int) -> None:
        self._base = base = folder.tokenizer
        keep = [*folder.reserved, *tokens_of(base, template_texts(folder.config))]
        self._count = count
        if has_no_split(base):
            # The corpus is counted as if split at spaces, where indentation would seem unused.
            keep = [*keep, *(token for token in base.ordinary if "▁" in token[1:])]
        self._tree = MergeTree(base, keep)
        if count > (most := self._tree.removable):
            raise KeyProblem(
                ("base", "replace"),
                f"the base has only {most:,} tokens that can be replaced. Set {most} or fewer.",
            )

    def choose(
        self,
        corpus: Iterable[Words],
        vocabulary: Vocabulary,
        old_text: TextSource,
        reporter: Reporter,
    ) -> set[str]:
        """The least useful tokens. The corpus and the old text weigh the same, whatever their size.

        `vocabulary` must hold the base's tokens and merges, and no learned ones yet.
        """
        in_old_text = count_tokens(
            self._base, old_text.label, old_text.read(old_text.label, reporter)
        )
        counts = (self._in_corpus(corpus, vocabulary), in_old_text)
        shares = np.sum([one / max(one.sum(), 1) for one in counts], axis=0)
        return set(islice(self._tree.least_useful(shares.tolist()), self._count))

    def _in_corpus(self, corpus: Iterable[Words], vocabulary: Vocabulary) -> Int64s:
        ids_by_text = {text: id_ for id_, text in enumerate(vocabulary.texts())}
        whole = np.zeros(len(vocabulary.tokens), np.int64)

        def without_whole_words(words: Words) -> Words:
            """With `ignore_merges`, a word that is in the vocabulary is not merged."""
            ids = np.fromiter((ids_by_text.get(word, -1) for word, _ in words.items()), np.int64)
            np.add.at(whole, ids[ids >= 0], words.counts[ids >= 0])
            return words.where(ids < 0)

        parts = map(without_whole_words, corpus) if self._base.ignore_merges else corpus
        merged = vocabulary.token_counts(parts)
        return (merged + whole)[: vocabulary.inherited]
