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

    def first(*names: str, default: object) -> str:
        return next((env[name] for name in names if env.get(name)), str(default))

    def number(*names: str, default: int) -> int:
        text = first(*names, default=default)
        if not re.fullmatch("[0-9]{1,9}", text):
            raise Invalid(f"{names[0]} must be a whole number, not {text!r}.")
        return int(text)

    job = number("SLURM_JOB_ID", default=0)
    count = number(
        "NNODES", "SLURM_STEP_NUM_NODES", "SLURM_NNODES", "SLURM_JOB_NUM_NODES", default=1
    )
    rank = number("NODE_RANK", "SLURM_NODEID", default=0)
    if rank >= count:
        raise Invalid(f"NODE_RANK is {rank}, so NNODES must be more than that, not {count}.")
    hosts = first(
        "SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NODELIST", default="127.0.0.1"
    )
    step = first("SLURM_STEP_ID", default="batch")
    # Jobs that share a node need ports of their own, below the ephemeral range.
    port = 20000 + (job * 16 + (int(step) if step.isdecimal() else 0)) % 10000 if job else 29500
    variables = {
        "NNODES": str(count),
        "NODE_RANK": str(rank),
        "N_PROC": first("N_PROC", "SLURM_GPUS_ON_NODE", default=_gpus(env) or 1),
        "MASTER_ADDR": first("MASTER_ADDR", default=_first_host(hosts)),
        "MASTER_PORT": first("MASTER_PORT", default=port),
    }
    run = env.get("SILO_RUN_ID") or (f"slurm-{job}-{step}" if job else _new_id(count))
    if not _RUN_ID.fullmatch(run):
        raise Invalid(f"{run!r} cannot be a run's id. Set SILO_RUN_ID to letters, digits and . _ -")
    requeued, is_named = job and number("SLURM_RESTART_COUNT", default=0), env.get("SILO_RUN_ID")
    return Node(run, rank, count, variables, bool(is_named), f"slurm-{job}-" if requeued else None)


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
