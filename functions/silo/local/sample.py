"""The demo's bucket of generated reviews, and the launch file that trains on it."""

import json
import random
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path

from botocore.config import Config

from silo.client.staging import put_signed
from silo.local.process import aws_session

BUCKET = "reviews"
FILES = 3000
_PLAIN = ["the", "film", "plot", "cast", "ending", "was", "and", "but", "quite", "very"]
_LEANINGS = {"good": ["moving", "sharp", "funny"], "bad": ["dull", "slow", "clumsy"]}
_WORDS = [*_PLAIN * 4, *_LEANINGS["good"], *_LEANINGS["bad"]]


def make_bucket(endpoint: str) -> None:
    s3 = aws_session().client("s3", endpoint_url=endpoint, config=Config(signature_version="s3v4"))
    s3.create_bucket(Bucket=BUCKET)

    def write(number: int) -> None:
        label = "good" if number % 2 else "bad"
        text = " ".join(random.Random(number).choices(_WORDS + _LEANINGS[label], k=200))
        # A signed URL costs far less of the processor than `put_object` does.
        place = {"Bucket": BUCKET, "Key": f"{label}/{number:04}.txt"}
        put_signed(lambda: s3.generate_presigned_url("put_object", place), text.encode())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(FILES)))


def write_job(folder: Path) -> Path:
    """Returns the launch file, which expects to be run from `folder`."""
    (folder / "train.py").write_text(files("silo.local").joinpath("train.py").read_text())
    command = shlex.join([str(Path(sys.executable).resolve()), "train.py"])
    fields = {"experiment_name": "sentiment", "dataset_id": BUCKET, "command": command}
    lines = (f"{name} = {json.dumps(text, ensure_ascii=False)}\n" for name, text in fields.items())
    (folder / "train.isc").write_text("".join(lines))
    return folder / "train.isc"
