import json
from itertools import count

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from tok_train.tokenizer.byte_alphabet import BYTE_ALPHABET, to_stand_ins


@pytest.fixture
def byte_tokenizer(tmp_path):
    """Saves a GPT-2-like tokenizer with merges given as pairs of bytes; returns its name."""
    numbers = count(1)

    def build(merges=(), edit=None, name=None):
        pairs = [tuple(map(to_stand_ins, pair)) for pair in merges]
        tokens = [*BYTE_ALPHABET, *map("".join, pairs)]
        tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, pairs))
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        if edit:
            edit(tokenizer)
        name = name or f"t{next(numbers)}.json"
        tokenizer.save(str(tmp_path / name))
        return name

    return build


@pytest.fixture
def write(tmp_path):
    def write_file(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return name

    return write_file


@pytest.fixture
def eval_json(cli):
    def run(*arguments):
        outcome = cli("eval", *arguments, "--json")
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    return run
