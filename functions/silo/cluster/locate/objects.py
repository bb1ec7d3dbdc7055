"""The fields of Kubernetes objects that say where data is."""

from typing import Any

from msgspec import Struct, field


class _Object(Struct, rename="camel"):
    """Fields default to empty, since the API server leaves empty ones out."""


class Metadata(_Object):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    deletion_timestamp: str | None = None


class Status(_Object):
    phase: str = ""


class ClaimSpec(_Object):
    volume_name: str = ""


class Claim(_Object):
    metadata: Metadata
    spec: ClaimSpec
    status: Status


class Csi(_Object):
    driver: str
    volume_handle: str = ""
    volume_attributes: dict[str, str] = {}


class Folder(_Object):
    path: str
    server: str | None = None


class Source(_Object):
    """What a persistent volume and a pod's own volume have in common."""

    nfs: Folder | None = None
    host_path: Folder | None = None
    csi: Csi | None = None


class Requirement(_Object):
    key: str
    operator: str
    values: list[str] = []


class Term(_Object):
    match_expressions: list[Requirement] = []
    match_fields: list[Requirement] = []


class NodeSelector(_Object):
    node_selector_terms: list[Term] = []


class NodeAffinity(_Object):
    required: NodeSelector = field(default_factory=NodeSelector)


class VolumeSpec(Source):
    local: Folder | None = None
    volume_mode: str = "Filesystem"
    claim_ref: Metadata | None = None
    node_affinity: NodeAffinity = field(default_factory=NodeAffinity)


class Volume(_Object):
    spec: VolumeSpec


class ClaimSource(_Object):
    claim_name: str


class PodVolume(Source):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: dict[str, Any] | None = None


class VolumeMount(_Object):
    name: str
    mount_path: str
    sub_path: str = ""
    sub_path_expr: str = ""
    read_only: bool = False


class FieldRef(_Object):
    field_path: str = ""


class ValueFrom(_Object):
    field_ref: FieldRef = field(default_factory=FieldRef)


class Variable(_Object):
    name: str
    value: str = ""
    value_from: ValueFrom | None = None


class Container(_Object):
    name: str
    env: list[Variable] = []
    volume_mounts: list[VolumeMount] = []


class PodSpec(_Object):
    containers: list[Container]
    volumes: list[PodVolume] = []
    node_name: str = ""


class Pod(_Object):
    metadata: Metadata
    spec: PodSpec
    status: Status


class PodList(_Object):
    items: list[Pod]
    metadata: dict[str, Any]
