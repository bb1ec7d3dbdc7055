# Trains on completions only. Input: {"prompt": "...", "completion": "..."}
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
  min_sequence_len: 2
  read_hook: prompt_completion_text_read_hook
  read_hook_kwargs:
    prompt_key: prompt
    completion_key: completion
  use_ftfy: false

dataset:
  sep_token: "\n"          # goes between the two; use the same when you prompt the model
  truncate_to_msl:         # without this, long records are skipped
    prompt_truncation_mode: keep_end
    max_turn_length: 256   # nothing is cut shorter than this
