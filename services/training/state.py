"""The state of a run, saved after each epoch so that the same command resumes it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from aspectlens.annotations.atomic_write import reserve_temp_path

Parameters = dict[str, nn.Parameter]


@dataclass
class RunState:
    fingerprint: str  # A hash of the posts, the initial model and the settings.
    epoch: int = 0
    best_epoch: int = 0
    dev_scores: list[float] = field(default_factory=list)
    average_weights: dict[str, Tensor] = field(default_factory=dict)
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def save(self, path: Path, parameters: Parameters, optimizer: torch.optim.Optimizer) -> None:
        tensors = {
            f"{group_name}/{name}": tensor
            for group_name, group in self._get_groups(parameters).items()
            for name, tensor in group.items()
        }
        for index, moments in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": tensor for name, tensor in moments.items()}
        copies = {key: tensor.detach().cpu().clone() for key, tensor in tensors.items()}
        metadata = json.dumps([self.fingerprint, self.epoch, self.best_epoch, self.dev_scores])
        with reserve_temp_path(path) as temp_path:
            save_file(copies, temp_path, {"run": metadata})

    def restore(self, path: Path, parameters: Parameters, optimizer: torch.optim.Optimizer) -> None:
        """Load the state at `path`, if it exists and has the same fingerprint."""
        if not path.exists():
            return
        with safe_open(path, "pt") as saved, torch.no_grad():
            fingerprint, *position = json.loads(saved.metadata()["run"])
            if fingerprint != self.fingerprint:
                return
            self.epoch, self.best_epoch, self.dev_scores = position
            groups = self._get_groups(parameters)
            moments: dict[int, dict[str, Tensor]] = {}
            for key in saved.keys():  # noqa: SIM118 (not a mapping)
                group_name, *index, name = key.split("/")
                if index:
                    moments.setdefault(int(index[0]), {})[name] = saved.get_tensor(key)
                else:
                    groups[group_name][name].copy_(saved.get_tensor(key))
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})

    def _get_groups(self, parameters: Parameters) -> dict[str, Mapping[str, Tensor]]:
        return {"weights": parameters, "average": self.average_weights, "best": self.best_weights}
