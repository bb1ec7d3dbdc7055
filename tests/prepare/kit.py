"""Runs preparations, and reads their output back with nothing of Silo's."""

import json
from functools import cache
from itertools import count, groupby
from pathlib import Path

import h5py
import numpy as np
import tokenizers
import yaml
from huggingface_hub import snapshot_download

from silo.client.local_engine import local_engine
from silo.prepare import parsing, runner

GPT2 = "openai-community/gpt2"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
T5 = "google-t5/t5-small"
BERT = "google-bert/bert-base-uncased"
ROBERTA = "FacebookAI/roberta-base"
EOS = "<|endoftext|>"

TEXT = {
    "mode": "pretraining",
    "read_hook": "text_read_hook",
    "read_hook_kwargs": {"text_key": "text"},
}
REGIONS = {"read_hook": "semantic_data_array_hook", "read_hook_kwargs": {}}
PAIRS = {
    "mode": "finetuning",
    "read_hook": "prompt_completion_text_read_hook",
    "read_hook_kwargs": {"prompt_key": "prompt", "completion_key": "completion"},
}
CHAT = {
    "mode": "finetuning",
    "read_hook": "chat_read_hook",
    "read_hook_kwargs": {"multi_turn_key": "messages", "multi_turn_role_key": "role"},
    "max_seq_length": 256,
}


@cache
def folder_of(name):
    if Path(name).is_absolute():
        return name
    return snapshot_download(name, allow_patterns=["tokenizer*.json", "config.json"])


@cache
def compiled(name):
    return tokenizers.Tokenizer.from_file(f"{folder_of(name)}/tokenizer.json").compile()


def decode(ids, name=GPT2):
    return compiled(name).decode([*map(int, ids)], skip_special_tokens=False)


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def texts(*documents):
    return [{"text": document} for document in documents]


def conversation(*turns):
    roles = ["user", "assistant"] * len(turns)
    return {"messages": [{"role": r, "content": t} for r, t in zip(roles, turns, strict=False)]}


def run(config, connect=None):
    with local_engine(config, connect) as (engine, origin):
        runner.run(engine, origin, lambda *_: None, print)
    return Output(Path(config.output_dir), config.huggingface_tokenizer)


class Bench:
    """A working directory with an `input` folder."""

    def __init__(self, root):
        self.root, self.input = root, root / "input"
        self.input.mkdir()
        self._numbers = count()

    def add(self, name, data):
        (self.input / name).parent.mkdir(parents=True, exist_ok=True)
        (self.input / name).write_bytes(data if isinstance(data, bytes) else jsonl(data))

    def document(self, records=None, tokenizer=GPT2, **keys):
        if records is not None:
            self.add("data.jsonl", records)
        defaults = {
            "data": {"type": "local", "source": "input"},
            "output_dir": f"output{next(self._numbers)}",
            "huggingface_tokenizer": tokenizer and folder_of(tokenizer),
            "processes": 1,
            "max_seq_length": 64,
            "min_sequence_len": 2,
            "use_ftfy": False,
        }
        return {"setup": defaults | TEXT | keys}

    def run(self, records=None, **keys):
        return run(parsing.parse(self.document(records, **keys)))

    def config_file(self, records=None, **keys):
        document = self.document(records, **{"output_dir": "output"} | keys)
        (self.root / "params.yaml").write_text(yaml.safe_dump(document))
        return "params.yaml"


class Output:
    def __init__(self, path, tokenizer=GPT2):
        self.path, self.tokenizer = path, tokenizer
        self.params = json.loads((path / "data_params.json").read_text())
        self.stats = self.params["post-process"]
        self.skipped = {reason: found["count"] for reason, found in self.stats["skipped"].items()}

    def __truediv__(self, folder):
        return Output(self.path / folder, self.tokenizer)

    def array(self, name="data"):
        parts = []
        for path in sorted(self.path.glob("*.h5")):
            with h5py.File(path) as file:
                assert file.attrs["n_examples"] == len(file[name])
                parts.append(file[name][:])
        return np.concatenate(parts)

    def samples(self):
        """The tokens of each, and whether they are trained."""
        data = self.array()
        in_data = "key_padding_mask" in self.params["features"]
        masks = data[:, 3] if in_data else self.array("key_padding_mask")
        for row, mask in zip(data, masks, strict=True):
            used = np.flatnonzero((mask == 0) | (row[0] != self.params["processing"]["pad_id"]))
            end = used[-1] + 1
            yield [int(row[0, 0]), *row[2, :end].tolist()], [0, *row[1, :end].tolist()]

    def stream(self):
        """Every token once, where each sample starts on the last token of the one before."""
        first, *rest = [ids for ids, _ in self.samples()]
        return first + [token for ids in rest for token in ids[1:]]

    def marked(self):
        """Each sample as text, with what is trained in brackets."""
        return [
            "".join(
                ("⟦{}⟧" if trained else "{}").format(decode([t for t, _ in run], self.tokenizer))
                for trained, run in groupby(zip(ids, loss, strict=True), lambda pair: pair[1])
            )
            for ids, loss in self.samples()
        ]

    def documents(self):
        return decode(self.stream(), self.tokenizer).split(EOS)[:-1]
