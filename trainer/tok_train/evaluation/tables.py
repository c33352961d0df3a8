"""The figures of a comparison as rows of text, for the terminal and for the page.

Every signed figure is a change in cost against the first tokenizer, so a plus is always worse.
A line feed in a heading breaks it in the terminal, and is a space on the page.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, zip_longest
from textwrap import fill

from tok_train.evaluation.metrics import Difference, ParallelResults, Results, Score
from tok_train.runtime.text import printable, table

Rows = list[list[str]]

WIDTH = 100
_LONGEST_NAME = 44

_SCORE_COLUMNS: dict[str, Callable[[Score], str]] = {
    "bytes/\ntoken": lambda score: f"{score.bytes_per_token:.3f}",
    "vocab\nused": lambda score: f"{score.vocab_used:.1%}",
    "Rényi": lambda score: f"{score.renyi_efficiency:.3f}",
    "joined\npunct.": lambda score: optional(score.joined_punctuation, ".1%"),
    "joined\nline ends": lambda score: optional(score.joined_line_ends, ".1%"),
}


def optional(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def mflops_form(values: list[float]) -> str:
    """The format of a column of MFLOPs: two decimals, or enough for four significant digits."""
    return f",.{max(2, 3 - math.floor(math.log10(min(values))))}f"


def _score_cells(score: Score) -> list[str]:
    return [cell(score) for cell in _SCORE_COLUMNS.values()]


def tokenizer_rows(results: Results) -> Rows:
    """A row for each tokenizer, with its figures on all the corpora together."""
    rows = [["tokenizer", "ids", *_SCORE_COLUMNS, "partial", "mixed"]]
    for name, scores in results.tokenizers.items():
        partial, mixed = scores.partial_character_tokens, scores.mixed_character_tokens
        cells = _score_cells(scores.overall)
        rows.append([name, f"{scores.vocab_size:,}", *cells, f"{partial:,}", f"{mixed:,}"])
    return rows


def corpus_rows(results: Results) -> Rows:
    """A row for each corpus and tokenizer."""
    rows = [["corpus", "tokenizer", "tokens", *_SCORE_COLUMNS, "tokens/\nword", "failed\ntexts"]]
    for corpus, size in results.corpora.items():
        for name, scores in results.tokenizers.items():
            score = scores.corpora[corpus]
            per_word, failures = optional(score.tokens_per_word, ".3f"), score.round_trip_failures
            failed = f"{failures:,} of {size.texts:,}" if failures else "0"
            rows.append([corpus, name, f"{score.tokens:,}", *_score_cells(score), per_word, failed])
    return rows


def evenness_rows(results: Results) -> Rows:
    """How much each tokenizer's compression differs between the corpora."""
    return [["tokenizer", "corpus\nmax/min", "corpus\ninequality"]] + [
        [name, f"{scores.worst_to_best:.2f}", f"{scores.gini:.3f}"]
        for name, scores in results.tokenizers.items()
    ]


def cost_rows(results: Results) -> Rows | None:
    costs = {name: scores.cost for name, scores in results.tokenizers.items() if scores.cost}
    if not costs:
        return None
    heads = ["MFLOPs/\nbyte", "change", "embedding\nparameters", "cheapest\nsize", "within 1%"]
    rows, first = [["tokenizer", *heads]], next(iter(costs.values()))
    form = mflops_form([cost.flops_per_byte / 1e6 for cost in costs.values()])
    for name, cost in costs.items():
        near = cost.sizes_within_1_percent
        cells = [
            format(cost.flops_per_byte / 1e6, form),
            "" if cost is first else f"{cost.flops_per_byte / first.flops_per_byte - 1:+.1%}",
            f"{cost.embedding_parameters:,}",
            optional(cost.cheapest_size, ","),
            "{:,} to {:,}".format(*near) if near else "-",
        ]
        rows.append([name, *cells])
    return _without_empty_columns(rows)


