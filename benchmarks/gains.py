"""The cases that count tokens: what each method gains on text that training has not seen."""

import json
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

import tok_train
from benchmarks.running import Bench, lines
from benchmarks.tables import print_table
from benchmarks.training import languages, parity_recipes


def _blocks(bench: Bench, name: str, every: int, first: int) -> Path:
    """A file of some of a corpus's blocks of 50 lines: block `first`, and each `every` from it."""
    path = bench.scratch / f"blocks-{every}-{first}-{Path(name).name}"
    with bench.corpus(name).open("rb") as corpus, path.open("wb") as file:
        file.writelines(line for number, line in enumerate(corpus) if number // 50 % every == first)
    return path


def _model(bench: Bench, model_id: str) -> Path:
    """A published tokenizer's folder: among the corpora if it is there, or from the Hub."""
    from huggingface_hub import snapshot_download

    local = bench.corpora / model_id
    return local if local.is_dir() else Path(snapshot_download(model_id, allow_patterns="*.json"))


def _scores(tokenizer: Any, corpus: Any) -> Any:
    (scores,) = tok_train.evaluate(tokenizer, {"unseen": corpus}).tokenizers.values()
    return scores


def _change(before: Any, after: Any, corpus: object) -> str:
    old, new = (_scores(tokenizer, corpus).overall.tokens for tokenizer in (before, after))
    return f"{new / old - 1:+.2%}"


def _parallel(tokenizer: Any, folder: Path) -> Any:
    results: Any = tok_train.evaluate(tokenizer, parallel=folder).parallel
    (scores,) = results.tokenizers.values()
    return scores


def _train(recipe: dict[str, Any]) -> Any:
    return tok_train.train(recipe, quiet=True)


def parity(bench: Bench) -> None:
    """How evenly `parity` serves 20 languages."""
    rows = []
    for name, recipe in parity_recipes(bench).items():
        scores = _parallel(_train(recipe), bench.corpus("parallel/test"))
        tokens = sum(scores.tokens.values())
        rows.append([name, f"{scores.gini:.4f}", f"{scores.worst_to_best:.2f}", f"{tokens:,}"])
    print_table(["training", "Gini", "worst / best", "all tokens"], rows)


def parity_target(bench: Bench) -> None:
    """What `parity.target` costs English and code."""
    dev, test = bench.corpus("parallel/dev"), bench.corpus("parallel/test")
    english = {"name": "en", "path": str(bench.corpus("novels.txt"))}
    code = {"path": str(bench.corpus("kernel.train.jsonl")), "limit": "40MB"}
    unseen_code = bench.corpus("kernel.test.jsonl")
    recipe = {"vocab_size": bench.ids(65_536), "corpus": [*languages(bench), english, code]}
    recipe["allow"] = ["missed_target"]
    rows, plain = [], _train(recipe)
    for target in (None, 2, 1.8, 1.3):
        trained = (
            _train(recipe | {"parity": {"dev": str(dev), "target": target}}) if target else plain
        )
        tokens = (_parallel(trained, folder).tokens for folder in (dev, test))
        worst = [f"{max(counts.values()) / counts['en']:.2f}" for counts in tokens]
        costs = (_change(plain, trained, text) for text in (lines(test / "en.txt"), unseen_code))
        rows.append([target or "none", *worst, *(costs if target else ("", ""))])
    headings = [
        "target",
        "worst language on dev",
        "on other sentences",
        "English tokens",
        "C tokens",
    ]
    print_table(headings, rows)


def repeats(bench: Bench) -> None:
    """How many tokens `max_repeats` keeps from being learned from one or two files."""
    corpus, rows = bench.corpus("kernel.train.jsonl"), []
    for name, keys in {"plain": {}, "`max_repeats: 4`": {"max_repeats": 4}}.items():
        recipe = {"vocab_size": bench.ids(32_000), "corpus": {"path": str(corpus)} | keys}
        tokenizer, files = _train(recipe).tokenizer, Counter[int]()
        with corpus.open(encoding="utf-8") as records:
            while texts := [json.loads(record)["text"] for record in islice(records, 64)]:
                for encoding in tokenizer.encode_batch_fast(texts):
                    files.update(set(encoding.ids))
        rows.append([name, f"{sum(n < 3 for token, n in files.items() if token >= 256):,}"])
    print_table(["training", "learned tokens that only 1 or 2 files use"], rows)


def gains(bench: Bench) -> None:
    """The tokens that `superwords`, `whole_characters` and `base` save."""
    superwords = {"superwords": {"merges": 16_000 // bench.shrink}}
    novels = bench.corpus("novels.txt"), bench.corpus("novels.test.txt")
    prose = _blocks(bench, "prose.txt", 4, 0), _blocks(bench, "prose.txt", 40, 2)
    rows = []
    for method, name, (seen, unseen), keys in (
        ("`superwords`", "novels.txt", novels, superwords),
        ("`superwords`", "prose.txt", prose, superwords),
        ("`whole_characters`", "prose.txt", prose, {"model": {"whole_characters": True}}),
    ):
        recipe = {"vocab_size": bench.ids(64_000), "corpus": lines(seen)}
        rows.append([method, name, _change(_train(recipe), _train(recipe | keys), lines(unseen))])
    base = _model(bench, "FacebookAI/roberta-base")
    seen, unseen = (_blocks(bench, "vi.txt", 2, first) for first in (0, 1))
    size = _scores(base, lines(unseen)).vocab_size + 2000 // bench.shrink
    extended = _train({"vocab_size": size, "base": str(base), "corpus": lines(seen)})
    rows.append(["`base`", "vi.txt", _change(base, extended, lines(unseen))])
    print_table(["method", "corpus", "tokens on unseen lines"], rows)


def pruning(bench: Bench) -> None:
    """What `prune` costs, beside cutting the merge list short."""
    original, size = _model(bench, "HuggingFaceTB/SmolLM2-135M-Instruct"), bench.ids(8000)
    seen, unseen = (_blocks(bench, "languages/de.txt", 2, first) for first in (0, 1))
    tok_train.prune(original, pruned := bench.scratch / "pruned", corpus=seen, size=size)
    # Each of its merges spells a token of its own, so one merge fewer is one token fewer.
    document = json.loads((original / "tokenizer.json").read_bytes())
    del document["model"]["merges"][size - len(document["model"]["vocab"]) :]
    smaller = {"`prune`": pruned, "merge list cut short": Tokenizer.from_str(json.dumps(document))}
    rows = ([name, _change(original, tokenizer, unseen)] for name, tokenizer in smaller.items())
    print_table(["8,000 ids", "tokens on unseen lines"], rows)
