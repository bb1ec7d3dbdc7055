"""Turning raw records into training samples."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from silo.cli.datasets import conclude
from silo.cli.options import DatasetRef, Globs, Json, Org, ReplaceSource, Wait, connect
from silo.cli.output import print_json, say, show
from silo.cli.progress import progress
from silo.model.errors import Invalid, needs_extra
from silo.model.text import printable

if TYPE_CHECKING:
    from silo.model.prepared import SampleText, Stretch
    from silo.prepare.config import Config

PREVIEW_ROWS = 5000
_STYLES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "trained": ("⟦", "⟧", {"fg": "green"}),
    "untrained": ("", "", {}),
    "dropped": ("⟪", "⟫", {"fg": "red", "strikethrough": True}),
    "hidden": ("⟨", "⟩", {"bg": "blue"}),
}


class Template(StrEnum):
    pretraining = "pretraining"
    prompt_completion = "prompt-completion"
    chat = "chat"
    images = "images"


Preview = Annotated[
    bool, Option("--preview", help="Show the first samples and their masks; write nothing.")
]
Samples = Annotated[int, Option(min=1, help="How many samples --preview shows.")]
_CONFIG = Option(help="The YAML file that says what to do.")


def prepare(
    config: Annotated[Path | None, _CONFIG] = None,
    preview: Preview = False,
    samples: Samples = 3,
    output: Annotated[str | None, Option(help="Takes the place of output_dir.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from where a run stopped.")] = False,
    template: Annotated[Template | None, Option(help="Print a config to start from.")] = None,
    org: Org = None,
    json: Json = False,
) -> None:
    """Turn raw text into training samples, on this machine."""
    if template:
        from importlib.resources import files

        print(files("silo.prepare").joinpath(f"templates/{template}.yaml").read_text(), end="")
        return
    if not config:
        raise Invalid("Give --config. To start one: silo prepare --template chat > params.yaml")
    # NumPy would start a thread for each core, for algebra that is never done here.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with needs_extra("prepare"):
        from silo.client.local_engine import local_engine
        from silo.prepare import parsing, report, runner

        settings = parsing.load(config, say)
    settings.output_dir = output or settings.output_dir
    settings.resume_from_checkpoint |= resume
    if preview:
        _preview(settings, samples, org, json=json)
        return
    with local_engine(settings, lambda: connect(org)) as (engine, origin), progress() as update:
        statistics = runner.run(engine, origin, lambda *at: update(config.name, *at), say)
    for line in report.remarks(statistics):
        say(line)
    show(statistics, {"Output": settings.output_dir, **_summary(statistics)}, json=json)


def prepare_dataset(
    dataset: DatasetRef,
    config: Annotated[Path, _CONFIG],
    name: Annotated[str | None, Option(help="[default: DATASET-prepared]")] = None,
    include: Globs = None,
    exclude: Globs = None,
    replace_source: ReplaceSource = False,
    preview: Preview = False,
    samples: Samples = 3,
    wait: Wait = False,
    org: Org = None,
    json: Json = False,
) -> None:
    """Turn a dataset into training samples, in the service. They become a new dataset."""
    if preview:
        with needs_extra("prepare"):
            from silo.prepare import parsing

            settings = parsing.load(config, say).for_service(dataset, include or (), exclude or ())
            _preview(settings, samples, org, json=json)
        return
    silo = connect(org)
    started = silo.preparations.start(
        dataset,
        config,
        name=name,
        include=include or (),
        exclude=exclude or (),
        replace_source=replace_source,
        note=say,
    )
    conclude(silo, started, wait=wait, json=json)


def show_lineage(dataset: DatasetRef, org: Org = None, json: Json = False) -> None:
    """Show what a prepared dataset was made from, and its first samples."""
    silo = connect(org)
    found = silo.preparations.lineage(silo.datasets.get(dataset))
    made_from = {"Parent": found.parent, "Tokenizer": found.tokenizer}
    show(found, made_from | _summary(found.statistics), json=json)
    if not json:
        print()
        _print_samples(found.samples)


def _summary(statistics: dict[str, Any]) -> dict[str, str]:
    tokens = statistics["num_tokens"]
    return {
        "Records": "{processed_files:,} read, {discarded_files:,} skipped".format(**statistics),
        "Samples": f"{statistics['n_examples']:,}",
        **{f"  {folder}": f"{count:,}" for folder, count in statistics["folders"].items()},
        "Tokens": f"{tokens:,}: {statistics['loss_valid_tokens'] / tokens:.1%} trained, "
        f"{statistics['num_pad_tokens'] / tokens:.1%} padding",
    }


def _preview(settings: "Config", count: int, org: str | None, *, json: bool) -> None:
    from silo.client.local_engine import local_engine
    from silo.prepare.preview import preview

    with local_engine(settings, lambda: connect(org), PREVIEW_ROWS) as (engine, _):
        samples, remarks = preview(engine, count)
    if json:
        print_json(samples)
    else:
        _print_samples(samples)
    for line in remarks:
        say(line)


def _print_samples(samples: "list[SampleText]") -> None:
    colour = (sys.stdout.isatty() or "FORCE_COLOR" in os.environ) and not os.getenv("NO_COLOR")
    lines = ["Key: " + " ".join(_styled(name, name, colour) for name in _STYLES)]
    for number, sample in enumerate(samples, 1):
        where = f" in {printable(sample.folder)}" if sample.folder else ""
        lines.append(
            f"\nSample {number}{where}: {sample.tokens:,} tokens, {sample.trained:,} trained"
        )
        lines.append("".join(_painted(stretch, colour) for stretch in sample.stretches))
    typer.echo("\n".join(lines).encode())


def _painted(stretch: "Stretch", colour: bool) -> str:
    # Whether a line break is trained matters, so it gets a sign of its own.
    text = "↵\n".join(map(printable, stretch.text.split("\n")))
    text = _styled(text, stretch.kind, colour)
    return _styled(text, "hidden", colour) if stretch.hidden else text


def _styled(text: str, name: str, colour: bool) -> str:
    """Brackets say the same as colours, for logs and for those who cannot tell them apart."""
    left, right, style = _STYLES[name]
    return typer.style(left + text + right, **style) if colour and style else left + text + right
