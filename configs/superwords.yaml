# SuperBPE: the last merges may span spaces. The toy corpus has room for only a few;
# on real text, try --set corpus=PATH --set vocab_size=64000 --set superwords.merges=16000.
vocab_size: 600
superwords:
  merges: 80
  # max_words: 4          # the most words in one token
  # sample: 0.25          # the second pass reads this fraction of the documents
special_tokens: ['<|endoftext|>']
roles: {eos: '<|endoftext|>'}
corpus: ../corpora/english.txt
