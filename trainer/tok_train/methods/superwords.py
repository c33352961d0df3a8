"""`superwords`: a second pass whose merges may span spaces (SuperBPE, arXiv 2503.13423)."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from tok_train.counting.counted import Counted
from tok_train.counting.mixing import WeightedSource
from tok_train.methods.learner.learner import Restrictions, learn_merges
from tok_train.methods.learner.vocabulary import Vocabulary
from tok_train.methods.method import Extras, Job, Method
from tok_train.planning.layout import Arrangement
from tok_train.planning.starting_point import StartingPoint
from tok_train.recipe import schema
from tok_train.recipe.steps import check_split
from tok_train.runtime.budget import TooLarge
from tok_train.runtime.errors import KeyProblem, TokTrainError
from tok_train.tokenizer.byte_alphabet import BYTE_ALPHABET
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.pipeline import TO_BYTES, Pipeline, bare_tokenizer, split_step
from tok_train.tokenizer.presets import DIGIT_RULES, with_digits

_KEY = ("superwords",)
_DEFAULT_PATTERN = schema.Superwords.model_fields["pattern"].default


class Superwords(Method):
    def __init__(self, settings: schema.Superwords, digits: str | None) -> None:
        self._settings = settings
        self._digits = digits

    def adjust(self, start: StartingPoint) -> StartingPoint:
        steps = start.pipeline.pre_tokenizers
        if not steps or steps[-1]["type"] != "ByteLevel" or start.pipeline.space_marker():
            raise KeyProblem(_KEY, "this needs `alphabet: bytes`, and no Metaspace.")
        given = self._settings.pattern
        check_split(given, (*_KEY, "pattern"))
        rule = self._digits or _digit_rule(start.pipeline) * (given == _DEFAULT_PATTERN)
        pattern = with_digits(given, rule) if rule else given
        if not pattern:
            raise KeyProblem(
                (*_KEY, "pattern"),
                r"`digits` replaces this regex's option for digits, and needs exactly one. "
                r"Make \p{N}{1,3} its first option, and remove any other for digits.",
            )
        return replace(
            start,
            exported_pre_tokenizers=[split_step(pattern), TO_BYTES],
            reserved_merges=start.reserved_merges + self._settings.merges,
            reads_text_twice=True,
        )

    def prepare(self, job: Job) -> None:
        plan = job.plan
        if self._settings.merges > (room := plan.layout.room(BYTE_ALPHABET)):
            raise KeyProblem(
                (*_KEY, "merges"), f"`vocab_size` has room for {room:,} merges in all. Set fewer."
            )
        for given in job.inputs.given:
            if given.keys.counts:
                raise given.error("`superwords` splits the text again. Name the text itself.")
        if not all(one.can_read_twice for one in job.inputs.text_sources.values()):
            raise KeyProblem(
                _KEY,
                "this reads the corpus twice, and stdin, a pipe or an iterator can be read "
                "only once. Save the text to a file, or pass a list.",
            )
        if _digit_groups(plan.learning) != _digit_groups(plan.exported):
            job.reporter.warn(
                "`superwords.pattern` replaces the pre_tokenizer, and groups digits in another "
                "way. If that matters, set `digits`, which applies to both."
            )

    @contextmanager
    def count(self, job: Job, earlier: Counted) -> Iterator[Counted]:
        sample, plan = self._settings.sample or 1, job.plan
        inputs = replace(job.inputs.sampled(sample), temperature=1)
        with job.counting(inputs, plan.exported, earlier.resources, name="superwords") as counted:
            sources = _weighted_as(earlier.sources, counted.sources, sample)
            try:
                yield replace(counted, untempered=sources, is_reused=plan.start.revises_merges)
            except TooLarge as excess:
                fits = 0.6 * excess.available / excess.needed
                raise TokTrainError(
                    "the second pass of `superwords` is too large: "
                    f"{earlier.resources.budget.explain(excess)} "
                    f"Set `superwords.sample: {float(f'{fits * sample:.1g}'):g}` or less."
                ) from None

    def learn(self, vocabulary: Vocabulary, counted: Counted) -> Vocabulary:
        settings = self._settings
        # Most words of this pass occur once, so `min_word_count` would leave nothing.
        restrictions = Restrictions(settings.merges, settings.max_words, min_word_count=1)
        self._sources = counted.describe_sources()
        return learn_merges(vocabulary, counted, restrictions)

    def extras(self, vocabulary: Vocabulary, ids: Arrangement, result: FinishedTokenizer) -> Extras:
        return Extras(manifest={"superword_sources": self._sources})


def _digit_rule(pipeline: Pipeline) -> str:
    """The rule by which a pipeline cuts numbers, or "" if it has none of ours."""
    groups = _digit_groups(pipeline)
    rules = {name: Pipeline([], [split_step(one)], []) for name, one in DIGIT_RULES.items()}
    return next((name for name, one in rules.items() if _digit_groups(one) == groups), "")


def _digit_groups(pipeline: Pipeline) -> list[str]:
    splitter = bare_tokenizer(**pipeline.parts()).pre_tokenizer
    return [word for word, _ in splitter.pre_tokenize_str("1234567")]


def _weighted_as(
    first: list[WeightedSource], second: list[WeightedSource], sample: float
) -> list[WeightedSource]:
    """The sources of the second pass, each weighted up to the size that it had in the first."""
    weighted = []
    for before, now in zip(first, second, strict=True):
        size, seen = before.stats.bytes, now.stats.bytes
        if seen != size and (sample == 1 or not seen):
            raise TokTrainError(
                f"the second pass of `superwords` read {seen:,} of the {size:,} bytes of "
                f"{now.label}. It needs the same text twice, and a `sample` that leaves some."
            )
        weighted.append(replace(now, weight=before.weight * size / seen if seen else before.weight))
    return weighted
