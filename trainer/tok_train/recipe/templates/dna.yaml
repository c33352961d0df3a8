# DNA: the alphabet is the bases, and each FASTA record is one document.
vocab_size: 4096
corpus:                   # headers and line wraps are left out
  - {path: data/, format: fasta}

normalizer:               # repeats are often masked by lower case; remove this to keep them apart
  - {type: Replace, pattern: {String: a}, content: A}
  - {type: Replace, pattern: {String: c}, content: C}
  - {type: Replace, pattern: {String: g}, content: G}
  - {type: Replace, pattern: {String: t}, content: T}
  - {type: Replace, pattern: {String: n}, content: N}
pre_tokenizer: {split: '[^ACGT]'}    # N and the other ambiguity codes stay single tokens
model:
  alphabet: characters
  initial_alphabet: [A, C, G, T, N]
  max_token_length: 32

special_tokens: ['[UNK]', '[CLS]', '[SEP]', '[PAD]', '[MASK]']
roles: {unk: '[UNK]', cls: '[CLS]', sep: '[SEP]', pad: '[PAD]', mask: '[MASK]'}
post_processor: BertProcessing
