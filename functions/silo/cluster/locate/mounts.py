"""Which part of which volume each container of a pod sees, and where."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from silo.cluster.locate.models import ibm_names
from silo.cluster.locate.objects import Container, Pod, PodVolume


@dataclass(frozen=True)
class Mount:
    container: str
    name: str
    """The pod's own name for the volume."""
    claim: str | None
    path: str
    sub_path: str | None
    """Empty for the whole volume; None where it depends on a value outside the pod's spec."""
    read_only: bool

    @property
    def source(self) -> str:
        return self.claim or self.name

    def is_of(self, folder: str) -> bool:
        """Whether this mounts that very folder. IBM's folders are known by name, anywhere."""
        names = {posixpath.basename(self.path), posixpath.basename(self.sub_path or "")}
        return self.path_to(folder) == self.path or not names.isdisjoint(ibm_names(folder))

    def path_to(self, folder: str) -> str | None:
        """Where a folder of the volume appears, if it is inside the part that is mounted."""
        if self.sub_path is None or not PurePosixPath(folder).is_relative_to(self.sub_path):
            return None
        return str(self.path / PurePosixPath(folder).relative_to(self.sub_path))


def storage_mounts(pod: Pod) -> list[Mount]:
    """Leaves out secrets, scratch space and the like. The container that `exec` enters is first."""
    claims = {volume.name: _claim(pod, volume) for volume in pod.spec.volumes}
    inline = {v.name for v in pod.spec.volumes if v.nfs or v.host_path or v.csi}
    usual = pod.metadata.annotations.get("kubectl.kubernetes.io/default-container")
    return [
        Mount(
            container=container.name,
            name=mount.name,
            claim=claims[mount.name],
            path=posixpath.normpath(posixpath.join("/", mount.mount_path)),
            sub_path=_tidy(mount.sub_path or _expand(mount.sub_path_expr, _env(pod, container))),
            read_only=mount.read_only,
        )
        for container in sorted(pod.spec.containers, key=lambda each: each.name != usual)
        for mount in container.volume_mounts
        if claims[mount.name] or mount.name in inline
    ]


def is_covered(pod: Pod, mount: Mount, path: str) -> bool:
    """Whether a deeper mount hides what `mount` has at `path`."""
    container = next(each for each in pod.spec.containers if each.name == mount.container)
    others = (PurePosixPath("/", other.mount_path) for other in container.volume_mounts)
    return any(
        PurePosixPath(path).is_relative_to(other) and PurePosixPath(mount.path) in other.parents
        for other in others
    )


def _claim(pod: Pod, volume: PodVolume) -> str | None:
    if volume.persistent_volume_claim:
        return volume.persistent_volume_claim.claim_name
    return f"{pod.metadata.name}-{volume.name}" if volume.ephemeral else None


def _env(pod: Pod, container: Container) -> dict[str, str | None]:
    about = pod.metadata
    fields = {
        "metadata.name": about.name,
        "metadata.namespace": about.namespace,
        "metadata.uid": about.uid,
        "spec.nodeName": pod.spec.node_name,
        **{f"metadata.labels['{key}']": value for key, value in about.labels.items()},
        **{f"metadata.annotations['{key}']": value for key, value in about.annotations.items()},
    }
    env: dict[str, str | None] = {}
    for variable in container.env:
        source = variable.value_from
        env[variable.name] = (
            fields.get(source.field_ref.field_path) if source else _expand(variable.value, env)
        )
    return env


def _expand(text: str, env: dict[str, str | None]) -> str | None:
    """Fills in $(NAME) as the kubelet does, where $$ is one dollar sign."""
    reference = re.compile(r"\$\$|\$\(([^)]*)\)")
    if any(name and env.get(name) is None for name in reference.findall(text)):
        return None
    return reference.sub(lambda found: env[found[1]] or "" if found[1] else "$", text)


def _tidy(sub_path: str | None) -> str | None:
    return sub_path and "/".join(PurePosixPath(sub_path).parts)
