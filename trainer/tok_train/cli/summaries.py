"""What `train`, `check` and `count` print."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from tok_train.runtime.json_files import Json
from tok_train.runtime.sizes import byte_size
from tok_train.runtime.text import quoted, table
from tok_train.tokenizer.byte_alphabet import BYTE_ALPHABET
from tok_train.training.job import Job

_FILES_SHOWN = 10


def sources_table(sources: list[Json], with_shares: bool = True) -> str:
    rows = [["source", "documents", "text", "skipped", "replaced", "share"]]
    for one in sources:
        counts = [f"{one[key]:,}" for key in ("documents", "skipped", "replaced")]
        rows.append(
            [one["source"], counts[0], byte_size(one["bytes"]), *counts[1:], f"{one['share']:.1%}"]
        )
    return table([row if with_shares else row[:-1] for row in rows], align="lrrrrr")


def training_summary(manifest: Json, folder: Path, seconds: float) -> str:
    fillers = f", {manifest['fillers']:,} fillers" if manifest["fillers"] else ""
    lines = [
        sources_table(manifest["sources"]),
        "",
        f"{manifest['name']}: {manifest['vocab_size']:,} ids "
        f"({len(manifest['special_token_ids']):,} special{fillers}), "
        f"{manifest['bytes_per_token']:.2f} bytes per token on its training words, {seconds:.1f} s",
    ]
    if "base" in manifest:
        old = manifest["base"]["old_text"]
        lines.append(
            f"Old text ({old['text']}): {old['changed_lines']:,} of {old['lines']:,} lines encode "
            f"differently; {old['tokens_before']:,} tokens became {old['tokens_after']:,}"
        )
    return "\n".join(
        [*lines, f"Wrote {folder}: {', '.join([*manifest['files'], 'manifest.json'])}"]
    )


def check_report(job: Job) -> str:
    recipe = job.blueprint.recipe
    heading = f"{recipe.name}: {job.blueprint.layout.size:,} ids"
    if recipe.if_short == "shrink":
        heading += "; fewer, and the last ones lower, if the corpus runs out of merges"
    ranges = table([["ids", "count", "kind", "tokens"], *_ranges(job)], align="lr")
    return "\n".join([heading, "", ranges, "", *_sources(job), "", "The recipe is valid."])


def _ranges(job: Job) -> Iterator[list[str]]:
    byte_level = job.blueprint.byte_level
    ids = job.blueprint.layout.preview(BYTE_ALPHABET if byte_level else [])
    first = 0
    for kind, group in groupby(ids.kinds):
        count = sum(1 for _ in group)
        last, tokens = first + count - 1, ids.tokens[first : first + count]
        shown = (
            " ".join(map(quoted, tokens))
            if count <= 4
            else f"{quoted(tokens[0])} .. {quoted(tokens[-1])}"
        )
        if kind == "filler":
            kind, shown = "learned" if byte_level else "alphabet, then learned", ""
        yield [f"{first}..{last}" if count > 1 else str(first), f"{count:,}", kind, shown]
        first += count


def _sources(job: Job) -> Iterator[str]:
    for number, source in enumerate(job.inputs.sources):
        if source.generator:
            yield f"{source.label}: a generator. Training runs this Python code; `check` has not."
            continue
        if source.counts and job.inputs.saved:
            own = (one.file for one in job.inputs.saved.files if one.source == number)
            files = [(file.name, file.size or 0) for file in own]
        else:
            files = job.inputs.plans[number].files
        if not files or source.path == "-":
            yield f"{source.label}: a stream, opened only in training"
            continue
        total = byte_size(sum(size for _, size in files))
        yield f"{source.label}: {len(files):,} file{'s' * (len(files) != 1)}, {total}"
        yield table(
            [["", name, byte_size(size)] for name, size in files[:_FILES_SHOWN]], align="llr"
        )
        if len(files) > _FILES_SHOWN:
            yield f"  and {len(files) - _FILES_SHOWN:,} more"
