"""Puts the words of a batch in a table: by the kernels if they can, else through `tokenizers`."""

from collections import Counter

import numpy as np

from tok_train.corpus.batch import Batch
from tok_train.counting import seams
from tok_train.counting.table.word_table import WordTable
from tok_train.counting.words import Words
from tok_train.runtime.arrays import Int64s
from tok_train.runtime.budget import Allowance
from tok_train.runtime.errors import TokTrainError
from tok_train.splitting.fast import FastSplitter, SplittingPath
from tok_train.splitting.pieces import Pieces, Scratch
from tok_train.splitting.reference import ReferenceSplitter
from tok_train.splitting.unsupported import Unsupported
from tok_train.tokenizer.pipeline import Pipeline


class BatchCounter:
    """Threads may share it."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._reference = ReferenceSplitter(pipeline)
        self._fast: FastSplitter | None = None
        # For the user's information: whether any text has gone through `tokenizers`, and why.
        self.path = SplittingPath()
        self._notices_cuts = seams.notices_cuts(pipeline)
        try:
            self._fast = FastSplitter(pipeline)
        except Unsupported as reason:
            self.path = SplittingPath(str(reason))

    def allow_slow_path(self, memory: Allowance) -> None:
        self._reference.memory = memory

    def count(self, batch: Batch, table: WordTable, scratch: Scratch) -> None:
        def words_of(text: bytes) -> list[bytes]:
            return self.split(Batch.of([text]), scratch)[0].words()

        # The words to add and to remove, where a long document of the batch was cut.
        change = seams.corrections(batch, words_of) if self._notices_cuts else Counter()
        if self._fast:
            is_partly_counted = False
            try:
                parts = self._fast.parts(Pieces.ending_at(batch.text, batch.ends), scratch)
                for part in seams.corrected(parts, change):
                    table.add(part)
                    is_partly_counted = True
                return
            except Unsupported as reason:
                if is_partly_counted:
                    raise TokTrainError(
                        f"the compiled kernels do not support {reason}, and normalizing makes "
                        "that text too long for `tokenizers`. Change that step of the pipeline."
                    ) from None
                self.path = SplittingPath(str(reason), only_some_text=True)
        change.update(self._reference.count_words(batch.texts()))
        table.add_counted(Words.of(+change))

    def split(self, batch: Batch, scratch: Scratch) -> tuple[Pieces, Int64s]:
        """The words in order, and for each of `batch.ends` the index at which its words end."""
        if self._fast:
            try:
                return self._fast.split_documents(Pieces.ending_at(batch.text, batch.ends), scratch)
            except Unsupported as reason:
                self.path = SplittingPath(str(reason), only_some_text=True)
        text, word_ends, document_ends = bytearray(), [], []
        for words in self._reference.words(batch.texts()):
            for word in words:
                text += word
                word_ends.append(len(text))
            document_ends.append(len(word_ends))
        pieces = Pieces.ending_at(np.frombuffer(text, np.uint8), np.array(word_ends, np.int64))
        return pieces, np.array(document_ends, np.int64)
