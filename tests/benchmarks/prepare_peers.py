"""What people run today, for prepare.py to time: TOOL TOKENIZER INPUT OUTPUT.

`datatrove`, `map` and `map-chat` need transformers, and so tokenizers 0.23.
`map-1x` is `datasets.map` moved by hand to tokenizers 1.x, and `map-1x-numpy` is that, tuned to
make no Python lists. None but datatrove packs.
"""

import sys
from functools import cache
from glob import glob

PROCESSES = 2
# The tokenizer's own template, with the blocks that transformers needs to give a mask.
CHAT_TEMPLATE = (
    "{% for m in messages %}{% if loop.first and m.role != 'system' %}<|im_start|>system\n"
    "You are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n{% endif %}"
    "<|im_start|>{{ m.role }}\n{% if m.role == 'assistant' %}{% generation %}{{ m.content }}"
    "<|im_end|>{% endgeneration %}{% else %}{{ m.content }}<|im_end|>{% endif %}{{ '\n' }}"
    "{% endfor %}"
)


def datatrove(tokenizer, source, output):
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    eos = "</s>" if "t5" in tokenizer else "<|endoftext|>"
    write = DocumentTokenizer(
        f"{output}/tokens", f"{tokenizer}/tokenizer.json", eos_token=eos, shuffle_documents=False
    )
    LocalPipelineExecutor(
        [JsonlReader(source), write],
        tasks=PROCESSES,
        logging_dir=f"{output}/logs",
        start_method="fork",
    ).run()


def mapped(source, output, function):
    from datasets import load_dataset

    files = sorted(glob(f"{source}/*"))
    rows = load_dataset("json", data_files=files, split="train", cache_dir=output)
    rows.map(function, batched=True, num_proc=PROCESSES, remove_columns=rows.column_names)


def map_text(tokenizer, source, output):
    from transformers import AutoTokenizer

    encode = AutoTokenizer.from_pretrained(tokenizer)
    mapped(source, output, lambda rows: encode(rows["text"], return_attention_mask=False))


def map_chat(tokenizer, source, output):
    from transformers import AutoTokenizer

    render = AutoTokenizer.from_pretrained(tokenizer).apply_chat_template
    options = {"return_dict": True, "return_assistant_tokens_mask": True}
    mapped(
        source,
        output,
        lambda rows: render(rows["messages"], chat_template=CHAT_TEMPLATE, **options),
    )


@cache
def compiled(tokenizer):
    from tokenizers import Tokenizer

    return Tokenizer.from_file(f"{tokenizer}/tokenizer.json").compile()


def map_1x(tokenizer, source, output):
    def encode(rows):
        return {"input_ids": [e.ids for e in compiled(tokenizer).encode_batch(rows["text"])]}

    mapped(source, output, encode)


def map_1x_numpy(tokenizer, source, output):
    import numpy as np

    def encode(rows):
        encodings = compiled(tokenizer).encode_batch(rows["text"])
        return {"input_ids": [np.from_dlpack(e.ids_dlpack).astype(np.int32) for e in encodings]}

    mapped(source, output, encode)


if __name__ == "__main__":
    tools = {
        "datatrove": datatrove,
        "map": map_text,
        "map-chat": map_chat,
        "map-1x": map_1x,
        "map-1x-numpy": map_1x_numpy,
    }
    tools[sys.argv[1]](*sys.argv[2:])
