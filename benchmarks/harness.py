"""Times contenders in turn, each in a process of its own so that memory and allocator settings are its own."""

import multiprocessing
import platform
import re
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import torch

Step = Callable[[], object]
Contender = Callable[[], Step]  # sets up, and gives the work to time

_SETTLE_SECONDS = 0.2


@dataclass
class Timing:
    seconds: list[float]  # one for each round
    peak_bytes: int

    def __str__(self) -> str:
        return f"{1000 * statistics.median(self.seconds):8.1f} ms  {self.peak_bytes / 2**20:6.0f} MiB"

    def over(self, other: "Timing", unit: str = "×") -> str:
        """The median and the range, over the rounds, of this time divided by the other."""
        scale = 100 if unit == "%" else 1
        ratios = [scale * a / b for a, b in zip(self.seconds, other.seconds, strict=True)]
        return f"{statistics.median(ratios):.2f}{unit} ({min(ratios):.2f}–{max(ratios):.2f})"


def _proc(file: str, key: str) -> str:
    line = re.search(rf"{key}\s*:\s*(.*)", Path("/proc", file).read_text())
    return line[1] if line else ""


def hardware(device: str) -> str:
    cpu = f"{_proc('cpuinfo', 'model name') or platform.machine()}, {torch.get_num_threads()} threads"
    return f"{torch.cuda.get_device_name()} with {cpu}" if device == "cuda" else cpu


def _serve(contender: Contender, device: str, repeats: int, pipe: Connection) -> None:
    def timed(count: int) -> float:
        started = time.perf_counter()
        for _ in range(count):
            step()
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - started) / count

    step = contender()
    Path("/proc/self/clear_refs").write_text("5")  # restart the peak, so that setting up does not count
    pipe.send(timed(repeats))  # to warm up
    while pipe.recv():
        pipe.send(timed(repeats))
    pipe.send(
        torch.cuda.max_memory_allocated() if device == "cuda" else 1024 * int(_proc("self/status", "VmHWM").split()[0])
    )


def race(contenders: Mapping[str, Contender], device: str, rounds: int, repeats: int = 1) -> dict[str, Timing]:
    """Each round times every contender once, so that a slow spell of the machine falls on all of them."""
    context, pipes = multiprocessing.get_context("spawn"), {}
    for name, contender in contenders.items():
        pipes[name], theirs = context.Pipe()
        context.Process(target=_serve, args=(contender, device, repeats, theirs), daemon=True).start()
        theirs.close()
        if device == "cpu":  # or they would all need their memory and cores at once
            pipes[name].poll(None)
    for pipe in pipes.values():
        pipe.recv()
    seconds: dict[str, list[float]] = {name: [] for name in pipes}
    for _ in range(rounds):
        for name, pipe in pipes.items():
            time.sleep(_SETTLE_SECONDS)  # thread pools spin for a moment after their work
            pipe.send(True)
            seconds[name].append(pipe.recv())
    for pipe in pipes.values():
        pipe.send(False)
    return {name: Timing(seconds[name], pipe.recv()) for name, pipe in pipes.items()}
