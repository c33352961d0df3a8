"""Cutting a long document changes none of its words, by `tokenizers` on the whole document."""

import random
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest

from helpers.corpora import as_jsonl, rows_of, save, small_sizes
from tok_train.corpus import long_documents
from tok_train.corpus.sources.opening import open_source
from tok_train.counting.batch_counter import BatchCounter
from tok_train.recipe.source import Source
from tok_train.runtime.reporting import Reporter
from tok_train.splitting.pieces import Scratch
from tok_train.splitting.reference import ReferenceSplitter
from tok_train.tokenizer.normal_form import for_learning
from tok_train.tokenizer.pipeline import TO_BYTES, Pipeline

BYTES = TO_BYTES | {"use_regex": True}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
MARK_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}


def token(content, **options):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {"content": content, "special": True} | flags | options


PIPELINES = {
    "token with spaces": Pipeline([], [BYTES], [token("<end of turn>")]),
    "rstrip": Pipeline([], [BYTES], [token("EOT", rstrip=True)]),
    "lstrip": Pipeline([], [BYTES], [token("EOT", lstrip=True)]),
    "Prepend": Pipeline([{"type": "Prepend", "prepend": "^"}], [BYTES], [token("EOT")]),
    "llama2": for_learning(Pipeline([{"type": "Prepend", "prepend": "▁"}, MARK_SPACES], [], [])),
    "Strip": Pipeline([{"type": "Strip", "strip_left": True, "strip_right": True}], [BYTES], []),
    "add_prefix_space": Pipeline([], [BYTES | {"add_prefix_space": True}], []),
    "Metaspace": Pipeline([], [METASPACE], []),
    "Metaspace first": Pipeline([], [METASPACE | {"prepend_scheme": "first"}], [token("EOT")]),
}
BITS = ["mill ", "水車 ", "<end of turn>", "EOT ", "EOT", "a\nb", "c\nd", " ", ". "]
TEXT = "".join(random.Random(0).choices(BITS, k=2500))


class Table(Counter):
    """Stands in for the word table, and takes no negative count."""

    def add(self, pieces):
        self.update(pieces.words())

    def add_counted(self, words):
        assert words.counts.min(initial=1) > 0
        self.update(dict(words.items()))


def counted(counter, name):
    table = Table()
    with (
        small_sizes(piece=200, reach=3, forced_every=3, batch=500),
        mock.patch.object(long_documents, "CONTEXT_BYTES", 150),
    ):
        for batch in open_source(Source(path=name), Path(), Reporter()).batches():
            counter.count(batch, table, Scratch())
    return table


@pytest.mark.parametrize("name", PIPELINES)
def test_a_cut_changes_no_word(name):
    expected = ReferenceSplitter(PIPELINES[name]).count_words([TEXT])
    save("a.txt", TEXT)
    save("a.jsonl", as_jsonl(rows_of([TEXT])))
    counter = BatchCounter(PIPELINES[name])
    assert counted(counter, "a.txt") == counted(counter, "a.jsonl") == expected
    counter._fast = None
    assert counted(counter, "a.txt") == expected
    counter._notices_cuts = False
    assert counted(counter, "a.txt") != expected
