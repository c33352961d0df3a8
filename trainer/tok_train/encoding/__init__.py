"""The compiled encoder: text into ids, with a tokenizer that exists already.

`text_encoder` is the entry point. It splits text into words, looks each up in `word_cache`, and
encodes those that are new with `word_model`, which applies the merges through `encoder`.

It encodes 120 MB/s, where `tokenizers` encodes 2. This and the other gains that comments here give
were measured on one core, with RoBERTa's tokenizer on English prose.
"""
