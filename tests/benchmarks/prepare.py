"""Times `silo prepare` against datatrove and `datasets.map`, whole process, on two cores.

    uv venv /tmp/peers
    uv pip install --python /tmp/peers 'tokenizers<0.24' transformers 'datatrove[io]' datasets \
        jinja2 orjson regex
    python tests/benchmarks/prepare.py --peers /tmp/peers/bin/python

The text is the documentation and source code found under --text, which defaults to what is
installed. The chats are cut from the same text.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from itertools import cycle
from pathlib import Path

import yaml
from huggingface_hub import snapshot_download

TOKENIZERS = {
    "GPT-2": "openai-community/gpt2",
    "SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "T5": "google-t5/t5-small",
}
PEERS = str(Path(__file__).with_name("prepare_peers.py"))
DOCUMENT_CHARS = 4000
# A child's peak memory starts at its parent's, so a small process stands in between.
TIMER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
QUIET = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def documents(roots):
    """Prose first, then code, in an order that is random but always the same."""
    for suffixes in ((".md", ".rst", ".txt", ".pod"), (".py",)):
        paths = sorted(p for root in roots for p in root.rglob("*") if p.suffix in suffixes)
        random.Random(0).shuffle(paths)
        for path in filter(Path.is_file, paths):
            text = path.read_text(errors="ignore")
            yield from (
                text[at : at + DOCUMENT_CHARS] for at in range(0, len(text), DOCUMENT_CHARS)
            )


def chat(text):
    turns = [text[at : at + 500].strip() or "..." for at in range(0, 3000, 500)]
    roles = cycle(["user", "assistant"])
    return {"messages": [{"role": next(roles), "content": turn} for turn in turns]}


def write_input(folder, records, size):
    """Two files, because datatrove gives each of its tasks whole files."""
    folder.mkdir()
    with open(folder / "a.jsonl", "wb") as first, open(folder / "b.jsonl", "wb") as second:
        for file, record in zip(cycle([first, second]), records):
            size -= file.write(json.dumps(record, ensure_ascii=False).encode() + b"\n")
            if size <= 0:
                return folder
    sys.exit("There is not enough text. Name more folders with --text.")


def measure(command, output, runs):
    """The median of wall seconds, and the most megabytes that one process held."""
    figures = []
    for _ in range(runs):
        os.sync()
        timed = [sys.executable, "-S", "-c", TIMER, *command]
        done = subprocess.run(timed, capture_output=True, text=True, env=os.environ | QUIET)
        if done.returncode:
            sys.exit(done.stderr)
        figures.append([*map(float, done.stdout.split())])
        shutil.rmtree(output)
    seconds, kilobytes = zip(*figures, strict=True)
    return statistics.median(seconds), max(kilobytes) / 1024


def silo(tokenizer, source, output, runs, *, is_chat=False, **keys):
    hook = {"read_hook": "text_read_hook", "read_hook_kwargs": {"text_key": "text"}}
    if is_chat:
        kwargs = {"multi_turn_key": "messages", "multi_turn_role_key": "role"}
        hook = {"read_hook": "chat_read_hook", "read_hook_kwargs": kwargs}
    setup = {
        "data": {"type": "local", "source": str(source)},
        "mode": "finetuning" if is_chat else "pretraining",
        "output_dir": str(output),
    }
    processing = {"huggingface_tokenizer": tokenizer, "use_ftfy": False, **hook, **keys}
    config = output.with_name("params.yaml")
    config.write_text(yaml.safe_dump({"setup": setup, "processing": processing}))
    return measure([sys.executable, "-m", "silo", "prepare", "--config", config], output, runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--peers", required=True, help="a Python with tokenizers 0.23")
    parser.add_argument("--text", type=Path, nargs="+", default=[Path("/usr/share"), sys.prefix])
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--runs", type=int, default=3, help="of Silo; the slow peers run once")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    roots, size, runs = [*map(Path, options.text)], options.megabytes * 10**6, options.runs
    folders = {
        name: snapshot_download(repo, allow_patterns=["tokenizer*.json", "config.json"])
        for name, repo in TOKENIZERS.items()
    }
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        out = work / "output"
        text = write_input(work / "text", ({"text": d} for d in documents(roots)), size)
        chats = write_input(work / "chats", map(chat, documents(roots)), size)

        def compare(label, ours, tools, tokenizer, source):
            print(f"{label}: Silo {ours:.2f} s", end="", flush=True)
            for tool in tools:
                python, count = (sys.executable, runs) if "1x" in tool else (options.peers, 1)
                theirs, _ = measure([python, PEERS, tool, tokenizer, source, out], out, count)
                print(f", {tool} {theirs:.2f} s ({theirs / ours:.1f}x)", end="", flush=True)
            print()

        for name, folder in folders.items():
            ours, _ = silo(folder, text, out, runs)
            tools = ["datatrove", "map", "map-1x", "map-1x-numpy"]
            compare(f"Pretraining, {name}", ours, tools, folder, text)
        smol, gpt2 = folders["SmolLM2"], folders["GPT-2"]
        ours, _ = silo(smol, chats, out, runs, is_chat=True)
        compare("Chat with masks, SmolLM2", ours, ["map-chat"], smol, chats)
        variants = [{}, {"use_ftfy": True}, {"shuffle": True}, {"output_format": "parquet"}]
        large = work / "large"
        large.mkdir()
        with open(large / "all.jsonl", "wb") as file:
            for path in 10 * sorted(text.iterdir()):
                file.write(path.read_bytes())
        for keys in variants:
            sizes = [silo(gpt2, source, out, 1, **keys) for source in (text, large)]
            figures = (f"{seconds:.2f} s, {megabytes:.0f} MB" for seconds, megabytes in sizes)
            print(f"GPT-2 {keys or ''}:", "; at ten times the input ".join(figures))


if __name__ == "__main__":
    main()
