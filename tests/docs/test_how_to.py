from helpers.how_to import follow


def test_the_how_to_works_as_written(cli):
    saved_as = {"yaml": "model.yaml", "text": "corpus.txt"}
    outputs, namespace = follow("guides/chat-tokens.md", cli, saved_as)
    assert outputs["verify"].endswith("tiktoken, transformers\n0 errors, 0 warnings\n")
    assert namespace["tokenizer"].convert_ids_to_tokens(9) == "<cite>"
