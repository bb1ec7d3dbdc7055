"""Reads claims, volumes and pods as the user whom the kubeconfig names."""

import re
from collections.abc import Iterator
from typing import TypeVar

import msgspec
from urllib3.exceptions import HTTPError, SSLError

from silo.cluster.locate.kubeconfig import SIGN_IN, client_for
from silo.cluster.locate.objects import Claim, Pod, PodList, Volume
from silo.model.errors import Forbidden, Invalid, NotFound, Unauthorized, Unavailable, error_for

T = TypeVar("T")
_TIMEOUT_SECONDS = 10
_PODS_PER_PAGE = 500


class Kubernetes:
    """The official client supplies credentials, TLS and proxies.

    Its generated CoreV1Api is left out: importing it takes longer than all the rest of a command.
    """

    def __init__(self, context: str | None = None, namespace: str | None = None) -> None:
        self._client, usual_namespace = client_for(context)
        self._server = self._client.configuration.host
        self.namespace = _name(namespace or usual_namespace, "namespace")

    def claim(self, name: str) -> Claim:
        try:
            return self._get_namespaced(Claim, "persistentvolumeclaims", _name(name, "claim"))
        except NotFound:
            raise NotFound(
                f"There is no claim {name!r} in namespace {self.namespace!r}. "
                "Check the name with `kubectl get pvc`, or choose another --namespace."
            ) from None

    def volume(self, name: str) -> Volume:
        try:
            return self._get(Volume, f"persistentvolumes/{name}")
        except Forbidden:
            raise Forbidden(
                f"You lack permission to read the volume {name!r}, which names the server and "
                "path. Volumes belong to no namespace: ask an administrator for a ClusterRole "
                "that allows `get` on persistentvolumes."
            ) from None
        except NotFound:
            raise NotFound(
                f"The claim names the volume {name!r}, which does not exist. "
                "Ask an administrator whether it was deleted."
            ) from None

    def pods(self) -> Iterator[Pod]:
        query = {"limit": str(_PODS_PER_PAGE)}
        while True:
            page = self._get_namespaced(PodList, "pods", query=query)
            yield from page.items
            if not page.metadata.get("continue"):
                return
            query["continue"] = page.metadata["continue"]

    def _get_namespaced(
        self, kind: type[T], resource: str, name: str = "", query: dict[str, str] | None = None
    ) -> T:
        path = f"namespaces/{self.namespace}/{resource}/{name}".rstrip("/")
        try:
            return self._get(kind, path, query)
        except Forbidden:
            raise Forbidden(
                f"You lack permission to {'get' if name else 'list'} {resource} in namespace "
                f"{self.namespace!r}. Choose another --namespace, or ask an administrator for a "
                "Role that allows it."
            ) from None

    def _get(self, kind: type[T], path: str, query: dict[str, str] | None = None) -> T:
        credentials = self._client.configuration.auth_settings().values()
        try:
            response = self._client.rest_client.pool_manager.request(
                "GET",
                f"{self._server}/api/v1/{path}",
                fields=query,
                headers={header["key"]: header["value"] for header in credentials},
                timeout=_TIMEOUT_SECONDS,
                retries=False,
            )
        except SSLError as error:
            raise Unavailable(
                f"No secure connection to the Kubernetes server {self._server}: {error}. "
                "Check the certificates in your kubeconfig."
            ) from error
        except HTTPError as error:
            raise Unavailable(
                f"Cannot reach the Kubernetes server {self._server}: {error.__cause__ or error}. "
                "Check your network or VPN, or choose another --context."
            ) from error
        # A login plugin that fails leaves the client to go on without credentials.
        anonymous = response.status == Forbidden.status and b"system:anonymous" in response.data
        if anonymous or response.status == Unauthorized.status:
            raise Unauthorized(
                f"{self._server} refused your credentials: they are missing or expired. {SIGN_IN}"
            )
        if response.status != 200:
            raise error_for(response.status)(
                f"{self._server} answered {response.status} {response.reason}. "
                "Check that `kubectl get pods` works, and try again."
            )
        try:
            return msgspec.json.decode(response.data, type=kind)
        except msgspec.DecodeError as error:
            raise Invalid(
                f"{self._server} did not answer as a Kubernetes API server does ({error}). "
                "Check the server's address in your kubeconfig."
            ) from error


def _name(name: str, noun: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,252}", name):
        raise Invalid(
            f"{name!r} cannot name a {noun}: Kubernetes allows up to 253 lower-case letters, "
            "digits, '-' and '.'. Check the spelling."
        )
    return name
