import re

from helpers.training import ROOT, read_json


def test_the_python_page_runs_as_written(cli):
    page = (ROOT / "docs/reference/python.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert read_json("named/manifest.json")["special_token_ids"]["<think>"] == 270
