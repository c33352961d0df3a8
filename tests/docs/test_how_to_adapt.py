from tokenizers import Tokenizer

from helpers.how_to import adapt_a_model
from helpers.toy_models import EMBEDDING, random_tensors, tensors_in, write_model
from helpers.toy_tokenizers import SMOL, as_tokenizer, byte_level, read
from helpers.training import VIETNAMESE


def test_its_commands_work_on_a_tiny_model(cli, tmp_path):
    """with_pytorch.py follows the page exactly, with the real model."""
    weights = random_tensors({EMBEDDING: (520, 2)})
    write_model(tmp_path / "tiny", byte_level(), weights, vocab_size=520)
    adapt_a_model(cli, python=False, replacing={SMOL: "tiny", "32000": "400", "32_200": "600"})

    adapted = tmp_path / "adapted"
    assert len(tensors_in(adapted)[EMBEDDING]) == read(adapted / "config.json")["vocab_size"] == 600
    before, after = as_tokenizer(byte_level()), Tokenizer.from_file(str(adapted / "tokenizer.json"))
    assert len(after.encode(VIETNAMESE)) < 0.6 * len(before.encode(VIETNAMESE))
