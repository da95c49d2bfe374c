"""The processes that torchrun started. Without it there is one, and nothing is sent anywhere."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed, nn

from ugac_med.errors import UserError

# A rank may wait for hours while another registers or translates. torchrun notices a dead one.
PATIENCE = timedelta(days=7)
MEETING_VARIABLES = ("RANK", "MASTER_ADDR", "MASTER_PORT")
WAY_OUT = "Start several processes with torchrun, or unset WORLD_SIZE for one."

Item = TypeVar("Item")


@dataclass(frozen=True)
class Ranks:
    """Every rank must make the same calls, in the same order."""

    rank: int = 0
    count: int = 1

    @classmethod
    @contextmanager
    def join(cls) -> Iterator["Ranks"]:
        """Meet the other ranks. All but the first then log errors alone."""
        if _number("WORLD_SIZE", default=1) <= 1:
            yield cls()
            return
        with_gpus = torch.cuda.is_available() and distributed.is_nccl_available()
        backend = "cpu:gloo,cuda:nccl" if with_gpus else "gloo"
        ours = not distributed.is_initialized()  # a bundle's `initialize` may have done it
        if ours:
            _check_environment()
            distributed.init_process_group(backend, timeout=PATIENCE)
        try:
            if distributed.get_rank():
                logging.getLogger("ugac_med").setLevel(logging.ERROR)
            yield cls(distributed.get_rank(), distributed.get_world_size())
        finally:
            if ours:
                distributed.destroy_process_group()

    @property
    def first(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.count]

    def gather(self, value: Item) -> list[Item]:
        """Every rank's value, for every rank."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def greatest(self, *values: float) -> list[float]:
        """Of each value, among the ranks. Cheap enough for every step, and no GPU is waited for."""
        if self.count == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64, device="cpu")
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
        return tensor.tolist()

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """Wait for all ranks at the end of the block, where one's UserError is raised in all."""
        try:
            yield
        except UserError as error:
            self.gather(str(error))
            raise
        if messages := list(filter(None, self.gather(""))):
            raise UserError(messages[0])

    def averaging_gradients(
        self, networks: nn.Module, losses: Callable[..., Item], some_rest: bool = False
    ) -> Callable[..., Item]:
        """`losses`, whose backward pass leaves the mean gradient of all ranks in `networks`.

        With `some_rest`, a step need not use every network.
        """
        if self.count == 1:
            return losses
        one_pass = _OnePass(networks, losses)
        return nn.parallel.DistributedDataParallel(one_pass, find_unused_parameters=some_rest)


def _number(name: str, default: int = 0) -> int:
    text = os.environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise UserError(f"The variable {name} is '{text}', not a whole number. {WAY_OUT}")
    return int(text or default)


def _check_environment() -> None:
    """Clusters and notebooks often leave WORLD_SIZE set with no ranks to meet."""
    count = _number("WORLD_SIZE")
    if missing := [name for name in MEETING_VARIABLES if not os.environ.get(name)]:
        raise UserError(f"WORLD_SIZE is {count}, but {missing[0]} is not set. {WAY_OUT}")
    _number("MASTER_PORT")
    if (rank := _number("RANK")) >= count:
        raise UserError(f"RANK is {rank}, but WORLD_SIZE is only {count}. {WAY_OUT}")


class _OnePass(nn.Module):
    """DDP expects one forward call to each backward pass, but a round trip makes several."""

    def __init__(self, networks: nn.Module, losses: Callable[..., Any]) -> None:
        super().__init__()
        self.networks, self.losses = networks, losses

    def forward(self, *arguments: Any) -> Any:
        return self.losses(*arguments)
