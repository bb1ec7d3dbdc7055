"""Follows a claim to its volume, and the volume to a server and path."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from silo.cluster.locate import storage
from silo.cluster.locate.api import Kubernetes
from silo.cluster.locate.objects import Claim
from silo.cluster.locate.storage import Storage
from silo.model.errors import Conflict, Invalid


@dataclass(frozen=True)
class Folders:
    """The data and results folders, relative to the top of a volume."""

    data: str
    results: str

    def __post_init__(self) -> None:
        for folder in map(PurePosixPath, (self.data, self.results)):
            if folder.is_absolute() or ".." in folder.parts:
                raise Invalid(
                    f"'{folder}' is not a folder inside the volume. "
                    "Give it from the volume's top, as in 'team/datasets'."
                )


@dataclass(frozen=True)
class Location:
    namespace: str
    claim: str | None
    volume: str | None
    kind: str | None
    server: str | None
    path: str | None
    data_path: str | None
    results_path: str | None
    details: dict[str, str]
    notes: list[str]


def locate_claim(kubernetes: Kubernetes, name: str, folders: Folders) -> Location:
    claim = kubernetes.claim(name)
    found = storage_of(kubernetes, claim)
    notes = [found.note] if found.note else []
    if claim.status.phase != "Bound":
        notes.append("The claim asks for this volume, but is not bound to it yet.")
    return Location(
        namespace=kubernetes.namespace,
        claim=name,
        volume=claim.spec.volume_name,
        kind=found.kind,
        server=found.server,
        path=found.path,
        data_path=found.under(folders.data),
        results_path=found.under(folders.results),
        details=found.details,
        notes=notes,
    )


def storage_of(kubernetes: Kubernetes, claim: Claim) -> Storage:
    name, namespace, volume = claim.metadata.name, claim.metadata.namespace, claim.spec.volume_name
    describe = f"`kubectl describe pvc {name} -n {namespace}`"
    if not volume or claim.status.phase == "Lost":
        raise Conflict(
            f"The claim {name!r} is not bound to a volume (it is {claim.status.phase}), "
            f"so it has no path. {describe} shows why."
        )
    spec = kubernetes.volume(volume).spec
    if (owner := spec.claim_ref) and (owner.namespace, owner.name) != (namespace, name):
        raise Conflict(
            f"The claim {name!r} is not bound: the volume {volume!r} that it asks for belongs to "
            f"{owner.namespace}/{owner.name}. {describe} shows more."
        )
    names = {
        "pvc.metadata.name": name,
        "pvc.metadata.namespace": namespace,
        "pv.metadata.name": volume,
    }
    return storage.of_volume(spec, names)
