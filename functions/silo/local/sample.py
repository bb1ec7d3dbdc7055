"""The demo's bucket of generated reviews, and the job that reads it."""

import random
from concurrent.futures import ThreadPoolExecutor

from silo.local.process import aws_session

BUCKET = "reviews"
FILES = 3000
_PLAIN = ["the", "film", "plot", "cast", "ending", "was", "and", "but", "quite", "very"]
_WORDS = {
    "good": [*_PLAIN, "moving", "sharp", "funny", "superb"],
    "bad": [*_PLAIN, "dull", "flat", "slow", "clumsy"],
}

JOB = """
import os, pathlib
data = pathlib.Path(os.environ["DATA_DIR"])
for folder in sorted(data.iterdir()):
    reviews = [file.read_text() for file in folder.iterdir()]
    print(f"{folder}: {len(reviews):,} reviews, {sum(len(r.split()) for r in reviews):,} words")
"""


def make_bucket(endpoint: str) -> None:
    s3 = aws_session().client("s3", endpoint_url=endpoint)
    s3.create_bucket(Bucket=BUCKET)

    def write(number: int) -> None:
        label = "good" if number % 2 else "bad"
        text = " ".join(random.Random(number).choices(_WORDS[label], k=400))
        s3.put_object(Bucket=BUCKET, Key=f"{label}/{number:04}.txt", Body=text.encode())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(FILES)))
