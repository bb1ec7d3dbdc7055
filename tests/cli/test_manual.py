"""The manual agrees with the command."""

import re
import subprocess
import sys

import pytest

from tests.cli import reference

PAGES = [reference.PAGE.parents[1] / "README.md", *sorted(reference.PAGE.parent.glob("*.md"))]


def test_the_list_of_commands_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run python -m tests.cli.reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_example_names_a_real_command_and_real_options(page):
    commands = dict(reference.commands())
    for line in re.findall(
        r"^(?:uv run )?(silo [a-z].*?)(?: +#.*| -- .*| \|.*)?$", page.read_text(), re.M
    ):
        words = line.split()
        path = next((p for n in (3, 2) if (p := " ".join(words[:n])) in commands), None)
        assert path, line
        known = {name for p in commands[path].params for name in (*p.opts, *p.secondary_opts)}
        assert set(re.findall(r"(?<= )--[a-z-]+", line)) <= known, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings}


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "silo", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"boto3", "msgspec", "numpy", "pydantic", "rich", "urllib3"}
