"""What each kind of volume reveals about where its files are."""

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from silo.cluster.locate.objects import Csi, Source, VolumeSpec


@dataclass(frozen=True)
class Storage:
    """None stands for what the volume does not reveal; `note` says why."""

    kind: str | None = None
    server: str | None = None
    path: str | None = None
    note: str | None = None
    details: dict[str, str] = field(default_factory=dict)

    def under(self, folder: str) -> str | None:
        return _join(self.path, folder) if self.path else None


def of_volume(spec: VolumeSpec, names: Mapping[str, str]) -> Storage:
    """`names` holds the values of placeholders such as ${pvc.metadata.name}."""
    nodes = ", ".join(
        value
        for term in spec.node_affinity.required.node_selector_terms
        for rule in (*term.match_expressions, *term.match_fields)
        if rule.operator == "In" and rule.key in ("kubernetes.io/hostname", "metadata.name")
        for value in rule.values
    )
    found = (
        _on_node("local", spec.local.path, nodes) if spec.local else of_source(spec, nodes, names)
    )
    if spec.volume_mode == "Block":
        device = {"device": found.path} if found.path else {}
        note = "The volume is a raw block device, which has no folders."
        return replace(found, path=None, note=note, details=found.details | device)
    return found


def of_source(source: Source, node: str, names: Mapping[str, str]) -> Storage:
    if source.nfs:
        return Storage("nfs", source.nfs.server, _join(source.nfs.path))
    if source.host_path:
        return _on_node("hostPath", source.host_path.path, node)
    if source.csi:
        return _of_csi(source.csi, names)
    return Storage(
        note="The volume is not NFS, CSI, hostPath or local, so Silo cannot tell its server or "
        "path. `kubectl describe pv` shows its source."
    )


def _on_node(kind: str, path: str, node: str) -> Storage:
    if node:
        note = f"There is no server: the path is on the node {node} only."
        return Storage(kind, None, _join(path), note, {"node": node})
    note = "There is no server: the path is on a pod's own node, and the volume names no node."
    return Storage(kind, None, _join(path), note)


def _of_csi(csi: Csi, names: Mapping[str, str]) -> Storage:
    attributes = {key.lower(): value for key, value in csi.volume_attributes.items()}
    for placeholder, name in names.items():
        # The names recorded at provisioning win: a kept volume may be bound to a new claim.
        recorded = "csi.storage.k8s.io/" + placeholder.replace(".metadata.", "/")
        value = attributes.get(recorded, name)
        attributes = {k: v.replace(f"${{{placeholder}}}", value) for k, v in attributes.items()}
    known = {"driver": csi.driver, "handle": csi.volume_handle}
    try:
        found = _DRIVERS[csi.driver](csi.volume_handle, attributes)
    except (KeyError, ValueError):
        note = (
            f"Silo cannot tell a server or path from this volume of the driver {csi.driver}. "
            "Look up its handle and attributes in the storage system."
        )
        return Storage("csi", note=note, details=known | csi.volume_attributes)
    return replace(found, details=known | found.details)


def _nfs(handle: str, attributes: Mapping[str, str]) -> Storage:
    path = _join(attributes["share"], attributes.get("subdir", ""))
    return Storage("nfs", attributes["server"], path)


def _openzfs(handle: str, attributes: Mapping[str, str]) -> Storage:
    return Storage("nfs", attributes["dnsname"], _join(attributes.get("volumepath") or "fsx"))


def _efs(handle: str, attributes: Mapping[str, str]) -> Storage:
    """The handle is [efs:|s3files:]FILE_SYSTEM[:PATH[:ACCESS_POINT]]."""
    fields = handle.split(":")
    kind = fields.pop(0) if fields[0] in ("efs", "s3files") else "efs"
    file_system, path, access_point = fields + [""] * (3 - len(fields))
    path = _join(path or attributes.get("path", ""))
    if not access_point:
        return Storage(kind, file_system, path)
    note = f"The volume does not reveal the root folder of its access point {access_point}."
    if kind == "efs":
        note += f" Run: aws efs describe-access-points --access-point-id {access_point}"
    details = {"access_point": access_point, "path_in_access_point": path}
    return Storage(kind, file_system, None, note, details)


def _gpfs(handle: str, attributes: Mapping[str, str]) -> Storage:
    """The handle is CLASS;TYPE;CLUSTER;FILE_SYSTEM;GROUP;FILESET;PATH, or ends in ;path=LINK."""
    older, _, path = handle.partition(";path=")
    if path:
        cluster, file_system, *_ = older.split(";")
    else:
        _, _, cluster, file_system, _, _, path = handle.split(";", 6)
    if not path.startswith("/"):
        raise ValueError(handle)
    note = "GPFS has no single server: the path is on nodes that mount the file system."
    details = {"cluster": cluster, "file_system": file_system}
    return Storage("gpfs", None, _join(path), note, details)


def _fsx_lustre(handle: str, attributes: Mapping[str, str]) -> Storage:
    return _lustre(attributes["dnsname"], attributes.get("mountname") or "fsx")


def _azure_lustre(handle: str, attributes: Mapping[str, str]) -> Storage:
    folder = attributes.get("sub-dir", "")
    return _lustre(attributes["mgs-ip-address"], attributes["fs-name"], folder)


def _google_lustre(handle: str, attributes: Mapping[str, str]) -> Storage:
    return _lustre(attributes["ip"], attributes["filesystem"])


def _lustre_by_handle(handle: str, attributes: Mapping[str, str]) -> Storage:
    """The handle is what `mount -t lustre` takes."""
    server, path = handle.split(":/", 1)
    return Storage("lustre", server, _join(path), details={"mount_source": handle})


def _lustre(server: str, *folders: str) -> Storage:
    path = _join(*folders)
    return Storage("lustre", server, path, details={"mount_source": f"{server}@tcp:{path}"})


def _join(*parts: str) -> str:
    return posixpath.normpath("/" + "/".join(parts).lstrip("/"))


# A reader raises KeyError or ValueError when the volume lacks what its driver usually records.
_DRIVERS: dict[str, Callable[[str, Mapping[str, str]], Storage]] = {
    "nfs.csi.k8s.io": _nfs,
    "fsx.openzfs.csi.aws.com": _openzfs,
    "efs.csi.aws.com": _efs,
    "spectrumscale.csi.ibm.com": _gpfs,
    "fsx.csi.aws.com": _fsx_lustre,
    "azurelustre.csi.azure.com": _azure_lustre,
    "lustre.csi.storage.gke.io": _google_lustre,
    "lustre-csi.hpe.com": _lustre_by_handle,
    "lustre.csi.oraclecloud.com": _lustre_by_handle,
}
