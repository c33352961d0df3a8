"""The figures of a comparison as rows of text, for the terminal and for the page."""

from collections.abc import Iterator

from tok_train.evaluation.comparison import Comparison
from tok_train.evaluation.metrics import Results, Score
from tok_train.runtime.text import quoted, table

Rows = list[list[str]]

_SCORE_HEADS = [
    "tokens",
    "bytes/token",
    "tokens/word",
    "vocab used",
    "Rényi",
    "round-trip failures",
]


def _score_cells(score: Score, texts: int) -> list[str]:
    return [
        f"{score.tokens:,}",
        f"{score.bytes_per_token:.3f}",
        "-" if score.tokens_per_word is None else f"{score.tokens_per_word:.3f}",
        f"{score.vocab_used:.1%}",
        f"{score.renyi_efficiency:.3f}",
        f"{score.round_trip_failures:,} of {texts:,}" if score.round_trip_failures else "0",
    ]


def corpus_rows(results: Results) -> Rows:
    """A row for each corpus and tokenizer."""
    return [["corpus", "tokenizer", *_SCORE_HEADS]] + [
        [corpus, name, *_score_cells(scores.corpora[corpus], size.texts)]
        for corpus, size in results.corpora.items()
        for name, scores in results.tokenizers.items()
    ]


def tokenizer_rows(results: Results) -> Rows:
    """A row for each tokenizer; with several corpora, their sums and their spread too."""
    rows = [["tokenizer", "ids", "partial", "mixed"]]
    several = len(results.corpora) > 1
    if several:
        rows[0] += ["bytes/token", "vocab used", "Rényi", "worst/best", "Gini"]
    for name, scores in results.tokenizers.items():
        counts = scores.vocab_size, scores.partial_character_tokens, scores.mixed_character_tokens
        rows.append([name, *(f"{count:,}" for count in counts)])
        if several:
            rows[-1] += [
                f"{scores.overall.bytes_per_token:.3f}",
                f"{scores.overall.vocab_used:.1%}",
                f"{scores.overall.renyi_efficiency:.3f}",
                f"{scores.worst_to_best:.2f}",
                f"{scores.gini:.3f}",
            ]
    return rows


def evaluation_tables(results: Results) -> str:
    by_corpus = table(corpus_rows(results), "llrrrrrr")
    return f"{by_corpus}\n\n{table(tokenizer_rows(results), 'lrrrrrrrr')}"


def round_trip_warnings(comparison: Comparison) -> Iterator[str]:
    """One for each tokenizer that changes text, since dropping text looks like compressing it."""
    for measurement in comparison.measurements:
        for corpus, usage in measurement.usage_by_corpus.items():
            if usage.first_failure:
                text, decoded = map(quoted, usage.first_failure)
                yield (
                    f"{measurement.name} does not give all text back, which can flatter its "
                    f"compression. In {corpus}, {text} returns as {decoded}."
                )
                break
        else:
            if any(usage.round_trip_failures for usage in measurement.usage_by_corpus.values()):
                yield (
                    f"{measurement.name} gives some text back in another Unicode normal form, "
                    "which counts as a round-trip failure."
                )
