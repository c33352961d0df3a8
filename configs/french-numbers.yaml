# The addition table in French words: 68 MB, streamed from a generator.
vocab_size: 414
normalizer: NFC
pre_tokenizer:
  - split: '[+=]|[^\S\r\n]*[\n\r]+|[^\S\r\n]+'
  - split: '\p{N}{1,3}'
special_tokens: ['<s>', '</s>', '<pad>']
corpus:
  - generator: ../corpora/french_sums.py:lines
