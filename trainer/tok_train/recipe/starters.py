"""The commented recipes that `tok-train init` writes."""

from pathlib import Path

from tok_train.runtime.errors import RecipeError

_FOLDER = Path(__file__).with_name("templates")


def starter_recipe(name: str) -> str:
    templates = {path.stem: path for path in sorted(_FOLDER.glob("*.yaml"))}
    if name not in templates:
        raise RecipeError(f"unknown template {name!r}. Choose from: {', '.join(templates)}.")
    return templates[name].read_text(encoding="utf-8")
