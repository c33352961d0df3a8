"""The table of commands: each one's line of help, its flags and its function."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import tok_train
from tok_train.cli.options import (
    COMPARISON,
    CORPUS,
    CORPUS_RECIPE,
    INEXACT,
    MEASURING,
    PRINTING,
    RECIPE,
    SET,
    STRICT,
    TOKENIZER,
    TRAINING,
    Flag,
    argument,
    option,
    output,
)
from tok_train.formats import BOTH_WAYS, READ_ONLY, WRITABLE


class Command:
    def __init__(self, help: str, *flags: Flag, function: str | Callable[..., Any] = "") -> None:
        """`function` may be a place, as MODULE:NAME. By default, the public one of that name."""
        self.help, self.function = help, function
        self.flags = {flag.key: flag for flag in (*flags, *PRINTING)}


def _train(recipe: Path, set: list[str] | None = None, **keywords: Any) -> Any:
    """Unlike the function, the command always writes a folder."""
    from tok_train.recipe.loading import load_recipe

    loaded = load_recipe(recipe, set)
    default = loaded.output or Path("out", str(loaded.recipe.name).replace("/", "-"))
    keywords.setdefault("output", default)
    return tok_train.train(loaded, **keywords)


def _varied(arguments: list[str]) -> Any:
    from tok_train.sweeping.variants import parse_vary

    return parse_vary(arguments)


def _template(text: str) -> Any:
    from tok_train.recipe.yaml_reader import read_yaml

    return read_yaml(text, "--chat-template").value if text.startswith("{") else text


def _roles(assignments: list[str]) -> dict[str, str]:
    return dict(one.partition("=")[::2] for one in assignments)


_TRAINING = {
    "train": Command(
        "Train a tokenizer and write its folder.",
        RECIPE,
        *output("Where to write. Default: output.dir, or out/<name>.", is_required=False),
        SET,
        CORPUS,
        *TRAINING,
        function=_train,
    ),
    "init": Command(
        "Write a commented recipe.",
        argument(
            "[TEMPLATE]", "basic (the default), chat, code, dna or llama2.", is_required=False
        ),
        option("--from TOKENIZER", "Copy this tokenizer's pipeline and layout.")._replace(
            key="source"
        ),
        *output("The file to write, or - for stdout. Default: recipe.yaml.", "RECIPE", False),
        function="tok_train.planning.starter:init",
    ),
    "check": Command(
        "Validate a recipe, and print its id layout and input files.", RECIPE, SET, STRICT
    ),
    "count": Command(
        "Save a recipe's word counts, to train from them many times.",
        RECIPE,
        *output("The count file to write.", "FILE.parquet"),
        option("--shard I/N", "Count one part of N; I counts from 0."),
        SET,
        CORPUS,
        *TRAINING,
    ),
    "schema": Command(
        "Print the JSON Schema of recipes, for editors.",
        function="tok_train.planning.starter:schema",
    ),
}

_TOKENIZERS = argument("TOKENIZER...", "Folders, tokenizer.json files or model ids.", list[str])
_VARY = option("--vary KEY=VALUE,VALUE...", "A dotted key, and its values.", list[str], True)
_MEASURING = {
    "show": Command(
        "Print the tokens and ids of a text, or look up ids.",
        TOKENIZER,
        argument("TEXT", "The text to encode, in quotes.", list[str]),
        option("--ids", "TEXT lists ids to look up, such as 17 300-305."),
        INEXACT,
        function="tok_train.evaluation.show:show",
    ),
    "eval": Command(
        "Compare tokenizers on corpora, or across languages.",
        _TOKENIZERS._replace(key="tokenizers"),
        CORPUS._replace(key="corpora"),
        CORPUS_RECIPE,
        *COMPARISON,
        INEXACT,
        function="tok_train:evaluate",
    ),
    "sweep": Command(
        "Train variants of a recipe, and choose one.",
        RECIPE,
        _VARY._replace(convert=_varied),
        SET._replace(key="settings"),
        *output(),
        option(
            "--require 'FIGURE<=NUMBER'", "Rule out the variants that miss this; or >=.", list[str]
        ),
        option(
            "--minimize FIGURE",
            "tokens, ids, flops_per_byte, worst_language, bigram_bits_per_byte or tokens.NAME. "
            "Default: flops_per_byte with --model-size, or else tokens.",
        ),
        option("--tolerance PERCENT", "Figures this close are tied. Default: 1%."),
        option("--baseline TOKENIZER...", "Measured, but never chosen.", list[str]),
        CORPUS._replace(key="corpora"),
        CORPUS_RECIPE._replace(key="corpus_recipe"),
        *COMPARISON,
        INEXACT,
        *TRAINING,
    ),
    "audit": Command(
        "Find secrets, spam, unused tokens and gaps in a vocabulary.",
        TOKENIZER,
        *MEASURING,
        INEXACT,
        STRICT,
    ),
}

_CHECKING = {
    "verify": Command(
        "Check a tokenizer's ids, files, round trips and loaders.", TOKENIZER, *MEASURING, STRICT
    ),
    "diff": Command(
        "Show what changed between two tokenizers.",
        argument("OLD", "A folder, a tokenizer file or a model id."),
        argument("NEW", "The tokenizer to compare with OLD."),
        option("--expect same|compatible|extends", "Exit with status 1 unless NEW is that."),
        *MEASURING,
        INEXACT,
    ),
    "rebuild": Command(
        "Train a folder again from its manifest, and compare the files.",
        argument("FOLDER", "A folder that tok-train trained.", Path),
        option("--recipe-dir DIR", "The folder that the recipe was in.", Path),
        option("--run-generators", "Let the recipe's Python code run."),
        SET,
        *output("Keep the rebuilt folder here.", is_required=False),
        *TRAINING,
    ),
}

_NAMES = argument("OLD=NEW", "A slot and its real name.", list[str], is_required=False)
_ROLE = option("--role ROLE=TOKEN", "Give a token a role, such as 'eos=<|end|>'.", list[str])
_TEMPLATE = option(
    "--chat-template NAME|FILE",
    "chatml, chatml-tools, '{name: chatml, bos: true}' or a Jinja file.",
)
_EDITING = {
    "reserve": Command(
        "Append a numbered block of special tokens; no id moves.",
        TOKENIZER,
        *output(),
        option("--pattern PATTERN", "Names like '<|extra_{i}|>'.", is_required=True),
        option("--count N", "Add N tokens.", int),
        option("--to-multiple M", "Add up to the next multiple of M.", int),
        option("--first I", "The number that {i} starts from. Default: 0.", int),
    ),
    "rename": Command(
        "Give reserved slots their real names, in every file.",
        TOKENIZER,
        *output(),
        _NAMES._replace(key="names"),
        option("--fill FILE", "Names, one a line, for the lowest free slots."),
        _ROLE._replace(key="roles", convert=_roles),
        option("--ordinary TOKEN", "Decoding is never to skip it.", list[str]),
        option("--special TOKEN", "Make an added token special.", list[str]),
        _TEMPLATE._replace(convert=_template),
        option("--tokenizer-class NAME", "The class for transformers."),
    ),
    "export": Command(
        "Write a tokenizer in another format, if that is exact.",
        TOKENIZER,
        *output(),
        option("--format FORMAT", f"One of {', '.join(WRITABLE)}.", is_required=True),
        INEXACT,
    ),
    "import": Command(
        "Write the standard folder for a tokenizer in another format.",
        *output(),
        argument(
            "PATH",
            "A file, a folder or a Hugging Face model id, in one of these formats: "
            f"{', '.join((*BOTH_WAYS, *READ_ONLY))}.",
        ),
        option("--split PRESET|REGEX", "How text is split, if the file does not say."),
        option(
            "--special-tokens FILE", "JSON of tokens and ids; or one a line, to follow the last id."
        ),
        INEXACT,
        function="tok_train:import_tokenizer",
    ),
}

_ADAPTING = {
    "prune": Command(
        "Keep only the tokens that a corpus needs most; ids move.",
        TOKENIZER,
        *output(),
        option("--size N", "How many ids to keep.", int, is_required=True),
        option("--keep FILE", "Texts, one a line, that must encode as before.", Path),
        *MEASURING,
    ),
    "embed": Command(
        "Fit a model's embeddings and configs to a new tokenizer.",
        TOKENIZER,
        *output(),
        option(
            "--model FOLDER|ID", "A safetensors model with its own tokenizer.", is_required=True
        ),
        option("--to-multiple M", "Pad the rows to a multiple of M.", int),
    ),
}

# The commands by job, as `--help` lists them.
GROUPS = {
    "Train": _TRAINING,
    "Measure and choose": _MEASURING,
    "Check before shipping": _CHECKING,
    "Edit and convert": _EDITING,
    "Adapt an existing model": _ADAPTING,
}
COMMANDS = {name: command for group in GROUPS.values() for name, command in group.items()}
