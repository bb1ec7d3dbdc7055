"""Finds a running pod, and the paths at which it sees the data and results folders."""

from dataclasses import dataclass

from silo.cluster.locate import storage
from silo.cluster.locate.api import Kubernetes
from silo.cluster.locate.claims import Folders, Location, storage_of
from silo.cluster.locate.mounts import Mount, is_covered, storage_mounts
from silo.cluster.locate.objects import Pod
from silo.cluster.locate.storage import Storage
from silo.model.errors import Conflict, Forbidden, NotFound
from silo.model.text import examples

_USUAL_MOUNT = "/gpfs"


@dataclass(frozen=True)
class PodLocation(Location):
    """`path`, `data_path` and `results_path` are inside the container."""

    pod: str
    container: str
    storage_path: str | None
    """What is mounted at `path`, as the server or node names it."""
    mounts: list[Mount]


def locate_pod(
    kubernetes: Kubernetes,
    prefix: str,
    folders: Folders,
    *,
    claim: str | None = None,
    container: str | None = None,
) -> PodLocation:
    pod = _running_pod(kubernetes, prefix)
    mounts = storage_mounts(pod)
    chosen = [
        m for m in mounts if claim in (None, m.claim, m.name) and container in (None, m.container)
    ]
    if not mounts:
        raise NotFound(
            f"The pod {pod.metadata.name!r} mounts no claim or other lasting storage. "
            "Try another pod, or `silo locate pvc`."
        )
    if not chosen:
        raise NotFound(
            f"No mount of the pod {pod.metadata.name!r} fits --claim and --container. "
            f"Choose from:\n{_listing(mounts)}"
        )
    main = _main_mount(pod, chosen, folders)
    beside = [mount for mount in chosen if mount.container == main.container]
    volume, found = _behind(kubernetes, pod, main)
    notes = [found.note] if found.note else []

    def path_to(folder: str, option: str) -> str | None:
        if (path := _path_to(pod, main, beside, folder)) is None:
            notes.append(
                f"None of these mounts is known to show the folder {folder!r}. If it is elsewhere "
                f"in the volume, give {option}.\n{_listing(beside)}"
            )
        return path

    return PodLocation(
        namespace=kubernetes.namespace,
        claim=main.claim,
        volume=volume,
        kind=found.kind,
        server=found.server,
        path=main.path,
        data_path=path_to(folders.data, "--data-folder"),
        results_path=path_to(folders.results, "--results-folder"),
        details=found.details,
        notes=notes,
        pod=pod.metadata.name,
        container=main.container,
        storage_path=None if main.sub_path is None else found.under(main.sub_path),
        mounts=mounts,
    )


def _running_pod(kubernetes: Kubernetes, prefix: str) -> Pod:
    pods = {p.metadata.name: p for p in kubernetes.pods() if p.metadata.name.startswith(prefix)}
    if not pods:
        raise NotFound(
            f"No pod's name starts with {prefix!r} in namespace {kubernetes.namespace!r}. "
            "Check the name with `kubectl get pods`, or choose another --namespace."
        )
    running = [name for name, pod in pods.items() if _state(pod) == "Running"]
    if not running:
        states = examples([f"{name}: {_state(pod)}" for name, pod in pods.items()])
        raise Conflict(
            f"No pod that starts with {prefix!r} is running ({states}). "
            "Wait for one, or use `silo locate pvc`."
        )
    if prefix in running:
        return pods[prefix]
    if len(running) > 1:
        raise Conflict(
            f"Several running pods start with {prefix!r}: {examples(running)}. Give one's name."
        )
    return pods[running[0]]


def _state(pod: Pod) -> str:
    return "Terminating" if pod.metadata.deletion_timestamp else pod.status.phase


def _main_mount(pod: Pod, mounts: list[Mount], folders: Folders) -> Mount:
    """Service pods also mount logs, tools and host files, so the likeliest volume is chosen."""
    incidental = {volume.name for volume in pod.spec.volumes if volume.host_path or volume.csi}

    def likelihood(mount: Mount) -> tuple[bool, ...]:
        return (
            mount.is_of(folders.data),
            mount.path == _USUAL_MOUNT,
            mount.is_of(folders.results),
            mount.name not in incidental,
        )

    best = max(map(likelihood, mounts))
    likeliest = [mount for mount in mounts if likelihood(mount) == best]
    if len({mount.source for mount in likeliest}) > 1:
        raise Conflict(
            f"The pod {pod.metadata.name!r} mounts several volumes that could hold the data. "
            f"Choose one with --claim:\n{_listing(likeliest)}"
        )
    return min(likeliest, key=lambda mount: mount.path_to(folders.data) is None)


def _path_to(pod: Pod, main: Mount, mounts: list[Mount], folder: str) -> str | None:
    same = [mount for mount in mounts if mount.source == main.source]
    for group in (same, mounts):
        if named := [mount for mount in group if mount.is_of(folder)]:
            exact = [mount for mount in named if mount.path_to(folder) == mount.path]
            if not exact and len({(mount.source, mount.sub_path) for mount in named}) > 1:
                raise Conflict(
                    f"Several mounts could be {folder!r}. Choose with --claim, or give its whole "
                    f"path in the volume as --data-folder or --results-folder:\n{_listing(named)}"
                )
            return (exact or named)[0].path
    for mount in (main, *same):
        if (path := mount.path_to(folder)) and not is_covered(pod, mount, path):
            return path
    return None


def _behind(kubernetes: Kubernetes, pod: Pod, mount: Mount) -> tuple[str | None, Storage]:
    """The volume's name and storage. Paths in the pod are of use even where these are hidden."""
    if not mount.claim:
        source = next(volume for volume in pod.spec.volumes if volume.name == mount.name)
        return None, storage.of_source(source, pod.spec.node_name, {})
    volume = None
    try:
        claim = kubernetes.claim(mount.claim)
        volume = claim.spec.volume_name or None
        return volume, storage_of(kubernetes, claim)
    except (Forbidden, NotFound, Conflict) as error:
        return volume, Storage(note=str(error))


def _listing(mounts: list[Mount]) -> str:
    def part(mount: Mount) -> str:
        if mount.sub_path is None:
            return " (a folder that the pod's spec does not reveal)"
        return f" (only {mount.sub_path})" if mount.sub_path else ""

    return "\n".join(
        f"  {m.source}{part(m)} at {m.path} in container {m.container}" for m in mounts
    )
