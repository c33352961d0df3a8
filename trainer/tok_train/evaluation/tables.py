"""The figures of a comparison as rows of text, for the terminal and for the page."""

from collections.abc import Iterator, Mapping, Sequence

from tok_train.evaluation.comparison import Comparison
from tok_train.evaluation.metrics import ParallelResults, Results, Score
from tok_train.runtime.text import quoted, table

Rows = list[list[str]]

_LONGEST_HEADING = 11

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
    """A row for each tokenizer; with several corpora, also the figures over all of them."""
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


def evaluation_tables(results: Results, with_corpora: bool = True, details: bool = False) -> str:
    """`details`: every figure for each corpus, even if there are several tokenizers."""
    names = list(results.tokenizers)
    rows = tokenizer_rows(results)
    if len(names) > 1:
        for number, row in enumerate(rows[1:], 1):
            row[0] = f"{number} {row[0]}"
    parts = [table(rows, "lrrrrrrrr")]
    if with_corpora and (details or len(names) == 1):
        parts.insert(0, table(corpus_rows(results), "llrrrrrr"))
    elif with_corpora:
        parts.insert(0, _compression_table(results))
    if results.parallel:
        parts.append(_parallel_table(results.parallel))
    return "\n\n".join(parts)


def _compression_table(results: Results) -> str:
    """A column for each tokenizer, and a row for each corpus."""
    tokenizers = results.tokenizers.values()
    by_corpus = [(name, [each.corpora[name] for each in tokenizers]) for name in results.corpora]
    if len(by_corpus) > 1:
        by_corpus.append(("overall", [each.overall for each in tokenizers]))
    rows = [["bytes/token", *_headings(results.tokenizers)]]
    for corpus, scores in by_corpus:
        values = [score.bytes_per_token for score in scores]
        cells = [
            f"{values[0]:.3f}",
            *(f"{one:.2f} {one / values[0] - 1:+6.1%}" for one in values[1:]),
        ]
        failures = [score.round_trip_failures for score in scores]
        rows.append([corpus, *_marked(cells, [-value for value in values], failures)])
    return _with_legend(rows, "Changes are against the first. * is the best")


def _parallel_table(parallel: ParallelResults) -> str:
    tokenizers = list(parallel.tokenizers.values())
    rows = [[f"against {parallel.reference}", *_headings(parallel.tokenizers)]]
    for language in tokenizers[0].tokens:
        tokens = [each.tokens[language] for each in tokenizers]
        changes = [f"({tokens[0]:,})", *(f"{count / tokens[0] - 1:+7.1%}" for count in tokens[1:])]
        cells = [
            f"{each.relative[language]:.2f} {change}"
            for each, change in zip(tokenizers, changes, strict=True)
        ]
        failures = [each.round_trip_failures[language] for each in tokenizers]
        rows.append([language, *_marked(cells, tokens, failures)])
    for label, values in (
        ("worst/best", [each.worst_to_best for each in tokenizers]),
        ("Gini", [each.gini for each in tokenizers]),
    ):
        cells = [f"{value:.3f}" for value in values]
        rows.append([label, *_marked(cells, values, [0] * len(values))])
    legend = f"Tokens for the same {parallel.lines:,} lines, with their number in brackets"
    if len(tokenizers) > 1:
        legend += ", or its change against the first.\n* is the best"
    return _with_legend(rows, legend)


def _headings(tokenizers: Mapping[str, object]) -> list[str]:
    """Numbered, shortened names. The table of tokenizers gives each number's full name."""
    if len(tokenizers) == 1:
        return [f"{name} " for name in tokenizers]
    ends = (
        name.removesuffix("tokenizer.json").rstrip("/").rpartition("/")[2] for name in tokenizers
    )
    numbered = (f"{number} {end.removesuffix('.json')}" for number, end in enumerate(ends, 1))
    return [
        (text if len(text) <= _LONGEST_HEADING else f"{text[: _LONGEST_HEADING - 1]}…") + " "
        for text in numbered
    ]


def _marked(cells: list[str], costs: Sequence[float], failures: list[int]) -> list[str]:
    best = min(costs) if len(cells) > 1 else None
    return [
        cell + ("*" * (cost == best) + "!" * bool(failed) or " ")
        for cell, cost, failed in zip(cells, costs, failures, strict=True)
    ]


def _with_legend(rows: Rows, legend: str) -> str:
    if any(cell.endswith("!") for row in rows[1:] for cell in row[1:]):
        legend += "; ! marks round-trip failures"
    return f"{table(rows, 'l' + 'r' * len(rows[0]))}\n{legend}."


def round_trip_warnings(comparison: Comparison) -> Iterator[str]:
    """A warning for each tokenizer that changes text: dropping text looks like compressing it."""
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
