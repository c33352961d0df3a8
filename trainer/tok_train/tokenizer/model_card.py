"""The README.md that describes a tokenizer on the Hugging Face Hub.

All text from the user is put in code blocks, or is escaped, so none of it is read as Markdown.
"""

import json
import re
from collections.abc import Iterator
from itertools import groupby

from tok_train.runtime.json_files import Json
from tok_train.runtime.sizes import byte_size
from tok_train.runtime.text import printable, quoted, table
from tok_train.tokenizer.chat import templates_in
from tok_train.tokenizer.config import roles_of
from tok_train.tokenizer.file_names import MANIFEST
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.manifest import Manifest
from tok_train.tokenizer.pipeline import SEQUENCE_KEYS, flattened

_LOADING = """\
from transformers import AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(FOLDER_OR_MODEL_ID)
ids = tokenizer.encode("Hello, world!")"""
_LANGUAGE = re.compile("[a-z]{2}")
_ALLOWED = {
    "lost_text": "lost_text: decoding does not always give the text back.",
    "inexact": "inexact: another format or class gives other ids for some text.",
    "secrets": "secrets: a token may hold a key.",
    "missed_target": "missed_target: the target for parity may not be reached.",
}
# A longer run of named tokens is shown as one row.
_MOST_ROWS = 40


def model_card(tokenizer: FinishedTokenizer, manifest: Manifest, config: Json) -> bytes:
    return ("\n\n".join(_paragraphs(tokenizer, manifest, config)) + "\n").encode()


def _paragraphs(tokenizer: FinishedTokenizer, manifest: Manifest, config: Json) -> Iterator[str]:
    alphabet = "byte-level" if tokenizer.byte_level else "character-level"
    yield _metadata(manifest)
    yield "# " + re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", printable(manifest.name or "Tokenizer"))
    yield (
        f"A {alphabet} BPE tokenizer with {len(tokenizer.ids):,} ids, trained with tok-train. "
        f"`{MANIFEST}` has its recipe, its later edits and the SHA-256 of each file."
    )
    yield "## How to load it"
    yield _code(_LOADING, "python")
    yield "It needs `tokenizers` 0.20 or later." + (
        " It has a chat template, for `tokenizer.apply_chat_template`." * bool(templates_in(config))
    )
    yield "## Ids"
    yield _code(table([["ids", "count", "kind", "tokens"], *_id_rows(tokenizer, manifest)], "lr"))
    yield "`skip_special_tokens=True` hides special tokens, and never ordinary ones."
    if roles := roles_of(config):
        rows = [[role, str(tokenizer.ids[token]), quoted(token)] for role, token in roles.items()]
        yield _code(table([["role", "id", "token"], *rows], "lr"))
    yield "## Training data"
    if manifest.base:
        yield "This data continued an existing tokenizer, whose own data is not listed."
    yield _code(table([["source", "documents", "text", "share"], *_source_rows(manifest)], "lrrr"))
    if parity := manifest.to_dict().get("parity"):
        yield "## Parity between languages"
        yield _code(table(_parity_rows(parity), "lrr"))
    if manifest.allow or manifest.inherited:
        yield "## Accepted faults"
        faults = [_ALLOWED.get(one, one) for one in manifest.allow or ()]
        faults += (f"Its input had this already: {printable(one)}" for one in manifest.inherited)
        yield _code("\n".join(faults))
    yield "## How to rebuild it"
    yield "With this folder, the training data and the release that its manifest names:"
    yield _code("tok-train rebuild FOLDER --recipe-dir WHERE_THE_PATHS_START", "sh")
    yield "## Pipeline"
    steps = {part: flattened(tokenizer.steps[part]) for part in SEQUENCE_KEYS}
    yield _code("\n".join(line for part in steps for line in _step_lines(part, steps[part])))


def _metadata(manifest: Manifest) -> str:
    """The Hub's front matter. Values are written as JSON, which YAML reads too."""
    sources = manifest.recipe.get("corpus", [])
    names = dict.fromkeys(one.get("name", "") for one in sources)
    datasets = dict.fromkeys(one.get("dataset", "") for one in sources)
    # Only parity tells that the names are languages; and only the Hub that an id is no folder.
    on_hub = {one["source"] for one in manifest.sources if "commit" in one}
    keys = {
        "library_name": "transformers",
        "tags": ["tokenizer", "bpe", "tok-train"],
        "language": [n for n in names if manifest.recipe.get("parity") and _LANGUAGE.fullmatch(n)],
        "datasets": [name for name in datasets if name in on_hub],
    }
    lines = (f"{key}: {json.dumps(value)}" for key, value in keys.items() if value)
    return "\n".join(["---", *lines, "---"])


def _parity_rows(parity: Json) -> list[list[str]]:
    relative = parity.get("relative", {})
    rows = [["language", "merges", f"dev tokens over {parity.get('reference')}"]]
    rows += (
        [n, f"{count:,}", f"{relative.get(n, 0):.2f}"] for n, count in parity["merges"].items()
    )
    return [row if relative else row[:2] for row in rows]


def _id_rows(tokenizer: FinishedTokenizer, manifest: Manifest) -> Iterator[list[str]]:
    def kind_of(id_: int) -> str:
        token = tokenizer.tokens[id_]
        if token not in tokenizer.added:
            return "filler" if token in tokenizer.fillers else "alphabet and learned"
        kind = "special" if token in tokenizer.specials else "ordinary"
        return f"reserved, {kind}" if token in manifest.reserved_free else kind

    for kind, group in groupby(tokenizer.tokens, kind_of):
        ids = list(group)
        one_by_one = kind in ("special", "ordinary") and len(ids) <= _MOST_ROWS
        for block in [[id_] for id_ in ids] if one_by_one else [ids]:
            ends = dict.fromkeys((block[0], block[-1]))
            tokens = [tokenizer.tokens[id_] for id_ in ends]
            shown = " .. ".join(quoted(token) for token in tokens if token in tokenizer.added)
            yield ["..".join(map(str, ends)), f"{len(block):,}", kind, shown]


def _source_rows(manifest: Manifest) -> Iterator[list[str]]:
    for one in manifest.sources:
        label = f"{one['name']}: {one['source']}" if "name" in one else one["source"]
        yield [label, f"{one['documents']:,}", byte_size(one["bytes"]), f"{one['share']:.1%}"]


def _step_lines(part: str, steps: list[Json]) -> Iterator[str]:
    yield f"{part}:" if steps else f"{part}: none"
    yield from (f"  {printable(json.dumps(step, ensure_ascii=False))}" for step in steps)


def _code(text: str, language: str = "text") -> str:
    """A fenced block that no backticks in `text` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
