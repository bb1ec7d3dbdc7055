"""`silo locate`, and `silo results find`."""

from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from silo.cli.caches import state_of
from silo.cli.options import DatasetRef, Json, Org, connect
from silo.cli.output import print_json, say, show, show_table, when
from silo.model.text import printable, size

if TYPE_CHECKING:
    from silo.cluster.locate.claims import Location

Namespace = Annotated[
    str | None, Option("--namespace", "-n", help="The namespace, if not the context's own.")
]
Context = Annotated[str | None, Option(help="The kubeconfig context, if not the current one.")]
DataFolder = Annotated[str, Option(help="The data folder, from the top of the volume.")]
ResultsFolder = Annotated[str, Option(help="The results folder, from the top of the volume.")]
_DATA, _RESULTS = "mydatafs", "myresultsfs"


def pvc(
    name: Annotated[str, Argument(metavar="NAME", help="A persistent volume claim.")],
    namespace: Namespace = None,
    context: Context = None,
    data_folder: DataFolder = _DATA,
    results_folder: ResultsFolder = _RESULTS,
    json: Json = False,
) -> None:
    """Show the server and paths behind a Kubernetes claim."""
    from silo.cluster.locate.api import Kubernetes
    from silo.cluster.locate.claims import Folders, locate_claim

    folders = Folders(data_folder, results_folder)
    name = name.removeprefix("persistentvolumeclaim/").removeprefix("pvc/")
    found = locate_claim(Kubernetes(context, namespace), name, folders)
    _show(found, {**_volume(found), **_paths(found, "Path")}, json=json)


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
    from silo.cluster.locate.api import Kubernetes
    from silo.cluster.locate.claims import Folders
    from silo.cluster.locate.pods import locate_pod

    folders = Folders(data_folder, results_folder)
    kubernetes = Kubernetes(context, namespace)
    prefix = prefix.removeprefix("pod/")
    found = locate_pod(kubernetes, prefix, folders, claim=claim, container=container)
    inside = {"Pod": found.pod, "Container": found.container, **_paths(found, "Mounted at")}
    _show(found, {**inside, **_volume(found), "Storage path": found.storage_path}, json=json)


def locate_dataset(dataset: DatasetRef, org: Org = None, json: Json = False) -> None:
    """Show every place that a version is: the silo, and each cluster's folder."""
    places = connect(org).caches.locate(dataset)
    say(f"{places.org}/{places.name}@{places.version}")
    if json:
        print_json(places)
        return
    rows: list[tuple[str, str, str | None]] = [("silo", places.state, places.silo)]
    rows += [(cache.cluster, state_of(cache), cache.path) for cache in places.caches]
    columns = {"PLACE": itemgetter(0), "STATE": itemgetter(1), "PATH": itemgetter(2)}
    show_table(rows, columns, json=False, empty="")


def find(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="A results folder, or one above or in it.")
    ],
    json: Json = False,
) -> None:
    """List the trained model files in a folder, by run."""
    from silo.cluster.locate.models import find_models

    show_table(
        find_models(folder, warn=say),
        {
            "RUN": lambda file: file.run,
            "USER": lambda file: file.user,
            "SIZE": lambda file: size(file.bytes),
            "MODIFIED": lambda file: when(file.modified),
            "PATH": lambda file: file.path,
        },
        json=json,
        empty=f"No trained models in {folder}. They belong in USER/batchworkdir/RUN/model/.",
    )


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
