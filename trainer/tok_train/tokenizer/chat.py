"""Chat templates: the built-in ones, and those of a config."""

from pathlib import Path

from tok_train.runtime.json_files import Json
from tok_train.runtime.text_files import read_text

_BUILT_IN = Path(__file__).with_name("templates")


def load_template(name_or_path: str, folder: Path) -> str:
    """A built-in template by name, or a Jinja file relative to `folder`."""
    built_in = {path.stem: path for path in _BUILT_IN.glob("*.jinja")}
    path = built_in.get(name_or_path, folder / Path(name_or_path).expanduser())
    return read_text(
        path, f"Name a Jinja file, or a built-in template: {', '.join(sorted(built_in))}."
    )


def built_in_name(template: object) -> str | None:
    paths = _BUILT_IN.glob("*.jinja")
    return next((path.stem for path in paths if path.read_text(encoding="utf-8") == template), None)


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
