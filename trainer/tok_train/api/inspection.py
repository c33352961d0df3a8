"""The commands that look at finished tokenizers: show, verify and diff."""

import os
import sys
from typing import Literal, Unpack

from tok_train.api.arguments import open_folder
from tok_train.api.command import command
from tok_train.api.options import CorpusLike, MeasuringOptions, Options, TokenizerLike
from tok_train.corpus.sources.arguments import refuse_splits_and_columns
from tok_train.corpus.sources.opening import joined_sources
from tok_train.encoding.text_changes import LineComparer
from tok_train.evaluation.corpora import open_corpora
from tok_train.evaluation.diff import DiffResult, diff_of
from tok_train.evaluation.show import ShowResult, show_ids, show_text
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.machine import usable_cores
from tok_train.runtime.reporting import Reporter
from tok_train.verification import checks
from tok_train.verification.findings import Findings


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


@command
def verify(
    reporter: Reporter,
    tokenizer: TokenizerLike,
    corpus: CorpusLike | None = None,
    **options: Unpack[MeasuringOptions],
) -> Findings:
    """Check a BPE tokenizer's ids, files, round trips and loaders.

    A fault is one of the result's `errors`. Only an input that cannot be opened raises.

    Args:
        tokenizer: A path, a model id, a `Result`, or a tokenizer of transformers or `tokenizers`.
        corpus: Text to round-trip, in any form that `audit` takes.
    """
    refuse_splits_and_columns(corpus)
    sources = open_corpora(corpus, reporter, options).sources
    threads = options.get("threads") or usable_cores()
    source = joined_sources(sources) if sources else None
    return checks.verify(open_folder(tokenizer, reporter), source, reporter, threads)


@command
def diff(
    reporter: Reporter,
    old: TokenizerLike,
    new: TokenizerLike,
    corpus: CorpusLike | None = None,
    *,
    expect: Literal["same", "compatible", "extends"] | None = None,
    inexact: bool = False,
    **options: Unpack[MeasuringOptions],
) -> DiffResult:
    """Find what changed from one BPE tokenizer to another.

    Args:
        old, new: A path, a model id, a `Result`, or a tokenizer of transformers or `tokenizers`.
        corpus: Text in which to find lines that the two cut differently, as for `audit`.
        expect: Raise TokTrainError unless the two are the "same", or "compatible", or the new one
            "extends" the old one.
        inexact: Use the closest tokenizer for another format's file, if there is no exact one.
    """
    sources, threads = open_corpora(corpus, reporter, options), options.get("threads")
    before, after = (
        open_folder(one, reporter, inexact=inexact).require_bpe() for one in (old, new)
    )
    comparer = LineComparer(before.tokenizer, after.tokenizer, (before.name, after.name))
    result = diff_of(before, after, comparer)
    for name, source in sources.items():
        result.corpora[name] = comparer.compare(name, source, reporter, threads or usable_cores())
    if expect:
        result.require(expect)
    return result
