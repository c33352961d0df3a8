# 8 named special tokens, then a block of 256 reserved ones.
# The toy corpus runs out of merges, so fillers keep the ids in place. With a large one
# (--set corpus=PATH) there are none.
name: VietnameseTokenizer-v1
vocab_size: 48_000
if_short: pad
normalizer: NFC
special_tokens:
  - tokens:
      - '<|pad|>'
      - '<|bos|>'
      - '<|eos|>'
      - '<|im_start|>'
      - '<|im_end|>'
      - '<|fim_prefix|>'
      - '<|fim_middle|>'
      - '<|fim_suffix|>'
    reserve: {pattern: '<|reserved_{i}|>', count: 256}
roles: {pad: '<|pad|>', bos: '<|bos|>', eos: '<|eos|>'}
corpus: ../corpora/vietnamese.txt
