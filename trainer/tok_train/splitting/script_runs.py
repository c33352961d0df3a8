"""The UnicodeScripts pre-tokenizer: a word ends where the script changes."""

import numpy as np
import tokenizers

from tok_train.runtime.arrays import Bytes, Int64s, UInt32s
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import kernel
from tok_train.splitting.character_sets import (
    CODE_POINTS,
    codes_of,
    every_character,
    remembered_table,
)
from tok_train.splitting.pieces import DROPPED, FLAG_BITS, Pieces, Scratch, decode

# The script of a space and of unassigned characters. They join the word before them, and at the
# start of a piece they are dropped.
_NO_SCRIPT = 0


class ScriptRuns:
    """
    >>> [word.decode() for word in ScriptRuns()(Pieces.of([" Hi мир!"]), Scratch()).words()]
    ['Hi ', 'мир', '!']
    """

    def __init__(self) -> None:
        self._script_of = remembered_table(f"scripts {tokenizers.__version__}", _ask_scripts)

    def __call__(self, pieces: Pieces, scratch: Scratch) -> Pieces:
        marks = scratch.array(self, len(pieces.text) + len(pieces.marks) + 1, np.uint32)
        return Pieces(pieces.text, marks[: _cut_at_scripts(*pieces, self._script_of, marks)])


def _ask_scripts() -> Int64s:
    """For each code point, a number for the script that `tokenizers` gives it."""
    split = tokenizers.pre_tokenizers.UnicodeScripts().pre_tokenize_str
    script_of = np.full(CODE_POINTS, _NO_SCRIPT, np.int64)
    examples: list[str] = []
    for block in every_character(parts=1024):
        if not split(block):
            continue
        # Splitting drops a character that has no script.
        for run, _ in split("".join(filter(split, block))):
            same = (example for example in examples if len(split(example + run[0])) == 1)
            if (example := next(same, run[0])) not in examples:
                examples.append(example)
            script_of[codes_of(run)] = 1 + examples.index(example)
    return script_of


@kernel
def _cut_at_scripts(text: Bytes, parents: UInt32s, script_of: Bytes, marks: UInt32s) -> int:
    count, position = 0, 0
    for parent in range(len(parents)):
        mark = at(parents, parent)
        end, current = mark >> FLAG_BITS, _NO_SCRIPT
        if not mark & DROPPED:
            while position < end:
                code, width = decode(text, position)
                script = at(script_of, code)
                put(marks, count, position << FLAG_BITS | DROPPED * (current == _NO_SCRIPT))
                changes = (script != _NO_SCRIPT) & (script != current)
                count, current = count + changes, script if changes else current
                position += width
            mark = end << FLAG_BITS | DROPPED * (current == _NO_SCRIPT)
        put(marks, count, mark)
        count, position = count + 1, end
    return count
