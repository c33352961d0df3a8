"""Adapts the real SmolLM2, and runs it. It needs PyTorch, so pytest runs it only when named."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from helpers.how_to import adapt_a_model
from helpers.toy_tokenizers import SMOL
from helpers.training import ENGLISH, VIETNAMESE


def load(name):
    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    return model, AutoTokenizer.from_pretrained(name)


@torch.no_grad()
def test_kept_tokens_keep_their_logits_and_the_model_generates(cli):
    _, namespace = adapt_a_model(cli)
    assert "Paris" in namespace["answer"]
    for command in (
        ("extend.yaml", "--set", f"base={SMOL}", "--set", "vocab_size=49350", "-o", "longer"),
        ("embed", "longer", "--model", SMOL, "-o", "only-extended"),
        ("embed", "pruned", "--model", SMOL, "-o", "only-pruned"),
    ):
        outcome = cli(*command)
        assert outcome.status == 0, outcome

    original, old_tokenizer = load(SMOL)
    old_ids = old_tokenizer.get_vocab()
    tokens = old_tokenizer.tokenize(ENGLISH)[:64]
    expected = original(torch.tensor([[old_ids[token] for token in tokens]])).logits[0]
    for name, least_kept in (
        ("only-extended", 49_152),
        ("only-pruned", 32_000),
        ("adapted", 32_000),
    ):
        model, tokenizer = load(name)
        ids = tokenizer.get_vocab()
        kept = [token for token in ids if token in old_ids]
        assert len(kept) >= least_kept
        logits = model(torch.tensor([[ids[token] for token in tokens]])).logits[0]
        assert logits.shape[1] == len(ids)
        # A matrix product of another size may round differently.
        torch.testing.assert_close(
            logits[:, [ids[token] for token in kept]],
            expected[:, [old_ids[token] for token in kept]],
            rtol=0,
            atol=1e-4,
        )
        prompt = tokenizer(VIETNAMESE[:80], return_tensors="pt")
        generated = model.generate(**prompt, min_new_tokens=4, max_new_tokens=4, do_sample=False)
        assert tokenizer.decode(generated[0]).startswith(VIETNAMESE[:80])
