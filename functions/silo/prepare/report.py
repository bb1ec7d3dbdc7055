"""The last step: judges what became of the records, and writes it down in data_params.json."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from silo.model.errors import Invalid
from silo.model.text import examples, plural
from silo.prepare.engine import Engine
from silo.prepare.input.records import locate
from silo.prepare.input.units import Plan
from silo.prepare.results import Result, paths
from silo.prepare.tally import Remark, Tally
from silo.prepare.text.regions import resembles

NAME = "data_params.json"
JUDGED_RECORDS = 1000
"""In a smaller run, a share of skipped records says little."""

Statistics = dict[str, Any]
Origin = dict[str, Any]
"""What the samples were made from, beyond the config."""


def check(engine: Engine, result: Result) -> None:
    """Refuses a run that made nothing, lost more than it may, or names what is not there."""
    total = _total(result)
    read, lost = total.counts["processed_files"], total.lost

    def reasons() -> str:
        return "".join(f"\n{line}" for line in _lines(_located(engine, total.skipped)))

    if not paths(result):
        raise Invalid(f"No samples came of {plural(read, 'record')}. Check the config.{reasons()}")
    if read > JUDGED_RECORDS and lost > read * engine.config.max_skipped_fraction:
        raise Invalid(
            f"{lost:,} of {read:,} records ({lost / read:.1%}) were skipped:{reasons()}\n"
            f"If that is expected, set max_skipped_fraction: {-(-100 * lost // read) / 100}."
        )
    if absent := [name for name in engine.hook.fields if name not in total.field_names]:
        raise Invalid(
            f"No record has the field {examples(absent)}. "
            "Correct it in read_hook_kwargs, where each key that ends in _key names a field."
        )
    masked = engine.config.masked_regions
    for name in sorted(masked - total.region_names):
        if meant := [found for found in total.region_names - masked if resembles(name, found)]:
            raise Invalid(
                f"The config has a mask for {name!r}, but the region is named {min(meant)!r}. "
                "Correct or remove that mask."
            )


def statistics(engine: Engine, plan: Plan, result: Result) -> Statistics:
    """Those of the whole run."""
    total = _total(result)
    return _statistics(engine, total) | {
        "folders": {name: made.tally.counts["n_examples"] for name, made in result.items() if name},
        "input_files": plan.files,
        "input_files_passed_over": {
            "count": plan.passed_over,
            "examples": plan.passed_over_examples,
        },
        "unused_region_names": sorted(engine.config.masked_regions - total.region_names),
    }


def documents(
    engine: Engine, result: Result, overall: Statistics, origin: Origin
) -> dict[str, bytes]:
    """By path: one at the top, and one in each output folder below it."""
    config, tokenizer = engine.config, engine.tokenizer

    def document(length: int, figures: Statistics) -> bytes:
        sections = config.sections()
        sections["processing"] |= {
            "max_seq_length": length,
            "eos_id": tokenizer.eos_id,
            "pad_id": tokenizer.pad_id,
            "vocab_size": tokenizer.vocab_size,
        }
        params = sections | {"features": engine.features, "post-process": figures, "origin": origin}
        return msgspec.json.format(msgspec.json.encode(params)) + b"\n"

    return {NAME: document(config.max_seq_length, overall)} | {
        f"{folder}/{NAME}": document(made.length, _statistics(engine, made.tally))
        for folder, made in result.items()
        if folder
    }


def remarks(statistics: Statistics) -> Iterator[str]:
    """What a person should know about a finished run."""
    if statistics["skipped"]:
        yield f"Skipped {plural(statistics['discarded_files'], 'record')}:"
        yield from _lines(statistics["skipped"])
    if statistics["warnings"]:
        yield "Warnings, by number of records:"
        yield from _lines(statistics["warnings"])
    if (passed := statistics["input_files_passed_over"])["count"]:
        yield (
            f"Passed over {plural(passed['count'], 'file')} (hidden, in no subset, or of no "
            f"known format): {examples(passed['examples'], passed['count'])}"
        )
    if unused := statistics["unused_region_names"]:
        yield f"Warning: the config has masks for {examples(unused)}, but no region is so named."
    if empty := [folder for folder, count in statistics["folders"].items() if not count]:
        yield f"Warning: no samples went to {examples(empty)}."


def _statistics(engine: Engine, tally: Tally) -> Statistics:
    config, counts = engine.config, Counter(tally.counts)
    samples, read, lost = counts["n_examples"], counts["processed_files"], tally.lost
    statistics: Statistics = {
        "n_examples": samples,
        "num_tokens": counts["num_tokens"],
        "loss_valid_tokens": counts["loss_valid_tokens"],
        "num_masked_tokens": counts["num_tokens"] - counts["loss_valid_tokens"],
        "non_pad_tokens": counts["non_pad_tokens"],
        "num_pad_tokens": counts["num_tokens"] - counts["non_pad_tokens"],
        "processed_files": read,
        "successful_files": read - lost,
        "discarded_files": lost,
    }
    for unit in ("chars", "bytes"):
        statistics[f"raw_{unit}_count"] = raw = counts[f"raw_{unit}_count"]
        statistics[f"normalized_{unit}_count"] = raw - counts[f"cleaned_{unit}"]
        statistics[f"average_{unit}_per_sequence"] = -(-raw // samples) if samples else 0
    if not config.pretraining:
        statistics |= {"total_raw_docs": read, "raw_docs_skipped": lost}
    if config.use_vsl:
        statistics["num_sequences_before_packing"] = packed = counts["num_sequences_before_packing"]
        statistics["vsl_packing_factor"] = round(packed / samples, 3) if samples else 0
    statistics["skipped"] = _located(engine, tally.skipped)
    statistics["warnings"] = _located(engine, tally.warnings)
    return statistics


def _total(result: Result) -> Tally:
    total = Tally()
    for made in result.values():
        total.add(made.tally)
    return total


def _located(engine: Engine, found: dict[str, Remark]) -> dict[str, dict[str, Any]]:
    return {
        reason: {
            "count": remark.count,
            "examples": [
                locate(engine.source, place) + (f": {detail}" if detail else "")
                for place, detail in remark.examples
            ],
        }
        for reason, remark in sorted(found.items(), key=lambda item: -item[1].count)
    }


def _lines(found: dict[str, dict[str, Any]]) -> Iterator[str]:
    for reason, remark in found.items():
        yield f"  {remark['count']:,}: {reason}"
        yield from (f"      {example}" for example in remark["examples"])
