"""Whether the words in a count file are those that a recipe's pipeline would give."""

import tokenizers

from tok_train.counting.count_files import CountMetadata
from tok_train.counting.markers import Markers
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import quoted
from tok_train.tokenizer.pipeline import Pipeline

_TOKENS = "special and added tokens"


def check_pipeline(
    name: str, saved: CountMetadata, pipeline: Pipeline, allows_tokens: bool, reporter: Reporter
) -> None:
    """Raise RecipeError unless they are, or only tokens differ and `allows_tokens` is set."""
    now = pipeline.description()
    if parts := [part for part in now if part != _TOKENS and saved.pipeline.get(part) != now[part]]:
        raise RecipeError(
            f"{name} was counted with another pipeline: it differs in {' and '.join(parts)}. "
            "Make the recipe match it, or count again."
        )
    if doubt := _doubt(saved.pipeline[_TOKENS], now[_TOKENS], saved.markers, pipeline):
        problem = f"{name} was counted with another pipeline: it differs in {_TOKENS}, and {doubt}."
        if not allows_tokens:
            raise RecipeError(
                f"{problem} Count again, or add `allow_changed_tokens: true` to this source to "
                "accept merges that may differ from those of a direct run."
            )
        reporter.note(f"{problem} The merges may differ from those of a direct run.")
    if (version := saved.versions["tokenizers"]) != tokenizers.__version__:
        reporter.warn(
            f"counts were made with tokenizers {version}, not {tokenizers.__version__}. "
            "The two may split characters that are new in Unicode differently."
        )


def _doubt(before: list[Json], now: list[Json], markers: Markers, pipeline: Pipeline) -> str | None:
    """Why the change of tokens may have changed the words, or None if it cannot have."""
    old, new = ({token["content"]: token for token in tokens} for tokens in (before, now))
    for content in sorted(old.keys() | new.keys()):
        if old.get(content) == new.get(content):
            continue
        # Markers are found in raw text, and stripping changes how long documents are cut.
        is_plain = not any(
            token["lstrip"] or token["rstrip"] or (token["normalized"] and pipeline.normalizers)
            for token in (old.get(content), new.get(content))
            if token
        )
        if is_held := markers.holds(content):
            return f"the corpus holds {quoted(content)}"
        if is_held is None or not is_plain:
            return f"the corpus may hold {quoted(content)}"
    return None
