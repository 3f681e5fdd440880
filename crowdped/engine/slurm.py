"""The tasks that ``srun`` starts, as the ranks of one job."""

import os
import re


def tasks() -> int:
    """Only ``srun`` sets this. A batch script has ``SLURM_NTASKS`` too, but runs as one process."""
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))


def first_host(nodes: str) -> str:
    """Of a list such as ``gpu[03-05,9],login``."""
    first = re.split(r",(?![^\[]*\])", nodes)[0]
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", first)


def meeting_url() -> str:
    """At the first task's node, on a port that other jobs and steps there are unlikely to have."""
    host = os.environ.get("MASTER_ADDR") or first_host(os.environ["SLURM_STEP_NODELIST"])
    port = 10_000 + (int(os.environ["SLURM_JOB_ID"]) * 64 + int(os.environ.get("SLURM_STEP_ID", 0))) % 20_011
    return f"tcp://{host}:{os.environ.get('MASTER_PORT', port)}"
