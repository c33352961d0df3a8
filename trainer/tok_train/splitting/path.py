"""Says which path splits a pipeline's text: the compiled kernels, or `tokenizers`."""

from dataclasses import dataclass

from tok_train.splitting.fast import FastSplitter
from tok_train.splitting.unsupported import Unsupported
from tok_train.tokenizer.pipeline import Pipeline


@dataclass(frozen=True)
class SplittingPath:
    # The step, or the part of a regex, that the kernels cannot run. None if there is none.
    reason: str | None = None
    # The kernels run the pipeline, and declined only the batches that hold some rare text.
    only_some_text: bool = False

    @property
    def compiled(self) -> bool:
        return self.reason is None

    @property
    def message(self) -> str:
        """The path and its cost, for a note to the user."""
        if self.compiled:
            return "the compiled kernels split the text."
        return (
            f"the compiled kernels do not support {self.reason}, so `tokenizers` splits "
            f"{'the text around it' if self.only_some_text else 'the text'}. "
            "The result is the same, but it counts about 1 MB a second on each core, which is "
            "about 100 times slower."
        )


def splitting_path(pipeline: Pipeline) -> SplittingPath:
    """Which path splits text for `pipeline`, and why. This compiles no kernel and reads no text.

    >>> splitting_path(Pipeline([], [{"type": "WhitespaceSplit"}], [])).compiled
    True
    >>> splitting_path(Pipeline([{"type": "ByteLevel"}], [], [])).reason
    'the ByteLevel normalizer'
    """
    try:
        FastSplitter(pipeline)
    except Unsupported as reason:
        return SplittingPath(str(reason))
    return SplittingPath()
