# Llama style, with digits, operators and the space as added tokens at fixed ids.
# The toy corpus runs out of merges, so fillers keep the ids in place. With a large one
# (--set corpus=PATH) there are none.
allow: [lost_text]   # decoding gains a space beside those tokens
vocab_size: 32_001
if_short: pad
pre_tokenizer: {type: Metaspace, prepend_scheme: always, split: false}
model: {alphabet: characters, byte_fallback: true}
special_tokens: ['<unk>', '<s>', '</s>']
added_tokens:
  - {content: '-', id: 28733}
  - {content: '0', id: 28734}
  - {content: '*', id: 28736}
  - {content: '1', id: 28740}
  - {content: '=', id: 28746}
  - {content: '2', id: 28750}
  - {content: '3', id: 28770}
  - {content: '9', id: 28774}
  - {content: '4', id: 28781}
  - {content: '5', id: 28782}
  - {content: '8', id: 28783}
  - {content: '6', id: 28784}
  - {content: '7', id: 28787}
  - {content: ' ', id: 32000}
roles: {unk: '<unk>', bos: '<s>', eos: '</s>', pad: '</s>'}
add_bos: true
corpus: ../corpora/english.txt
output:
  tokenizer_config:
    tokenizer_class: LlamaTokenizer
    legacy: true
    additional_special_tokens: []
    sp_model_kwargs: {}
    spaces_between_special_tokens: false
    use_default_system_prompt: false
