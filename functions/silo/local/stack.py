"""Local mode: the service, an operator, and a cluster `local` with its agent."""

import fcntl
import json
import os
import shlex
import shutil
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from silo.client import Silo
from silo.cluster.cache.agent import run_agent
from silo.cluster.cache.keeper import Keeper
from silo.cluster.cache.root import Root
from silo.local.deploy import deploy
from silo.local.outside import OutsideStore
from silo.local.process import aws_session, emulator
from silo.model.errors import Conflict, SiloError, Unauthorized
from silo.store.disk import write_atomically

OPERATOR = {"email": "operator@localhost", "org": "default"}
CLUSTER = "local"


class _Saved(msgspec.Struct):
    format: int = 1
    port: int = 0
    token: str = ""
    cluster_token: str = ""
    store: str | None = None
    """The outside silo, if there is one."""


@dataclass(frozen=True)
class LocalStack:
    silo: Silo
    root: Root
    env: dict[str, str]
    process: subprocess.Popen[str]


@contextmanager
def local_stack(
    folder: Path, port: int | None = None, store: OutsideStore | None = None
) -> Iterator[LocalStack]:
    """Without `port`, the last one is kept."""
    folder = folder.expanduser().absolute()
    settings = {"SILO_STORE": store.setting} if store else {}
    with ExitStack() as running:
        saved = running.enter_context(_opened(folder, store.bucket if store else None))
        listener = _listen(port, saved.port)
        saved.port = listener.getsockname()[1]
        url = f"http://127.0.0.1:{saved.port}"
        process = running.enter_context(emulator(folder, listener, settings))
        outputs = deploy(aws_session(), url)
        print(outputs["ApiId"], file=process.stdin)
        if saved.token:  # Queues are not saved, so unfinished work must be sent again.
            _invoke(folder, url, outputs["SweepFunction"], {"everything": True})
        if not _works(url, saved.token):
            saved.token = _invoke(folder, url, outputs["BootstrapFunction"], OPERATOR)["token"]
        silo, root = Silo(url, saved.token, OPERATOR["org"]), Root(folder / "root")
        saved.cluster_token = _cluster_token(silo, root, saved.cluster_token)
        write_atomically(folder / "local.json", msgspec.json.encode(saved), 0o600)
        running.enter_context(agent_thread(Keeper(root, url, saved.cluster_token)))
        env = {
            "SILO_URL": url,
            "SILO_TOKEN": saved.token,
            "SILO_ROOT": str(root.path),
            "SILO_CLUSTER_TOKEN": saved.cluster_token,
        }
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())
        write_atomically(folder / "env", exports.encode(), 0o600)
        yield LocalStack(silo, root, env, process)


@contextmanager
def agent_thread(keeper: Keeper) -> Iterator[None]:
    stop = threading.Event()

    def run() -> None:
        with suppress(Unauthorized):  # A user may rotate this cluster's token, to run their own.
            run_agent(keeper, stop)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(10)


@contextmanager
def _opened(folder: Path, store: str | None) -> Iterator[_Saved]:
    folder.mkdir(parents=True, exist_ok=True)
    taken = [name for name in ("env", "tmp") if os.path.lexists(folder / name)]
    if taken and not (folder / "lock").exists():
        raise Conflict(
            f"{folder} holds {taken[0]!r}, which would be replaced. Choose another --dir."
        )
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict(f"Silo is running in {folder} already. Stop it first.") from None
        (folder / "env").unlink(missing_ok=True)
        shutil.rmtree(folder / "tmp", ignore_errors=True)
        (folder / "state").mkdir(0o700, exist_ok=True)
        saved = _Saved(store=store)
        with suppress(FileNotFoundError):
            saved = msgspec.json.decode((folder / "local.json").read_bytes(), type=_Saved)
        if saved.store != store:
            place = f"the bucket {saved.store!r}" if saved.store else "no outside bucket"
            raise Conflict(f"{folder} was made with {place}. Start it so, or choose another --dir.")
        yield saved


def _listen(asked: int | None, last: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", asked or last), backlog=1024)
    except OSError as error:
        if asked or not last:
            raise Conflict(f"Cannot listen on port {asked}. Choose another --port.") from error
        return _listen(None, 0)


def _invoke(folder: Path, url: str, function: str, event: object) -> Any:
    functions = aws_session().client("lambda", endpoint_url=url)
    reply = functions.invoke(FunctionName=function, Payload=json.dumps(event))
    if "FunctionError" in reply:
        raise SiloError(f"The local service did not start. See {folder / 'service.log'}.")
    return json.load(reply["Payload"])


def _works(url: str, token: str) -> bool:
    with suppress(Unauthorized):
        return bool(token and Silo(url, token).tokens.identity())
    return False


def _cluster_token(silo: Silo, root: Root, last: str) -> str:
    with suppress(Unauthorized):
        if last and Keeper(root, silo.api.url, last).check_in():
            return last
    try:
        cluster = silo.clusters.register(CLUSTER)
    except Conflict:
        cluster = silo.clusters.rotate(CLUSTER)
    if (binding := root.binding()) and binding.cluster != cluster.id:
        (root.path / "cluster.json").unlink()  # The user removed the last cluster of that name.
    return cluster.token or ""
