# Only vocab_size and corpus are required. Paths are relative to this file.

vocab_size: 32_000        # every id: special, reserved, alphabet and learned
if_short: error           # when the corpus runs out of merges: error, shrink or pad

corpus: data/             # a file, a folder or a glob; or a list of sources:
#  - {path: 'web/*.jsonl.zst', field: text, share: 0.7}
#  - {path: books/, weight: 2, limit: 2GB}

normalizer: NFC           # or none, to get every text back exactly
pre_tokenizer: o200k      # or gpt2, llama3, qwen2, deepseek3, or [{split: 'your regex'}]

special_tokens:
  - tokens: ['<|pad|>', '<|bos|>', '<|eos|>']
    reserve: {pattern: '<|reserved_{i}|>', count: 13}   # `tok-train rename` names these later
roles: {pad: '<|pad|>', bos: '<|bos|>', eos: '<|eos|>'}
