# Trains on captions, each after its image. Input: {"image": "cats/1.jpg", "caption": "..."}
setup:
  data:
    type: local            # or huggingface (with split), or silo
    source: ./input
  image_dir: ./images      # image paths start here
  mode: pretraining
  output_dir: ./output
  output_format: hdf5

processing:
  huggingface_tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct   # a name on the Hub, or a folder
  max_seq_length: 2048
  read_hook: pretraining_image_captions_hook
  read_hook_kwargs:
    image_key: image
    caption_key: caption
  use_ftfy: false

dataset:
  is_multimodal: true
  num_patches: 576         # positions that your vision encoder makes of one image
  max_num_img: 1
