# A chat model: ChatML with tools, and reserved ids for the tokens that post-training will want.

vocab_size: 128_000
vocab_multiple: 128       # round the total up, so that the embedding matrix divides evenly

corpus: ../data/          # your text: a file, a folder, a glob or a list of sources

# No normalizer: tiktoken and llama.cpp cannot apply one.
pre_tokenizer: qwen35     # keeps Indic words whole, and exports to tiktoken and GGUF

special_tokens:
  - at: start
    tokens: ['<|pad|>', '<|bos|>', '<|eos|>', '<|im_start|>', '<|im_end|>']
  - at: start             # fill in the middle, for code
    tokens: ['<|fim_prefix|>', '<|fim_middle|>', '<|fim_suffix|>']
    reserve: {pattern: '<|control_{i}|>', count: 56}
  - at: end
    tokens:               # not special, so that skip_special_tokens=True keeps them in a reply
      - {content: '<think>', special: false}
      - {content: '</think>', special: false}
      - {content: '<tool_call>', special: false}
      - {content: '</tool_call>', special: false}
      - {content: '<tool_response>', special: false}
      - {content: '</tool_response>', special: false}
    reserve: {pattern: '<|reserved_{i}|>', first: 6, count: 250}
roles: {pad: '<|pad|>', bos: '<|bos|>', eos: '<|eos|>'}   # generation also stops at <|im_end|>

output:
  chat_template: chatml-tools   # or chatml, or the path of a Jinja file
  tokenizer_config: {model_max_length: 32768}
