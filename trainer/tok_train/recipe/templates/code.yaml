# A code model, with fill-in-the-middle tokens.

vocab_size: 49_152

corpus:                   # whole files, so that indentation and blank lines are learned
  - path: data/
    format: text          # .json and .csv files are text here, not records
    on_error: skip        # repositories hold files that are not UTF-8; the manifest counts them

# No normalizer: code must come back byte for byte.
pre_tokenizer: qwen2      # as llama3, but each digit stands alone

model:
  max_token_length: 48    # no ids spent on long rules of dashes

special_tokens:
  - tokens:
      - '<|endoftext|>'
      - '<|pad|>'
      - '<|fim_prefix|>'
      - '<|fim_middle|>'
      - '<|fim_suffix|>'
      - '<|repo_name|>'
      - '<|file_sep|>'
    reserve: {pattern: '<|reserved_{i}|>', count: 57}
roles: {eos: '<|endoftext|>', pad: '<|pad|>'}
