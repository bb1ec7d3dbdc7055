"""silo locate pvc, silo locate pod"""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from silo.cli.app import Json, group
from silo.cli.output import say, show
from silo.model.text import printable

if TYPE_CHECKING:
    from silo.cluster.locate import Location

Namespace = Annotated[
    str | None, Option("--namespace", "-n", help="The namespace, if not the context's own.")
]
Context = Annotated[str | None, Option(help="The kubeconfig context, if not the current one.")]
DataFolder = Annotated[str, Option(help="The data folder, from the top of the volume.")]
ResultsFolder = Annotated[str, Option(help="The results folder, from the top of the volume.")]
_DATA, _RESULTS = "mydatafs", "myresultsfs"


@group("locate").command()
def pvc(
    name: Annotated[str, Argument(metavar="NAME", help="A persistent volume claim.")],
    namespace: Namespace = None,
    context: Context = None,
    data_folder: DataFolder = _DATA,
    results_folder: ResultsFolder = _RESULTS,
    json: Json = False,
) -> None:
    """Show the server and paths behind a Kubernetes claim."""
    from silo.cluster.locate import Folders, Kubernetes, locate_claim

    folders = Folders(data_folder, results_folder)
    name = name.removeprefix("persistentvolumeclaim/").removeprefix("pvc/")
    found = locate_claim(Kubernetes(context, namespace), name, folders)
    _show(found, {**_volume(found), **_paths(found, "Path")}, json=json)


@group("locate").command()
def pod(
    prefix: Annotated[str, Argument(metavar="PREFIX", help="The start of a running pod's name.")],
    namespace: Namespace = None,
    context: Context = None,
    claim: Annotated[str | None, Option(help="The claim or volume, if it mounts several.")] = None,
    container: Annotated[str | None, Option(help="The container to look in.")] = None,
    data_folder: DataFolder = _DATA,
    results_folder: ResultsFolder = _RESULTS,
    json: Json = False,
) -> None:
    """Show where a running pod sees the data and results folders."""
    from silo.cluster.locate import Folders, Kubernetes, locate_pod

    folders = Folders(data_folder, results_folder)
    kubernetes = Kubernetes(context, namespace)
    prefix = prefix.removeprefix("pod/")
    found = locate_pod(kubernetes, prefix, folders, claim=claim, container=container)
    inside = {"Pod": found.pod, "Container": found.container, **_paths(found, "Mounted at")}
    _show(found, {**inside, **_volume(found), "Storage path": found.storage_path}, json=json)


def _volume(found: "Location") -> dict[str, object]:
    return {
        "Claim": found.claim and f"{found.namespace}/{found.claim}",
        "Volume": found.volume,
        "Kind": found.kind,
        "Server": found.server,
    }


def _paths(found: "Location", label: str) -> dict[str, object]:
    return {label: found.path, "Data": found.data_path, "Results": found.results_path}


def _show(found: "Location", fields: dict[str, object], *, json: bool) -> None:
    details = {f"  {printable(key)}": value for key, value in found.details.items()}
    show(found, fields | details, json=json)
    for note in found.notes:
        say(note)
