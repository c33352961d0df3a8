"""Chat templates: the built-in ones, and those of a config."""

from pathlib import Path

from tok_train.runtime.errors import RecipeError
from tok_train.runtime.json_files import Json

_BUILT_IN = Path(__file__).with_name("templates")


def load_template(name_or_path: str, folder: Path) -> str:
    """A built-in template by name, or a Jinja file relative to `folder`."""
    built_in = {path.stem: path for path in _BUILT_IN.glob("*.jinja")}
    path = built_in.get(name_or_path, folder / Path(name_or_path).expanduser())
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise RecipeError(
            f"{path}: cannot be read: {error.strerror}. "
            f"Name a Jinja file, or a built-in template: {', '.join(sorted(built_in))}."
        ) from None
    except UnicodeDecodeError:
        raise RecipeError(f"{path}: is not UTF-8. Save it as UTF-8.") from None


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
    """The other way: the entry of a tokenizer_config for templates by name, if there are any."""
    if templates.keys() == {"default"}:
        return {"chat_template": templates["default"]}
    listed = [{"name": name, "template": text} for name, text in templates.items()]
    return {"chat_template": listed} if listed else {}
