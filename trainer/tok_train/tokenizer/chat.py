"""Chat templates: the built-in ones, and those of a config."""

import re
from functools import cache
from itertools import product
from pathlib import Path

from tok_train.runtime.json_files import Json, read_json
from tok_train.runtime.text_files import read_text

BUILT_IN = ("chatml", "chatml-tools")
_FOLDER = Path(__file__).with_name("templates")


def load_template(given: str | Json, path: Path | None = None, has_bos: bool = False) -> str:
    """A built-in template by its name or its mapping form, or else the Jinja file at `path`.

    `has_bos`: other text starts with the bos token, so by default a built-in template does too.
    """
    if isinstance(given, str) and given not in BUILT_IN:
        advice = f"Name a Jinja file, or a built-in template: {', '.join(BUILT_IN)}."
        return read_text(path or Path(given), advice)
    form = {"name": given} if isinstance(given, str) else given
    bos = has_bos if form.get("bos") is None else form["bos"]
    return _built_in(form["name"], bos, form.get("assistant_mask") is not False)


@cache
def _built_in(name: str, bos: bool, assistant_mask: bool) -> str:
    text = read_text(_FOLDER / f"{name}.jinja")
    if not assistant_mask:
        text = re.sub(r" *\{%- (end)?generation %\}\n", "", text)
    return "{{- bos_token }}\n" + text if bos else text


def built_in_form(template: object) -> Json | None:
    """The mapping form that gives this text, if it is that of a built-in template."""
    for name, bos, mask in product(BUILT_IN, (False, True), (False, True)):
        if _built_in(name, bos, mask) == template:
            return {"name": name, "bos": bos, "assistant_mask": mask}
    return None


def response_entry(template: object) -> Json:
    """The config's `response_template` key, by which transformers parses a reply, if we know it."""
    form = built_in_form(template)
    if not form or form["name"] != "chatml-tools":
        return {}
    return {"response_template": read_json(_FOLDER / "chatml-tools.response.json")}


def templates_in(config: Json) -> dict[str, str]:
    """The templates of a tokenizer_config by name; a single one is called `default`."""
    entry = config.get("chat_template")
    if isinstance(entry, list):
        entry = {part.get("name"): part.get("template") for part in entry if isinstance(part, dict)}
    named = entry if isinstance(entry, dict) else {"default": entry}
    return {str(name): text for name, text in named.items() if isinstance(text, str)}


def template_entry(templates: dict[str, str]) -> Json:
    """The reverse of `templates_in`: the config's `chat_template` key, if there are any."""
    if templates.keys() == {"default"}:
        return {"chat_template": templates["default"]}
    listed = [{"name": name, "template": text} for name, text in templates.items()]
    return {"chat_template": listed} if listed else {}
