"""One stage's checkpoint: its weights, its optimizer's moments, and how far it has come."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from emb2emb_fast.errors import InputError
from emb2emb_fast.models.weights import distinct_weights
from emb2emb_fast.text.files import atomic_write

# Every stage that saves a checkpoint, as STAGE.safetensors. A run removes these files and no others.
STAGES = (
    "critic",
    "autoencoder",
    "fill-offsets",
    "language-model",
    "classifier",
    "mappings",
    "mapping",
    "seq2seq",
    "editor",
    "checker",
)


@dataclass
class StageProgress:
    seconds: float | None  # the stage's allowance
    elapsed: float = 0.0
    step: int = 0
    epochs: float = 0.0
    finished: bool = False
    run_clock: float = 0.0


Checkpoint = tuple[StageProgress, dict[str, Tensor]]


def write_checkpoint(path: Path, module: nn.Module, optimizer: torch.optim.Optimizer, position: StageProgress) -> None:
    tensors = {f"module.{key}": value for key, value in distinct_weights(module).items()}
    for number, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer.{number}.{key}": value for key, value in state.items()}
    tensors = {key: value.detach().cpu().contiguous() for key, value in tensors.items()}
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(tensors, {"position": json.dumps(asdict(position))}))


def read_checkpoint(path: Path) -> Checkpoint | None:
    if not path.exists():
        return None
    try:
        with safetensors.safe_open(path, "pt") as file:
            tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118 (not a dict)
            return StageProgress(**json.loads(file.metadata()["position"])), tensors
    except (safetensors.SafetensorError, ValueError, TypeError, KeyError) as error:
        raise InputError(f"the checkpoint {path} is damaged: {error}") from error


def restore(checkpoint: Checkpoint, module: nn.Module, optimizer: torch.optim.Optimizer) -> StageProgress:
    weights: dict[str, Tensor] = {}
    moments: dict[int, dict[str, Tensor]] = {}
    for key, tensor in checkpoint[1].items():
        owner, rest = key.split(".", 1)
        if owner == "module":
            weights[rest] = tensor
        else:
            number, field = rest.split(".")
            moments.setdefault(int(number), {})[field] = tensor
    module.load_state_dict(weights, strict=False)  # a tied weight is stored once
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    return checkpoint[0]
