"""The optimisation loop, with a budget and checkpoints."""

import json
import math
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import nn

from napari_renal.files import atomic_file
from napari_renal.learn.data.sampling import Sampler, batch
from napari_renal.learn.settings import Schedule
from napari_renal.learn.train.losses import Loss
from napari_renal.learn.train.muon import Muon
from napari_renal.progress import Progress, Report

_REPORT_EVERY_S = 2
_CHECKPOINT_EVERY_S = 30


def fit(
    network: nn.Module,
    sampler: Sampler,
    loss: Loss,
    schedule: Schedule,
    *,
    device: str,
    checkpoint: Path,
    report: Report,
) -> None:
    """Train in place, going on from `checkpoint` if it exists.

    Progress counts steps. Under a time budget, their total is an estimate.
    """
    network.to(device, memory_format=torch.channels_last).train()
    if schedule.keep_statistics:
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
    groups = [
        {"params": [p for name, p in network.named_parameters() if ("head." in name) is is_head]}
        for is_head in (False, True)
    ]
    kind = Muon if schedule.muon else torch.optim.AdamW
    optimizer = kind(groups, weight_decay=0.02, fused=True)
    fast = partial(torch.autocast, device, torch.bfloat16, enabled=_has_fast_bfloat16(device))
    number, spent = _restore(checkpoint, network, optimizer) if checkpoint.exists() else (0, 0.0)
    started = reported = saved = time.monotonic()
    losses: list[float] = []
    try:
        while (done := schedule.share_done(number, spent + time.monotonic() - started)) < 1:
            rate = min(1, (done + 0.002) / 0.04) * (1 + math.cos(math.pi * done)) / 2
            for group, factor in zip(optimizer.param_groups, (1, schedule.head_rate), strict=True):
                group["lr"] = schedule.learning_rate * rate * factor
            rng = np.random.default_rng([schedule.seed, number])
            images, labels = (
                torch.from_numpy(array).to(device)
                for array in batch(sampler, schedule.batch_size, rng)
            )
            with fast():
                logits = network(images)
            value = loss(logits, labels)
            optimizer.zero_grad()
            value.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 5.0)
            with fast():
                optimizer.step()
            losses.append(value.item())
            number, moment = number + 1, time.monotonic()
            if moment - saved > _CHECKPOINT_EVERY_S:
                _save(checkpoint, network, optimizer, (number, spent + moment - started))
                saved = moment
            if moment - reported > _REPORT_EVERY_S or len(losses) == number:
                seconds = spent + moment - started
                share = min(schedule.share_done(number, seconds), 1)
                report(
                    Progress(
                        checkpoint.stem,
                        number,
                        round(number / share),
                        seconds_left=seconds * (1 - share) / share if share > 0.01 else None,
                        loss=float(np.mean(losses)),
                    )
                )
                reported, losses = moment, []
    finally:  # also when interrupted, so that a later call loses no step
        _save(checkpoint, network, optimizer, (number, spent + time.monotonic() - started))
    network.eval()


def _has_fast_bfloat16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _save(
    path: Path, network: nn.Module, optimizer: torch.optim.Optimizer, position: tuple[int, float]
) -> None:
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in state.items()}
    with atomic_file(path) as scratch:
        tensors = {name: value.cpu().contiguous() for name, value in tensors.items()}
        save_file(tensors, scratch, {"position": json.dumps(position)})


def _restore(path: Path, network: nn.Module, optimizer: torch.optim.Optimizer) -> tuple[int, float]:
    parts: dict[str, dict[str, torch.Tensor]] = {}
    with safe_open(path, "pt") as file:
        number, seconds = json.loads(file.metadata()["position"])
        # Copies, since Windows cannot replace a file that a tensor still maps.
        tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
    for key, value in tensors.items():
        owner, name = key.split("/")
        if value.ndim == 4:  # the fused optimiser needs its state laid out like the weights
            value = value.contiguous(memory_format=torch.channels_last)
        parts.setdefault(owner, {})[name] = value
    network.load_state_dict(parts.pop("network"))
    state = {int(index): values for index, values in parts.items()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    return number, seconds
