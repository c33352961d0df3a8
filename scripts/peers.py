"""Runs one other trainer, a line to a document: peers.py NAME FILE SIZE PATTERN FOLDER."""

import json
import sys
from pathlib import Path


def regex(pattern: str) -> str:
    presets = Path(__file__).parents[1] / "trainer/tok_train/tokenizer/patterns.json"
    (only,) = json.loads(presets.read_bytes())[pattern]
    return str(only)


def gigabpe(corpus: str, size: int, pattern: str, folder: Path) -> None:
    import gigabpe

    gigabpe.train_bpe([corpus], vocab_size=size, pretokenizer="bytelevel")


def gigatoken(corpus: str, size: int, pattern: str, folder: Path) -> None:
    import gigatoken

    gigatoken.train_bpe(Path(corpus), size, [])


def rustbpe(corpus: str, size: int, pattern: str, folder: Path) -> None:
    import rustbpe

    with Path(corpus).open(encoding="utf-8", newline="\n") as lines:
        rustbpe.Tokenizer().train_from_iterator(lines, size, pattern=regex(pattern))


def sentencepiece(corpus: str, size: int, pattern: str, folder: Path) -> None:
    import sentencepiece

    sentencepiece.SentencePieceTrainer.train(
        input=corpus,
        model_prefix=folder / "model",
        model_type="bpe",
        vocab_size=size,
        minloglevel=2,
    )


def tokenizers(corpus: str, size: int, pattern: str, folder: Path) -> None:
    from tokenizers import Regex, Tokenizer, models, trainers
    from tokenizers.pre_tokenizers import ByteLevel, Sequence, Split

    tokenizer = Tokenizer(models.BPE())
    to_bytes = ByteLevel(add_prefix_space=False, use_regex=pattern == "gpt2")
    split = Split(Regex(regex(pattern)), "isolated")
    tokenizer.pre_tokenizer = to_bytes if pattern == "gpt2" else Sequence([split, to_bytes])
    trainer = trainers.BpeTrainer(
        vocab_size=size, initial_alphabet=ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train([corpus], trainer)
    tokenizer.save(str(folder / "tokenizer.json"))


PEERS = {peer.__name__: peer for peer in (gigabpe, gigatoken, rustbpe, sentencepiece, tokenizers)}
GPT2_ONLY = ("gigabpe", "gigatoken")

if __name__ == "__main__":
    name, corpus, size, pattern, folder = sys.argv[1:]
    Path(folder).mkdir(exist_ok=True)
    PEERS[name](corpus, int(size), pattern, Path(folder))
