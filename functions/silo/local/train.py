"""The demo's job: logistic regression on word counts. It needs only the standard library."""

import json
import math
import os
import random
from collections import Counter, defaultdict
from pathlib import Path

EPOCHS, RATE = 3, 0.01
Example = tuple[Counter[str], bool]


def read(data: Path) -> list[Example]:
    examples = []
    for folder in sorted(data.iterdir()):
        reviews = [Counter(file.read_text().split()) for file in sorted(folder.iterdir())]
        print(f"{folder}: {len(reviews):,} reviews")
        examples += [(words, folder.name == "good") for words in reviews]
    random.Random(0).shuffle(examples)
    return examples


def chance_of_good(weights: dict[str, float], words: Counter[str]) -> float:
    score = sum(weights[word] * count for word, count in words.items())
    return (1 + math.tanh(score / 2)) / 2


def main() -> None:
    examples, result = read(Path(os.environ["DATA_DIR"])), Path(os.environ["RESULT_DIR"])
    held_out, training = examples[: len(examples) // 5], examples[len(examples) // 5 :]
    weights = defaultdict[str, float](float)
    for epoch in range(1, EPOCHS + 1):
        for words, is_good in training:
            step = RATE / epoch**2 * (is_good - chance_of_good(weights, words))
            for word, count in words.items():
                weights[word] += step * count
        right = sum((chance_of_good(weights, words) > 0.5) == good for words, good in held_out)
        line = f"epoch {epoch}: {right / len(held_out):.1%} of held-out reviews right"
        print(line)
        with (result / "log" / "train.log").open("a") as log:
            print(line, file=log)
        (result / "checkpoint" / "last.json").write_text(json.dumps([epoch, weights]))
    (result / "model" / "weights.json").write_text(json.dumps(weights, indent=2))


if __name__ == "__main__":
    main()
