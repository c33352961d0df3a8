"""What `train`, `check` and `count` print."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tok_train.runtime.json_files import Json
from tok_train.runtime.sizes import byte_size
from tok_train.runtime.text import counted, quoted, some_of, table

if TYPE_CHECKING:
    from tok_train.training.results import CheckResult, FoundSource, IdBlock, Result

_FILES_SHOWN = 10


def sources_table(sources: list[Json], with_shares: bool = True) -> str:
    rows = [["source", "documents", "text", "skipped", "replaced", "share"]]
    for one in sources:
        label = f"{one['name']}: {one['source']}" if "name" in one else one["source"]
        label += _fields(one.get("fields", []))
        if "files_read" in one:
            label += f" ({one['files_read']:,} of {one['files_found']:,} files, up to the limit)"
        counts = [f"{one[key]:,}" for key in ("documents", "skipped", "replaced")]
        rows.append([label, counts[0], byte_size(one["bytes"]), *counts[1:], f"{one['share']:.1%}"])
    return table([row if with_shares else row[:-1] for row in rows], align="lrrrrr")


def _fields(names: list[str]) -> str:
    return f" (field{'s' * (len(names) > 1)} {some_of(names)})" if names else ""


def _parity_table(parity: Json) -> str:
    rows = [["language", "merges"], *([name, f"{n:,}"] for name, n in parity["merges"].items())]
    if "relative" in parity:
        rows[0].append(f"dev tokens over {parity['reference']}")
        for row in rows[1:]:
            row.append(f"{parity['relative'][row[0]]:.2f}")
    return table(rows, align="lrr")


def training_summary(result: "Result", seconds: float) -> str:
    manifest, folder = result.manifest, result.output
    fillers = f", {manifest['fillers']:,} fillers" if manifest["fillers"] else ""
    lines = [
        sources_table(manifest["sources"]),
        "",
        *([_parity_table(manifest["parity"]), ""] if "parity" in manifest else []),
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


def check_summary(result: "CheckResult") -> str:
    heading = f"{result.name}: {result.vocab_size:,} ids"
    if result.if_short == "shrink":
        heading += "; fewer, and the last ones lower, if the corpus runs out of merges"
    layout = table([["ids", "count", "kind", "tokens"], *map(_block_row, result.layout)], "lr")
    splitter = f"Splitting: {result.splitter.message}"
    sources = [line for source in result.sources for line in _source_lines(source)]
    return "\n".join([heading, "", layout, "", *sources, "", splitter, "The recipe is valid."])


def _block_row(block: "IdBlock") -> list[str]:
    count, tokens = block.last - block.first + 1, block.tokens
    shown = (
        " ".join(map(quoted, tokens))
        if len(tokens) <= 4
        else f"{quoted(tokens[0])} .. {quoted(tokens[-1])}"
    )
    ids = f"{block.first}..{block.last}" if count > 1 else str(block.first)
    return [ids, f"{count:,}", block.kind, shown]


def _source_lines(found: "FoundSource") -> Iterator[str]:
    files = found.files
    label = f"{found.name}: {found.source}" if found.name else found.source
    limit = f", limit {byte_size(found.limit)}" if found.limit else ""
    if found.kind == "generator":
        yield f"{label}: a generator{limit}. Training runs this Python code; `check` has not."
    elif not files:
        yield f"{label}: a stream{limit}, opened only in training"
    else:
        total = byte_size(sum(file.bytes for file in files))
        yield f"{label}: {counted(len(files), 'file')}, {total}{limit}{_fields(found.fields)}"
        if [file.name for file in files] != [found.source]:
            rows = [["", file.name, byte_size(file.bytes)] for file in files[:_FILES_SHOWN]]
            yield table(rows, "llr")
        if len(files) > _FILES_SHOWN:
            yield f"  and {len(files) - _FILES_SHOWN:,} more"
