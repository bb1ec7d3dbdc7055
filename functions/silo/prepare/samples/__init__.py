"""From text to samples of tokens with masks."""
