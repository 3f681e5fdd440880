"""The training step and loop."""

import math
import time
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import torch
from detectron2.engine import TrainerBase
from detectron2.utils import comm
from detectron2.utils.events import EventStorage
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ..config import Experiment
from ..data.catalog import Record
from ..errors import CrowdpedError
from ..runtime.tuning import autocast, compute_dtype, tune_for_training


class Learner(TrainerBase):
    """Takes Detectron2's hooks. Mixed precision and several ranks work on a CPU as on a GPU.

    The learning rate and the random numbers are functions of the step, so a resumed run
    continues as if it had never stopped.
    """

    def __init__(self, experiment: Experiment, model: nn.Module, device: torch.device) -> None:
        super().__init__()
        self.settings = experiment.settings
        self.max_iter = self.settings.max_iter
        self.device, self.dtype = device, compute_dtype(device, self.settings.amp)
        self.model = tune_for_training(model, device).train()
        self.averaged = deepcopy(self.model).requires_grad_(False) if self.settings.ema_decay else None
        self.optimizer = experiment.build_optimizer(self.model)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self.stop_requested = False  # set by a signal, on any rank
        self.stopping = False  # agreed by all ranks, for this step
        self._base_lrs = [group["lr"] for group in self.optimizer.param_groups]
        self._lr_multiplier = experiment.build_lr_multiplier()
        self._parameters = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        self._parallel = self.model
        if comm.get_world_size() > 1:
            self._parallel = DistributedDataParallel(self.model, broadcast_buffers=False, gradient_as_bucket_view=True)

    @property
    def result(self) -> nn.Module:
        """The model that is scored and handed to users."""
        return self.averaged or self.model

    def state_dict(self) -> dict[str, Any]:
        state = {
            "model": self.result.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
            "seed": self.settings.seed,
            "batch_size": self.settings.batch_size,
        }
        return state | ({"unaveraged_model": self.model.state_dict()} if self.averaged else {})

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """The model given to the constructor must already have the weights of ``state_dict["model"]``."""
        self.model.load_state_dict(state_dict.get("unaveraged_model", state_dict["model"]))
        self.optimizer.load_state_dict(state_dict["optimizer"])
        if state_dict["scaler"]:
            self.scaler.load_state_dict(state_dict["scaler"])
        self.start_iter = state_dict["iteration"] + 1

    def fit(self, batches: Iterator[list[Record]]) -> None:
        """Train from ``start_iter`` until the end, or until ``stop_requested``."""
        self._batches = batches
        self.iter = self.start_iter
        with EventStorage(self.start_iter) as self.storage:
            self.before_train()
            for self.iter in range(self.start_iter, self.max_iter):  # noqa: B020
                self.before_step()
                self.run_step()
                self.after_step()
                if self.stopping:
                    break
            self.after_train()

    def run_step(self) -> None:
        started = time.perf_counter()
        batch = next(self._batches)
        self.storage.put_scalar("data_time", time.perf_counter() - started)
        torch.manual_seed(hash((self.settings.seed, self.iter, comm.get_rank())) % 2**32)
        try:
            self._log(self.learn(batch))
        except FloatingPointError as error:
            raise CrowdpedError(
                f"Training diverged at step {self.iter}: {error}. "
                f"The images were: {', '.join(sample['file_name'] for sample in batch)}. "
                "The saved checkpoints are untouched. Try a lower learning rate, or clip the gradient's norm."
            ) from None

    def learn(self, batch: list[Record]) -> dict[str, float]:
        """One update. Gives this rank's losses."""
        multiplier = self._lr_multiplier(self.iter / self.max_iter)
        for group, lr in zip(self.optimizer.param_groups, self._base_lrs, strict=True):
            group["lr"] = lr * multiplier
        self.optimizer.zero_grad()
        with autocast(self.device, self.dtype):
            losses: dict[str, Tensor] = self._parallel(batch)
        terms = torch.stack(list(losses.values()))
        values = dict(zip(losses, terms.tolist(), strict=True))
        # Before backward, which would hand the fault to every other rank.
        if wrong := [f"{name} is {value}" for name, value in values.items() if not math.isfinite(value)]:
            raise FloatingPointError(", ".join(wrong))

        self.scaler.scale(terms.sum()).backward()
        self.scaler.unscale_(self.optimizer)
        norm = nn.utils.get_total_norm([each.grad for each in self._parameters if each.grad is not None], foreach=True)
        if not self.scaler.is_enabled() and not norm.isfinite():  # in fp16 the scaler skips such a step
            raise FloatingPointError(f"the gradient's norm is {norm.item()}")
        if self.settings.max_grad_norm:
            nn.utils.clip_grads_with_norm_(self._parameters, self.settings.max_grad_norm, norm, foreach=True)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        if self.averaged is not None:
            self._update_average(self.averaged)
        return values

    @torch.no_grad()
    def _update_average(self, averaged: nn.Module) -> None:
        decay = min(self.settings.ema_decay, (1 + self.iter) / (10 + self.iter))  # forget the random start quickly
        torch._foreach_lerp_(list(averaged.parameters()), list(self.model.parameters()), 1 - decay)
        for mine, theirs in zip(averaged.modules(), self.model.modules(), strict=True):
            if isinstance(mine, nn.modules.batchnorm._BatchNorm):
                torch._foreach_copy_(list(mine.buffers()), list(theirs.buffers()))

    def _log(self, losses: dict[str, float]) -> None:
        """Average the losses over the ranks and, in the same exchange, agree on whether to stop."""
        values = [*losses.values(), float(self.stop_requested)]
        if comm.get_world_size() > 1:
            shared = torch.tensor(values, device=self.device) / comm.get_world_size()
            torch.distributed.all_reduce(shared)
            values = shared.tolist()
        self.stopping = values.pop() > 0
        self.storage.put_scalars(total_loss=sum(values), **dict(zip(losses, values, strict=True)))
        self.storage.put_scalar("lr", max(group["lr"] for group in self.optimizer.param_groups), smoothing_hint=False)
