"""`silo doctor`."""

from typer import Exit

from silo.cli.options import Json, Org, Root
from silo.cli.output import print_json
from silo.model.text import printable


def doctor(root: Root = None, org: Org = None, json: Json = False) -> None:
    """Check this laptop or cluster, and say how to fix each fault. Exits 1 if one fails."""
    from silo.cluster.doctor import examine

    findings = []
    for finding in examine(root, org):
        findings.append(finding)
        if not json:
            print(f"{finding.state:<8} {finding.check:<14} {printable(finding.detail)}", flush=True)
    if json:
        print_json(findings)
    raise Exit(any(finding.state == "failed" for finding in findings))
