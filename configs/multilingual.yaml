# Three languages and code, at toy size; docs/guides/multilingual.md goes through it.
# The comments give values for a real corpus.
vocab_size: 896                         # 131_072
normalizer: NFC
pre_tokenizer: o200k                    # keeps Indic words whole
digits: threes-from-right               # 1234567 is 1, 234, 567
model: {whole_characters: true, max_token_length: 48}

required_tokens:
  - {numbers: [0, 99]}                  # [0, 999]
forbidden_tokens: ['(.)\1{16}']         # no run of over 16 of one character

corpus:                                 # a word counts at most 4 times in one document
  - {name: en, path: ../corpora/english.txt, documents: line, max_repeats: 4}
  - {name: vi, path: ../corpora/vietnamese.txt, documents: line, max_repeats: 4}
  - {name: hi, path: ../corpora/hindi.txt, documents: line, max_repeats: 4}
  - {name: code, path: ../corpora/*.py, format: text, max_repeats: 4, share: 0.2}
mixing: {temperature: 3}                # small languages count for more than their size

parity:                                 # later merges go to the language that is worst off
  after: 250                            # 64_000
  dev: ../corpora/parallel/dev          # the same sentences in en.txt, vi.txt and hi.txt

special_tokens:
  - tokens: ['<|pad|>', '<|bos|>', '<|eos|>']
    reserve: {pattern: '<|reserved_{i}|>', count: 13}
roles: {pad: '<|pad|>', bos: '<|bos|>', eos: '<|eos|>'}
