# Continued BPE: roberta-base keeps its 50,265 ids and learns 200 more, from Vietnamese.
vocab_size: 50_465
base:
  tokenizer: FacebookAI/roberta-base      # a Hub id, a folder or a tokenizer.json
  old_text: ../corpora/english.txt        # to report how much of such text now encodes otherwise
  # scripts: [Cyrillic]                   # learn only these scripts; other text encodes as before
corpus: ../corpora/vietnamese.txt
