"""Follows a how-to page as its reader would."""

import re
import shlex
import shutil
from pathlib import Path

from helpers.training import ROOT


def follow(page, cli, saved_as, python=True, replacing=None):
    """Run the page's blocks in the working folder. `saved_as` names its files, by their language.

    Returns each command's output by its first word, and the variables of the Python blocks.
    """
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    for old, new in (replacing or {}).items():
        text = text.replace(old, new)
    outputs, namespace = {}, {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "sh":
            for line in block.splitlines():
                program, *arguments = shlex.split(line)
                outcome = cli(*arguments)
                assert (program, outcome.status) == ("tok-train", 0), outcome
                outputs[arguments[0]] = outcome.out
        elif language != "python":
            Path(saved_as[language]).write_text(block, encoding="utf-8")
        elif python:
            exec(block, namespace)
    return outputs, namespace


def adapt_a_model(cli, **options):
    for name in ("english.txt", "vietnamese.txt"):
        shutil.copy(ROOT / "corpora" / name, name)
    return follow("guides/adapt-a-model.md", cli, {"yaml": "extend.yaml"}, **options)
