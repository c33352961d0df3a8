"""A file with no exact tokenizer.json can be looked at, and is written only with --inexact."""

from pathlib import Path

import pytest
from tokenizers import Tokenizer

import tok_train
from helpers.foreign_files import sentencepiece_file, train_sentencepiece, write_ranks
from helpers.toy_tokenizers import byte_level, read, write_folder
from helpers.training import train

PLAIN = ["the  banana then ", "There it's 2024", "ＴＨＥ ①"]


def default_normalizer():
    return train_sentencepiece(normalization_rule_name="nmt_nfkc")


def space_as_suffix():
    return train_sentencepiece(treat_whitespace_as_suffix=True)


def appended_at_score_0():
    return sentencepiece_file("a.bin", more=[("ba", 0), ("ab", 0), ("bb", 0)])


def missing_intermediate():
    return sentencepiece_file("a.bin", more=[("aé", 0)])


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (default_normalizer, "nmt_nfkc"),
        (space_as_suffix, "start of the next word"),
        (appended_at_score_0, "gives the ids"),
        (missing_intermediate, "intermediate pieces"),
    ],
)
def test_the_closest_tokenizer_is_written_on_request_and_recorded(cli, make, reason):
    processor = make()
    refused = cli("import", "a.bin", "-o", "out")
    assert (refused.status, Path("out").exists()) == (1, False)
    assert reason in refused.err and "--inexact" in refused.err
    outcome = cli("import", "a.bin", "-o", "out", "--inexact")
    assert (outcome.status, reason in outcome.err) == (0, True)
    back = Tokenizer.from_file("out/tokenizer.json")
    assert [back.encode(text).ids for text in PLAIN] == processor.encode(PLAIN)
    assert back.get_vocab() == {processor.id_to_piece(n): n for n in range(len(processor))}
    record = read(Path("out/manifest.json"))["imported"]
    assert record["inexact"] and reason in record["differences"][0]
    assert any("imported with --inexact" in one for one in tok_train.verify("out").warnings)


def test_an_exact_import_is_not_marked(cli):
    sentencepiece_file("a.bin")
    result = tok_train.import_tokenizer("a.bin", "out", inexact=True)
    assert (result.differences, result.warnings) == ([], [])
    assert read(Path("out/manifest.json"))["imported"].keys() == {"format", "file"}


def test_commands_that_look_take_the_flag_and_all_others_refuse(cli):
    processor = default_normalizer()
    Path("a.txt").write_text(PLAIN[0])
    for command in (
        ["show", "the"],
        ["eval", "--corpus", "a.txt"],
        ["audit", "--corpus", "a.txt"],
        ["diff", "a.bin", "--corpus", "a.txt"],
    ):
        assert "--inexact" in cli(command[0], "a.bin", *command[1:]).err
        outcome = cli(command[0], "a.bin", *command[1:], "--inexact")
        assert (outcome.status, "not exact" in outcome.err) == (0, True), outcome.err
    scores = tok_train.evaluate({"a": "a.bin"}, {"text": PLAIN}, inexact=True).tokenizers["a"]
    assert scores.overall.tokens == sum(map(len, processor.encode(PLAIN)))
    for command in (
        ["diff", "a.bin", "a.bin", "--expect", "same"],
        ["export", "a.bin", "--format", "gguf", "-o", "out"],
        ["rename", "a.bin", "<s>=<x>", "-o", "out"],
        ["reserve", "a.bin", "--pattern", "<{i}>", "--count", 1, "-o", "out"],
        ["prune", "a.bin", "--corpus", "a.txt", "--size", 400, "-o", "out"],
        ["init", "--from", "a.bin"],
    ):
        outcome = cli(*command)
        assert outcome.status and "cannot be imported exactly" in outcome.err
    with pytest.raises(tok_train.TokTrainError, match="cannot be imported exactly"):
        train(PLAIN, 430, base="a.bin")
    assert not Path("out").exists()


def test_a_split_with_no_exact_regex(cli):
    tok_train.export(write_folder(Path("toy"), byte_level("qwen2")), "in", "gguf")
    path = Path("in/tokenizer.gguf")
    path.write_bytes(path.read_bytes().replace(b"qwen2", b"kormo"))
    outcome = cli("show", path, "the", "--inexact")
    assert (outcome.status, "gpt2 stands in" in outcome.err) == (0, True)
    result = tok_train.import_tokenizer(write_ranks("a"), "out", split=r"\w+|\W", inexact=True)
    assert "read the split pattern differently" in result.differences[0]