def bigram_rows(results: Results, by_corpus: bool) -> Rows | None:
    """A row for each tokenizer on all the corpora; `by_corpus`, also on each of them."""
    if next(iter(results.tokenizers.values())).overall.bigram_bits_per_byte is None:
        return None
    rows = [["corpus", "tokenizer", "bigram\nbits/byte", "change", "95% interval"]]
    groups = _scores_by_corpus(results)
    for corpus, scores in groups if by_corpus else groups[-1:]:
        for name, score in zip(results.tokenizers, scores, strict=True):
            bits = optional(score.bigram_bits_per_byte, ".4f")
            rows.append([corpus, name, bits, *_difference_cells(score.bigram_difference)])
    return _without_empty_columns(rows if by_corpus else [row[1:] for row in rows])


def _without_empty_columns(rows: Rows) -> Rows:
    """With one tokenizer, the columns that compare it with the first are empty."""
    is_filled = [any(column) for column in zip(*rows[1:], strict=True)]
    return [list(compress(row, is_filled)) for row in rows]


def _difference_cells(difference: Difference | None) -> list[str]:
    if difference is None:
        return ["", ""]
    interval = "{:+.4f} to {:+.4f}".format(*difference.interval) if difference.interval else "-"
    return [f"{difference.bits_per_byte:+.4f}", interval]


def _scores_by_corpus(results: Results) -> list[tuple[str, list[Score]]]:
    """Each corpus with every tokenizer's score on it, and `overall` last if there are several."""
    tokenizers = results.tokenizers.values()
    groups = [(name, [each.corpora[name] for each in tokenizers]) for name in results.corpora]
    if len(groups) > 1:
        groups.append(("overall", [each.overall for each in tokenizers]))
    return groups


def evaluation_tables(results: Results, marks_best: bool = True) -> str:
    with_corpora, details = results._has_corpora, results._has_details
    is_alone = len(results.tokenizers) == 1
    rows = tokenizer_rows(results)
    parts = [fitted(rows if is_alone else _numbered(rows))]
    if with_corpora and (details or is_alone):
        parts.append(fitted(corpus_rows(results), name_columns=2))
    elif with_corpora:
        parts.append(_tokens_table(results, marks_best))
    if details and len(results.corpora) > 1:
        parts.append(fitted(evenness_rows(results)))
    if results.parallel:
        parts.append(_parallel_table(results.parallel, results, marks_best))
    if costs := cost_rows(results):
        parts.append(fitted(costs))
    by_corpus = details or is_alone
    if bigrams := bigram_rows(results, by_corpus):
        parts.append(fitted(bigrams, name_columns=2 if by_corpus else 1))
    return "\n\n".join(parts)


def _numbered(rows: Rows) -> Rows:
    """Numbers before the names, for the tables that have a column for each tokenizer."""
    heads, *body = rows
    return [heads] + [
        [f"{number} {_shortened(name, _LONGEST_NAME - 4)}", *cells]
        for number, (name, *cells) in enumerate(body, 1)
    ]


# A row's label, and for each tokenizer a cell and its cost.
_CostRow = tuple[str, list[str], Sequence[float]]


def _tokens_table(results: Results, marks_best: bool) -> str:
    groups = _scores_by_corpus(results)
    rows = [_tokens_row(corpus, [one.tokens for one in scores]) for corpus, scores in groups]
    legend = "Tokens, and their change against the first tokenizer."
    intervals = [one.token_difference and one.token_difference.interval for one in groups[-1][1]]
    if any(intervals):
        margins = [f"±{(one[1] - one[0]) / 2:.1%}" if one else "" for one in intervals]
        rows.append(("95% interval", margins, []))
    return _by_tokenizer("tokens", results, rows, legend, marks_best)


def _tokens_row(label: str, tokens: list[int]) -> _CostRow:
    changes = (f"{count / tokens[0] - 1:+.1%}" for count in tokens[1:])
    return label, [f"{tokens[0]:,}", *changes], tokens


