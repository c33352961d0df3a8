import re

from transformers import AutoTokenizer

from helpers.toy_tokenizers import GPT2, from_hub
from helpers.training import ENGLISH, ROOT, VIETNAMESE


def test_the_notebook_runs_as_written(cli):
    page = (ROOT / "docs/guides/notebook.md").read_text(encoding="utf-8")
    old = AutoTokenizer.from_pretrained(from_hub(GPT2).directory)
    names = {"old": old, "texts": re.findall(r"[^.,]+.", ENGLISH + VIETNAMESE)}
    for cell in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(cell, names)
    assert names["tokenizer"].eos_token_id == 499
    assert names["longer"].tokenizer.get_vocab().items() > old.get_vocab().items()
