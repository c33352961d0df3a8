"""Turns a trained vocabulary into files, and checks that they load."""

from collections.abc import Callable

from pydantic_core import to_json
from tokenizers import Tokenizer

from tok_train.formats.registry import FORMATS, render_format
from tok_train.methods.learner.vocabulary import Vocabulary
from tok_train.planning.layout import Arrangement
from tok_train.planning.plan import Plan
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.json_files import Json, json_bytes
from tok_train.runtime.machine import release_memory
from tok_train.runtime.text import some_of
from tok_train.storage.file_names import ADDED_TOKENS, CONFIG, MODEL_CARD, TEMPLATE, TOKENIZER
from tok_train.storage.output_folder import OutputFolder
from tok_train.tokenizer.chat import templates_in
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


def require_replaceable(plan: Plan, folder: OutputFolder) -> None:
    """Refuse before training if an old file in `folder` would contradict the new tokenizer."""
    extra = [file for name in plan.recipe.output.formats for file in FORMATS[name].files]
    extra += [MODEL_CARD] if plan.recipe.output.model_card else []
    # `save_pretrained` moves the template to a file of its own, which is harmless while it agrees.
    template = templates_in(plan.config(plan.outline())).get("default")
    harmless = {} if template is None else {TEMPLATE: template.encode()}
    folder.require_replaceable([TOKENIZER, CONFIG, ADDED_TOKENS, *extra], harmless)


def tokenizer_files(
    plan: Plan, ids: Arrangement, document: Json, on_failure: Callable[[str], None]
) -> dict[str, bytes]:
    """The standard files except the manifest, and the files of the recipe's extra formats.

    A format that fails is left out, and `on_failure` is given the reason.
    """
    config = plan.config(document)
    files = {
        # The same bytes as `tokenizers` would save. With `indent`, json.dumps runs in pure Python.
        TOKENIZER: to_json(document, indent=2),
        CONFIG: json_bytes(config),
        ADDED_TOKENS: json_bytes(ids.added_ids, sort_keys=True),
    }
    for name in plan.recipe.output.formats:
        try:
            files |= render_format(name, FinishedTokenizer(document), config, str(plan.recipe.name))
        except TokTrainError as error:
            on_failure(str(error))
        release_memory()
    return files


def load_checked(content: bytes, ids: Arrangement) -> Tokenizer:
    """Load a tokenizer.json, and check that every token has the id that was laid out."""
    tokenizer: Tokenizer = Tokenizer.from_buffer(content)
    wrong = [token for id_, token in enumerate(ids.tokens) if tokenizer.token_to_id(token) != id_]
    added = {id_: token.content for id_, token in tokenizer.get_added_tokens_decoder().items()}
    wrong += [token for token, id_ in ids.added_ids.items() if added.get(id_) != token]
    if wrong or tokenizer.get_vocab_size(with_added_tokens=False) != len(ids.tokens):
        raise TokTrainError(
            f"tokenizer.json does not load with the {len(ids.tokens):,} ids that were laid out "
            f"({some_of(wrong) or 'the size differs'}). This is a bug; please report it."
        )
    return tokenizer
