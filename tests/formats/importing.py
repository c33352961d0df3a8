"""What the tests of `import` share."""

from pathlib import Path

from tokenizers import Tokenizer

from helpers.toy_tokenizers import ROLES, mixed_texts, rendered
from tok_train.tokenizer.hard_texts import HARD_TEXTS

TEXTS = [*mixed_texts(5, 30), *HARD_TEXTS, *(" " * n + "a" + " " * n for n in range(20))]


def exported(document, name, folder="in", config=ROLES):
    Path(folder).mkdir(exist_ok=True)
    for file, content in rendered(name, document, config).items():
        Path(folder, file).write_bytes(content)
    return Path(folder)


def imported(cli, *arguments):
    outcome = cli("import", *arguments, "-o", "out", "--force")
    assert outcome.status == 0, outcome.err
    return Tokenizer.from_file("out/tokenizer.json")


def ids_of(tokenizer, texts=TEXTS):
    return [tokenizer.encode(text).ids for text in texts]
