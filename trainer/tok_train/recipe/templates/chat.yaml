# A chat model: ChatML markers, and reserved ids for the tokens that post-training will want.

vocab_size: 128_000
vocab_multiple: 128       # round the total up, so that the embedding matrix divides evenly

corpus: data/             # your text: a file, a folder, a glob or a list of sources

normalizer: NFC
pre_tokenizer: o200k

special_tokens:
  - at: start
    tokens: ['<|pad|>', '<|bos|>', '<|eos|>', '<|im_start|>', '<|im_end|>']
    reserve: {pattern: '<|control_{i}|>', count: 59}
  - at: end
    reserve:
      pattern: '<|reserved_{i}|>'
      count: 256
      names: {0: '<think>', 1: '</think>', 2: '<tool_call>', 3: '</tool_call>'}
roles: {pad: '<|pad|>', bos: '<|bos|>', eos: '<|im_end|>'}

output:
  chat_template: chatml   # or the path of a Jinja file
  tokenizer_config: {model_max_length: 32768}
