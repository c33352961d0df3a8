import re
import shlex
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/how-to-reserved-tokens.md"
SAVED_AS = {"yaml": "model.yaml", "text": "corpus.txt"}


def test_the_how_to_works_as_written(cli, tmp_path):
    blocks = re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    outputs, namespace = {}, {}
    for language, block in blocks:
        if language == "python":
            exec(block, namespace)
        elif language == "sh":
            for line in block.splitlines():
                program, *arguments = shlex.split(line)
                outcome = cli(*arguments)
                assert (program, outcome.status) == ("tok-train", 0), outcome
                outputs[arguments[0]] = outcome.out
        else:
            (tmp_path / SAVED_AS[language]).write_text(block, encoding="utf-8")
    assert outputs["verify"].endswith("tiktoken, transformers\n0 errors, 0 warnings\n")
    assert namespace["tokenizer"].convert_ids_to_tokens(9) == "<cite>"
