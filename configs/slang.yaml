# The smallest example: character BPE on a few words. It drops characters that it has not seen.
allow: [lost_text]   # it drops spaces, and characters that it has not seen
vocab_size: 72
pre_tokenizer: whitespace
model: {alphabet: characters}
special_tokens: ['<pad>', '<s>', '</s>', '<unk>']
corpus: ../corpora/slang.txt
