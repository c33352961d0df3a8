from pathlib import Path

from helpers.how_to import follow
from helpers.toy_tokenizers import needs_llama_cpp
from helpers.training import ENGLISH


@needs_llama_cpp
def test_the_snippets_work_as_written(cli, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")  # It caches by path.
    Path("corpus.txt").write_text(ENGLISH, encoding="utf-8")
    outputs, names = follow("guides/hand-over.md", cli, {"yaml": "model.yaml"})
    assert outputs["verify"].endswith("0 errors, 0 warnings\n")
    text = "the <think>answer: 中文\n"
    ids = names["tokenizer"].encode(text)
    assert ids == [0, *names["encoding"].encode(text, allowed_special="all")]
    assert sum(names["token_bytes"][id_] for id_ in ids) == len(text.encode())
    assert names["prompt"].startswith("<|bos|><|im_start|>")
