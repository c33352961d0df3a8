# 125 special tokens after the learned vocabulary; the total is 1715 x 128.
# The toy corpus runs out of merges, so fillers keep the ids in place. With a large one
# (--set corpus=PATH) there are none.
vocab_size: 219_520
if_short: pad
special_tokens:
  - at: end
    tokens:
      - '<|endoftext|>'
      - '<|beginoftext|>'
      - '<|fim_prefix|>'
      - '<|fim_middle|>'
      - '<|fim_suffix|>'
      - '<|system|>'
      - '<|user|>'
      - '<|assistant|>'
      - '<|startofturn|>'
      - '<think>'
      - '<|endofturn|>'
      - '</think>'
      - '<|constraint|>'
      - '<|endofconstraint|>'
      - '<|plan|>'
      - '<|endofplan|>'
      - '<tool_call>'
      - '</tool_call>'
      - '<tool_response>'
      - '</tool_response>'
      - '<|resp|>'
      - '<|endofresp|>'
    reserve: {pattern: '<|dummy_id_{i}|>', first: 12, count: 103}
roles: {bos: '<|beginoftext|>', eos: '<|endoftext|>'}
corpus: ../corpora/english.txt
