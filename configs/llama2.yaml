# In the style of Llama 2: characters with byte fallback, ▁ for the space, and <s> before each text.

vocab_size: 32_000

corpus: ../data/          # your text: a file, a folder, a glob or a list of sources

# Merges are learned as if text were split at spaces; the file leaves it whole, as Llama 2 does.
pre_tokenizer: {type: Metaspace, prepend_scheme: first, split: false}

model:
  alphabet: characters
  byte_fallback: true     # <0x00>..<0xFF> take ids 3..258
  alphabet_limit: 4000    # rarer characters fall back to their bytes
  max_token_length: 16

special_tokens: ['<unk>', '<s>', '</s>']
roles: {unk: '<unk>', bos: '<s>', eos: '</s>'}
add_bos: true
