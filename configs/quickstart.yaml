# A first tokenizer, from two pages of text. For a real one, change `corpus` and `vocab_size`.
vocab_size: 640
normalizer: NFC
special_tokens:
  - tokens: ['<|pad|>', '<|bos|>', '<|eos|>']
    reserve: {pattern: '<|reserved_{i}|>', count: 13}
roles: {pad: '<|pad|>', bos: '<|bos|>', eos: '<|eos|>'}
corpus:
  - {path: ../corpora/english.txt, share: 0.6}
  - {path: ../corpora/vietnamese.txt}
