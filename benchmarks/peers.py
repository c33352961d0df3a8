"""Runs another trainer with GPT-2's pattern, a line to a document: peers.py NAME FILE SIZE."""

import sys
from pathlib import Path

GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def gigabpe(corpus: str, size: int) -> None:
    import gigabpe

    gigabpe.train_tokenizer([corpus], size, "out/tokenizer.json", pretokenizer="bytelevel")


def gigatoken(corpus: str, size: int) -> None:
    import gigatoken

    gigatoken.train_bpe(Path(corpus), size, [])


def rustbpe(corpus: str, size: int) -> None:
    import rustbpe

    with Path(corpus).open(encoding="utf-8", newline="\n") as lines:
        rustbpe.Tokenizer().train_from_iterator(lines, size, pattern=GPT2)


def sentencepiece(corpus: str, size: int) -> None:
    from sentencepiece import SentencePieceTrainer

    SentencePieceTrainer.train(
        input=corpus, model_prefix="out/model", model_type="bpe", vocab_size=size, minloglevel=2
    )


def tokenizers(corpus: str, size: int) -> None:
    from tokenizers import Tokenizer, models, trainers
    from tokenizers.pre_tokenizers import ByteLevel

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        vocab_size=size, initial_alphabet=ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train([corpus], trainer)
    tokenizer.save("out/tokenizer.json")


PEERS = {peer.__name__: peer for peer in (gigabpe, gigatoken, rustbpe, sentencepiece, tokenizers)}
# The others split text or break ties in their own way.
WITH_OUR_MERGES = ("gigabpe", "tokenizers")

if __name__ == "__main__":
    name, corpus, size = sys.argv[1:]
    Path("out").mkdir()
    PEERS[name](corpus, int(size))
