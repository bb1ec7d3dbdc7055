"""Which run this node belongs to, and how its nodes find each other."""

import glob
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass

from silo.model.errors import Invalid

_RUN_ID = re.compile(r"\w[\w.-]{0,99}", re.ASCII)


@dataclass(frozen=True)
class Node:
    run: str
    rank: int
    count: int
    variables: dict[str, str]
    is_named: bool
    """Whether the user chose the run's id."""
    requeued_job: str | None
    """If Slurm has started this job before: how the ids of its runs begin."""


def this_node(env: Mapping[str, str] = os.environ) -> Node:
    """A variable that is set already is left as it is."""
    count = _number(
        env, "NNODES", "SLURM_STEP_NUM_NODES", "SLURM_NNODES", "SLURM_JOB_NUM_NODES", default=1
    )
    rank = _number(env, "NODE_RANK", "SLURM_NODEID")
    if rank >= count:
        raise Invalid(f"NODE_RANK is {rank}, so NNODES must be more than that, not {count}.")
    job, step = _number(env, "SLURM_JOB_ID"), env.get("SLURM_STEP_ID") or "batch"
    named = env.get("SILO_RUN_ID")
    run = named or (f"slurm-{job}-{step}" if job else _new_id(count))
    if not _RUN_ID.fullmatch(run):
        raise Invalid(f"{run!r} cannot be a run's id. Set SILO_RUN_ID to letters, digits and . _ -")
    hosts = _first(env, "SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NODELIST")
    variables = {
        "NNODES": str(count),
        "NODE_RANK": str(rank),
        "N_PROC": _first(env, "N_PROC", "SLURM_GPUS_ON_NODE") or str(_gpus(env) or 1),
        "MASTER_ADDR": env.get("MASTER_ADDR") or _first_host(hosts or "127.0.0.1"),
        "MASTER_PORT": env.get("MASTER_PORT") or str(_port(job, step) if job else 29500),
    }
    is_requeued = job and _number(env, "SLURM_RESTART_COUNT")
    return Node(run, rank, count, variables, bool(named), f"slurm-{job}-" if is_requeued else None)


def _first(env: Mapping[str, str], *names: str) -> str | None:
    return next((env[name] for name in names if env.get(name)), None)


def _number(env: Mapping[str, str], *names: str, default: int = 0) -> int:
    if not (name := next(filter(env.get, names), None)):
        return default
    if not re.fullmatch("[0-9]{1,9}", env[name]):
        raise Invalid(f"{name} must be a whole number, not {env[name]!r}.")
    return int(env[name])


def _port(job: int, step: str) -> int:
    """Jobs that share a node need ports of their own, below the ephemeral range."""
    return 20000 + (job * 16 + (int(step) if step.isdecimal() else 0)) % 10000


def _new_id(nodes: int) -> str:
    if nodes > 1:
        raise Invalid(f"NNODES is {nodes}. Set SILO_RUN_ID to the same new name on every node.")
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"


def _first_host(hosts: str) -> str:
    """Of a Slurm host list, such as rack[1-2]-gpu[07,09-12],login."""
    return re.sub(r"\[([^],-]+)[^]]*]", r"\1", hosts).partition(",")[0]


def _gpus(env: Mapping[str, str]) -> int:
    if (visible := env.get("CUDA_VISIBLE_DEVICES")) is not None:
        return len([device for device in visible.split(",") if device.strip()])
    return len(glob.glob("/dev/nvidia[0-9]*"))
