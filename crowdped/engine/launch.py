"""Start the ranks of a job: on GPUs over NCCL, on CPUs over gloo, or under ``torchrun`` or ``srun``."""

import os
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from multiprocessing import parent_process
from multiprocessing.queues import SimpleQueue

import torch
import torch.multiprocessing as mp
from torch import distributed

from ..errors import CrowdpedError
from . import slurm

# The other ranks wait while the first scores or saves, which can take longer than NCCL's own 10 minutes.
TIME_OUT = timedelta(hours=2)

Job = Callable[[], int]  # gives the exit status


@dataclass
class Cluster:
    ranks_per_machine: int = 1
    machines: int = 1
    machine_rank: int = 0
    url: str = "auto"
    cuda: bool = False


def launch(job: Job, cluster: Cluster) -> int:
    """Run ``job`` on every rank of this machine. If one rank fails, the others end and its error is raised."""
    if "LOCAL_RANK" in os.environ and "WORLD_SIZE" in os.environ:
        rank, world_size, local_rank = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
        return _join_and_run(job, "env://", rank, world_size, local_rank, cluster.cuda)
    if slurm.tasks() > 1 and cluster.machines == 1:
        url, task = slurm.meeting_url() if cluster.url == "auto" else cluster.url, int(os.environ["SLURM_PROCID"])
        if cluster.ranks_per_machine == 1:
            return _join_and_run(job, url, task, slurm.tasks(), int(os.environ["SLURM_LOCALID"]), cluster.cuda)
        if slurm.tasks() > int(os.environ["SLURM_STEP_NUM_NODES"]):
            raise CrowdpedError(
                "srun has started several tasks on a machine, each of which is a rank. Drop --num-gpus."
            )
        cluster = replace(cluster, machines=slurm.tasks(), machine_rank=task, url=url)
    if cluster.ranks_per_machine * cluster.machines <= 1:
        return job()
    if cluster.cuda and cluster.ranks_per_machine > torch.cuda.device_count():
        raise CrowdpedError(
            f"--num-gpus is {cluster.ranks_per_machine}, but this machine has {torch.cuda.device_count()}."
        )
    if cluster.url == "auto" and cluster.machines > 1:
        raise CrowdpedError("Several machines need --dist-url tcp://<address of machine 0>:<port>.")
    with tempfile.TemporaryDirectory() as meeting_place:
        url = f"file://{meeting_place}/store" if cluster.url == "auto" else cluster.url
        return _spawn(job, cluster, url)


def _spawn(job: Job, cluster: Cluster, url: str) -> int:
    outcomes = mp.get_context("spawn").SimpleQueue()
    ranks = mp.spawn(_rank_main, (job, cluster, url, outcomes), cluster.ranks_per_machine, join=False)

    def pass_on(number: int, _: object) -> None:
        for pid in ranks.pids():
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    previous = signal.signal(signal.SIGTERM, pass_on)
    try:
        while not ranks.join():
            pass
    except (mp.ProcessExitedException, mp.ProcessRaisedException) as error:
        while not outcomes.empty():  # the first to fail has the cause; the others only lost their peer
            if isinstance(outcome := outcomes.get(), str):
                raise CrowdpedError(outcome) from None
        raise CrowdpedError(f"A rank failed: {error}") from None
    finally:
        signal.signal(signal.SIGTERM, previous)
    return int(outcomes.get())


def _rank_main(local_rank: int, job: Job, cluster: Cluster, url: str, outcomes: "SimpleQueue[int | str]") -> None:
    threading.Thread(target=_end_with_launcher, daemon=True).start()
    # Spawned processes would spawn their data workers too, and each would import torch anew.
    mp.set_start_method(mp.get_all_start_methods()[0], force=True)
    torch.set_num_threads(max(1, torch.get_num_threads() // cluster.ranks_per_machine))
    rank, world_size = (
        cluster.machine_rank * cluster.ranks_per_machine + local_rank,
        cluster.machines * cluster.ranks_per_machine,
    )
    try:
        outcomes.put(_join_and_run(job, url, rank, world_size, local_rank, cluster.cuda))
    except CrowdpedError as error:
        outcomes.put(str(error)[:4000])  # all ranks' messages must fit the pipe
        sys.exit(1)


def _end_with_launcher() -> None:
    """torch sends a SIGINT then, but a shell script has its background jobs ignore that."""
    parent_process().join()  # type: ignore[union-attr]
    os.kill(os.getpid(), signal.SIGKILL)


def _join_and_run(job: Job, url: str, rank: int, world_size: int, local_rank: int, cuda: bool) -> int:
    warnings.filterwarnings("ignore", message="TypedStorage is deprecated")  # from Detectron2 0.6's all_gather
    if cuda:
        if (gpus := torch.cuda.device_count()) > 1 and local_rank >= gpus:
            raise CrowdpedError(f"This machine has more ranks than its {gpus} GPUs.")
        torch.cuda.set_device(local_rank if gpus > 1 else 0)  # a scheduler may show each rank only its own
    distributed.init_process_group("nccl" if cuda else "gloo", url, rank=rank, world_size=world_size, timeout=TIME_OUT)
    status = job()
    distributed.destroy_process_group()
    return status
