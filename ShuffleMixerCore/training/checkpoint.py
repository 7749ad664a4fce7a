"""A run's whole state in one safetensors file, which loads without running code."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open

from ShuffleMixerCore.runtime.errors import InputError
from ShuffleMixerCore.runtime.files import replacing
from ShuffleMixerCore.runtime.records import decode
from ShuffleMixerCore.training.schedule import Position
from ShuffleMixerCore.training.trainer import Trainer


def save_checkpoint(path: Path, trainer: Trainer, position: Position) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in trainer.network.state_dict().items()}
    for number, optimizer in enumerate(trainer.optimizers):
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{number}/{index}/{name}": tensor for name, tensor in state.items()}
    # Copied, because DynUNet lists its layers twice and safetensors refuses tensors that share memory.
    tensors = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    metadata = {"position": json.dumps(asdict(position)), "scaler": json.dumps(trainer.scaler.state_dict())}
    with replacing(path) as draft:
        draft.write_bytes(safetensors.torch.save(tensors, metadata))


def load_checkpoint(path: Path, trainer: Trainer) -> Position:
    """Put the stored state into `trainer`. A run with no checkpoint yet is at its start."""
    if not path.exists():
        return Position()
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
            # Cloned, since the file is about to be replaced and a mapped file cannot be on Windows.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        trainer.network.load_state_dict(_below("network/", tensors))
        for number, optimizer in enumerate(trainer.optimizers):
            state: dict[int, dict[str, Any]] = {}
            for key, tensor in _below(f"optimizer/{number}/", tensors).items():
                index, name = key.split("/")
                state.setdefault(int(index), {})[name] = tensor
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        if scaler := json.loads(metadata["scaler"]):
            trainer.scaler.load_state_dict(scaler)
        return decode(Position, json.loads(metadata["position"]))
    except (OSError, SafetensorError, RuntimeError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged or belongs to another run. Restore it, or delete it to train from the start."
        ) from error


def _below(prefix: str, tensors: dict[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
