# Documents, packed into full samples. Input: {"text": "..."}
setup:
  data:
    type: local            # or huggingface (with split), or silo
    source: ./input
  mode: pretraining
  output_dir: ./output
  output_format: hdf5      # or parquet, for datasets and TRL

processing:
  huggingface_tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct   # a name on the Hub, or a folder
  max_seq_length: 2048
  read_hook: text_read_hook
  read_hook_kwargs:
    text_key: text
  use_ftfy: true           # repairs broken Unicode; false is faster and keeps text as it is
  shuffle: true

dataset:
  pack_sequences: true
