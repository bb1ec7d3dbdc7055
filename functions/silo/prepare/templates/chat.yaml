# Trains on every assistant turn, rendered by the tokenizer's chat template.
# Input: {"messages": [{"role": "user", "content": "..."}, {"role": "assistant", "content": "..."}]}
setup:
  data:
    type: local            # or huggingface (with split), or silo
    source: ./input
  mode: finetuning
  output_dir: ./output
  output_format: hdf5      # or parquet, for datasets and TRL

processing:
  huggingface_tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct   # a name on the Hub, or a folder
  max_seq_length: 2048
  read_hook: chat_read_hook
  read_hook_kwargs:
    multi_turn_key: messages          # ShareGPT: conversations
    multi_turn_role_key: role         #           from
    multi_turn_content_key: content   #           value
  use_ftfy: false

dataset:
  use_vsl: false           # true packs several whole conversations into each sample
