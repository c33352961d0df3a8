"""What writing a trained tokenizer needs: memory, a folder that can be replaced, and right ids."""

from collections.abc import Iterable
from itertools import compress
from operator import ne
from pathlib import Path

from tok_train.formats.registry import FORMATS
from tok_train.methods.learner.vocabulary import Vocabulary
from tok_train.planning.layout import Arrangement
from tok_train.planning.plan import Plan
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.text import some_of
from tok_train.storage.output_folder import OutputFolder, refuse_to_overwrite, unchanged_outputs
from tok_train.tokenizer.chat import templates_in
from tok_train.tokenizer.file_names import (
    ADDED_TOKENS,
    CONFIG,
    GENERATION_CONFIG,
    MANIFEST,
    MODEL_CARD,
    TEMPLATE,
    TOKENIZER,
)
from tok_train.tokenizer.finished import FinishedTokenizer

# Measured bytes of memory, to build the files and load them again. Extra formats need more.
_MEMORY_PER_ID = 1300
_FORMATS_MEMORY_PER_ID = 1100
_MEMORY_PER_CHARACTER = 15


def memory_for_ids(plan: Plan) -> int:
    has_formats = bool(plan.recipe.output.formats or plan.recipe.output.model_card)
    return plan.layout.size * (_MEMORY_PER_ID + _FORMATS_MEMORY_PER_ID * has_formats)


def memory_for_characters(vocabulary: Vocabulary) -> int:
    return _MEMORY_PER_CHARACTER * sum(map(len, vocabulary.tokens))


def require_replaceable(plan: Plan, folder: OutputFolder, inputs: Iterable[Path | None]) -> None:
    """Refuse before training to replace one of the `inputs`, or to leave a stale file."""
    extra = [file for name in plan.recipe.output.formats for file in FORMATS[name].files]
    extra += [MODEL_CARD] if plan.recipe.output.model_card else []
    # `save_pretrained` moves the template to a file of its own, which is harmless while it agrees.
    template = templates_in(plan.config(plan.outline)).get("default")
    harmless = {} if template is None else {TEMPLATE: template.encode()}
    names = [TOKENIZER, CONFIG, ADDED_TOKENS, *extra]
    lost = {*names, MANIFEST, GENERATION_CONFIG, *unchanged_outputs(folder.path)}
    refuse_to_overwrite([folder.path / name for name in lost], inputs)
    folder.require_replaceable(names, harmless)


def require_planned_ids(tokenizer: FinishedTokenizer, ids: Arrangement) -> None:
    """Load the tokenizer, and check that it has the ids that were laid out."""
    loaded, size = tokenizer.loaded, len(ids.tokens)
    wrong = list(compress(ids.tokens, map(ne, map(loaded.token_to_id, ids.tokens), range(size))))
    if wrong or loaded.get_vocab_size(with_added_tokens=False) != size:
        raise TokTrainError(
            f"tokenizer.json does not load with the {size:,} ids that were laid out "
            f"({some_of(wrong) or 'the size differs'}). This is a bug; please report it."
        )
