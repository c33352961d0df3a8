"""Runs models from the guides. It needs PyTorch, so pytest runs it only when named."""

from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

from helpers.how_to import adapt_a_model, follow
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


def test_a_tiny_models_chat_stops_by_itself(cli, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    Path("corpus.txt").write_text(ENGLISH, encoding="utf-8")
    _, names = follow("guides/hand-over.md", cli, {"yaml": "model.yaml"})
    tokenizer, chat = names["tokenizer"], [*names["chat"], {"role": "assistant", "content": "Yes."}]
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    roles = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = LlamaConfig(vocab_size=len(tokenizer), num_attention_heads=2, **sizes, **roles)
    model = AutoModelForCausalLM.from_config(config)
    ids = tokenizer.apply_chat_template(chat * 2, return_tensors="pt")["input_ids"]
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(80):
        optimizer.zero_grad()
        model(ids, labels=ids).loss.backward()
        optimizer.step()
    prompt = tokenizer(names["prompt"], add_special_tokens=False, return_tensors="pt")

    def reply(model):
        return model.generate(**prompt, max_new_tokens=30)[0, prompt["input_ids"].shape[1] :]

    assert len(reply(model)) == 30  # With the eos token alone, it goes on.
    model.generation_config = names["stopping"]
    model.save_pretrained("model")
    loaded = AutoModelForCausalLM.from_pretrained("model")
    assert tokenizer.decode(reply(loaded)) == "Yes.<|im_end|>"
