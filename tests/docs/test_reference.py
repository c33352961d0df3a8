"""The reference describes each recipe key and each flag once, and none that does not exist."""

import inspect
import re
from collections import Counter
from typing import get_args

import typer
from pydantic import BaseModel

import tok_train
from helpers.training import ROOT
from tok_train.cli import app


def rows(page):
    """Each row of the page's tables, as its table's first heading and its own cells."""
    text = (ROOT / "docs/reference" / page).read_text(encoding="utf-8")
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        header, _, *body = (re.split(r" \| ", line.strip("| ")) for line in table.splitlines())
        for cells in body:
            yield header[0], cells


def in_backticks(cell):
    return re.findall(r"`([^` ]+)[^`]*`", cell)


def assert_each_once(described, existing):
    described, existing = Counter(described), Counter(existing)
    assert not existing - described, "missing from the reference"
    assert not described - existing, "described twice, or does not exist"


def sections_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [section for part in get_args(annotation) for section in sections_in(part)]


def dotted_keys(section):
    for name, field in section.model_fields.items():
        yield name
        for inner in sections_in(field.annotation):
            yield from (f"{name}.{key}" for key in dotted_keys(inner))


def test_each_recipe_key_is_described_once():
    described = [
        f"{section}.{key}".lstrip(".")
        for heading, cells in rows("recipe.md")
        for section in in_backticks(heading) or [""]
        for key in in_backticks(cells[0])
    ]
    existing = list(dotted_keys(tok_train.Recipe))
    # A key that holds other keys needs no row of its own.
    parents = {key.rpartition(".")[0] for key in existing} - set(described)
    assert_each_once(described, (key for key in existing if key not in parents))


def test_each_flag_is_described_once():
    described = [
        (command, flag)
        for heading, cells in rows("commands.md")
        for command in in_backticks(heading)
        or (app.COMMANDS if cells[1] == "all" else cells[1].split(", "))
        for flag in in_backticks(cells[0])
    ]
    program = typer.main.get_command(app.program())
    existing = [
        (name, flag)
        for name, command in {"tok-train": program, **program.commands}.items()
        for parameter in command.params
        for flag in parameter.opts
        if flag.startswith("-")
    ]
    existing += [("tok-train", flag) for flag in program.context_settings["help_option_names"]]
    assert_each_once(described, existing)

    page = (ROOT / "docs/reference/commands.md").read_text(encoding="utf-8")
    assert_each_once(re.findall(r"^## ([a-z]+)$", page, re.MULTILINE), list(program.commands))


def test_each_function_is_listed_with_arguments_that_it_has():
    listed = [re.match(r"`(\w+)\((.*?)\)`", cells[0]).groups() for _, cells in rows("python.md")]
    functions = [name for name in tok_train.__all__ if name.islower()]
    assert_each_once((name for name, _ in listed), functions)
    for name, arguments in listed:
        parameters = inspect.signature(getattr(tok_train, name)).parameters
        assert set(re.findall(r"\b[a-z_]+\b", arguments)) <= parameters.keys(), name