def _parallel_table(parallel: ParallelResults, results: Results, marks_best: bool) -> str:
    tokenizers, reference = list(parallel.tokenizers.values()), parallel.reference
    rows = [_tokens_row(f"{reference} tokens", [each.tokens[reference] for each in tokenizers])]
    for language in list(tokenizers[0].tokens)[1:]:
        values = [each.relative[language] for each in tokenizers]
        rows.append((language, [f"{one:.2f}" for one in values], values))
    for label, values in (
        ("worst/best", [each.worst_to_best for each in tokenizers]),
        ("Gini", [each.gini for each in tokenizers]),
    ):
        rows.append((label, [f"{one:.3f}" for one in values], values))
    legend = (
        f"Each language's tokens for the same {parallel.lines:,} lines, over those of {reference}."
    )
    return _by_tokenizer("language", results, rows, legend, marks_best)


def _by_tokenizer(
    corner: str, results: Results, cost_rows: list[_CostRow], legend: str, marks_best: bool
) -> str:
    """A table with a column for each tokenizer. One that loses text anywhere is never the best."""
    tokenizers, rows = results.tokenizers, []
    losses, marks_best = (
        list(map(results.loses_text, tokenizers)),
        marks_best and len(tokenizers) > 1,
    )
    legend += " * is the lowest." * marks_best + " ! marks a tokenizer that loses text." * any(
        losses
    )
    for label, cells, costs in cost_rows:
        pairs = list(zip(costs, losses, strict=False))
        best = min((cost for cost, loses in pairs if marks_best and not loses), default=None)
        marks = ("!" if loses else "*" if cost == best else " " for cost, loses in pairs)
        rows.append([label, *map("".join, zip_longest(cells, marks, fillvalue=" "))])
    ends = [
        printable(name.removesuffix("tokenizer.json").rstrip("/").rpartition("/")[2]).removesuffix(
            ".json"
        )
        for name in tokenizers
    ]
    heads = [f"{number} {end} " for number, end in enumerate(ends, 1)]
    if len(tokenizers) == 1:
        heads = [f"{ends[0]} "]
    elif not _fits([[corner, *heads], *rows]):
        heads = [f"{number} " for number in range(1, len(ends) + 1)]
    return f"{fitted([[corner, *heads], *rows])}\n{fill(printable(legend), WIDTH)}"


def fitted(rows: Rows, name_columns: int = 1) -> str:
    """A table for the terminal. Columns that do not fit its width go on in a block below."""
    heads, *body = rows
    head_lines = zip_longest(*(reversed(head.split("\n")) for head in heads), fillvalue="")
    longest = _LONGEST_NAME if name_columns == 1 else _LONGEST_NAME * 3 // 4
    lines = [*map(list, reversed(list(head_lines)))] + [
        [_shortened(cell, longest) for cell in row[:name_columns]] + row[name_columns:]
        for row in body
    ]
    align = "l" * name_columns + "r" * len(heads)
    return "\n\n".join(table(block, align).lstrip("\n") for block in _blocks(lines, name_columns))


def _blocks(lines: Rows, name_columns: int) -> Iterator[Rows]:
    def block(start: int, stop: int) -> Rows:
        return [line[:name_columns] + line[start:stop] for line in lines]

    start = name_columns
    for stop in range(name_columns + 1, len(lines[0])):
        if not _fits(block(start, stop + 1)):
            yield block(start, stop)
            start = stop
    yield block(start, len(lines[0]))


def _fits(rows: Rows) -> bool:
    return max(map(len, table(rows, "r" * len(rows[0])).split("\n"))) <= WIDTH


def _shortened(name: str, longest: int) -> str:
    """Cut in the middle, since names often differ only at one end."""
    start = longest // 3
    return name if len(name) <= longest else f"{name[:start]}…{name[start + 1 - longest :]}"
