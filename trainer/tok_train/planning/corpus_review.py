"""What `check` and training both say of the corpus."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise

from tokenizers import Tokenizer

from tok_train.corpus.batch import Batch, ReadStats
from tok_train.corpus.context import ReadContext
from tok_train.counting.inputs import Inputs
from tok_train.planning.plan import Plan
from tok_train.planning.review import pipeline_panics
from tok_train.tokenizer.pipeline import bare_tokenizer, normalized

# Of each batch that is read. Every training run pays for this search.
_SEARCHED_BYTES = 500_000


def review_corpus(plan: Plan, inputs: Inputs, context: ReadContext) -> dict[int, ReadStats]:
    """Read the start of a few local files, as training would, and look for words cut at marks.

    Returns what was read of each source of text.
    """
    for given in inputs.given:
        if given.keys.ratio and not plan.recipe.parity:
            raise given.error("only `parity` uses this. Add `parity: {}`, or remove it.", "ratio")
    read = {number: ReadStats() for number in inputs.text_sources}
    cutter = bare_tokenizer(**plan.learning.parts())

    def is_cut(word: str) -> bool:
        with plan.origin.locating(), pipeline_panics(plan):
            return _cuts_at_marks(cutter, word)

    cuts_marks = is_cut("किताब")
    for number, source in inputs.text_sources.items():
        if not source.keys.path or not source.repeatable or source.is_remote:
            continue
        for unit in source.units[:: len(source.units) // 4 + 1]:
            batch = next((chunk() for chunk in unit.chunks(context)), Batch())
            read[number].add(batch.stats)
            for warning in batch.stats.warnings:
                context.reporter.warn(warning)
            words = _marked_words(batch.text[:_SEARCHED_BYTES].tobytes()) if cuts_marks else []
            if word := next(filter(is_cut, words), None):
                cuts_marks = False
                advice = "The qwen35 preset keeps them whole, as does o200k, which GGUF lacks."
                if plan.recipe.base:
                    advice = "The base fixes that, so only a new tokenizer can keep them whole."
                context.reporter.warn(
                    f"this pre_tokenizer cuts words such as {word} (in {source.label}) at each "
                    f"vowel sign or combining mark. {advice}"
                )
    return read


def _is_mark(character: str) -> bool:
    return unicodedata.category(character) in ("Mn", "Mc")


def _marked_words(data: bytes) -> Iterable[str]:
    text = data.decode(errors="ignore")
    marks = "".join(filter(_is_mark, set(re.sub("[\0-\u02ff\ufe00-\ufe0f]+", "", text))))
    return re.findall(rf"[^\W\d_][{marks}][\w{marks}]{{0,20}}", text)[:100] if marks else []


def _cuts_at_marks(cutter: Tokenizer, word: str) -> bool:
    if cutter.pre_tokenizer is None:
        return False
    word = normalized(cutter, word)
    starts = {start for _, (start, _) in cutter.pre_tokenizer.pre_tokenize_str(word)}
    return any(n in starts and _is_mark(pair[1]) for n, pair in enumerate(pairwise(word), 1))
