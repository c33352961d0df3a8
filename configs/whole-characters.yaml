# No token mixes a part of a character with anything outside that character.
vocab_size: 500
normalizer: NFC
model: {whole_characters: true}
special_tokens: ['<|endoftext|>']
roles: {eos: '<|endoftext|>'}
corpus: ../corpora/vietnamese.txt
