"""Puts the words of a batch in a table: by the kernels if they can, else through `tokenizers`."""

from tok_train.corpus.batch import Batch
from tok_train.corpus.sources import compile_kernels as compile_reading_kernels
from tok_train.counting.table import WordTable
from tok_train.counting.table import compile_kernels as compile_table_kernels
from tok_train.counting.words import Words
from tok_train.splitting.fast import FastSplitter
from tok_train.splitting.path import SplittingPath
from tok_train.splitting.pieces import Pieces, Scratch
from tok_train.splitting.reference import ReferenceSplitter
from tok_train.splitting.regex_syntax import Unsupported
from tok_train.tokenizer.pipeline import Pipeline


class BatchCounter:
    """Shared by all threads. Make it before they start: it compiles the kernels."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._reference = ReferenceSplitter(pipeline)
        self._fast: FastSplitter | None = None
        # What sent text through `tokenizers`, if anything has.
        self.slow_reason: str | None = None
        compile_reading_kernels()
        compile_table_kernels()
        try:
            self._fast = FastSplitter(pipeline)
            self._fast.warm_up()
        except Unsupported as reason:
            self.slow_reason = str(reason)

    @property
    def path(self) -> SplittingPath:
        """The path that has split the text so far."""
        return SplittingPath(self.slow_reason)

    def allow_slow_path(self, memory: int) -> None:
        self._reference.memory = memory

    def count(self, batch: Batch, table: WordTable, scratch: Scratch) -> None:
        if self._fast:
            try:
                table.add(self._fast.split(Pieces.ending_at(batch.text, batch.ends), scratch))
                return
            except Unsupported as reason:
                self.slow_reason = str(reason)
        table.add_counted(Words.of(self._reference.count_words(batch.texts())))
