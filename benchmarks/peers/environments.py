"""Each peer's virtual environment, and commands that run without a network."""

import os
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).parents[2]
SET_UP_COMMAND = "python -m benchmarks.peers.set_up"


def find_program(peers: Path, peer: str, name: str = "python") -> str:
    path = peers.absolute() / peer / "bin" / name
    if not path.exists():
        raise FileNotFoundError(f"There is no {path}. Run `{SET_UP_COMMAND}` first.")
    return str(path)


def get_model_directory(peers: Path, peer: str) -> Path:
    return peers.absolute() / f"{peer}-model"


def isolate_command(command: Sequence[str | Path]) -> list[str | Path]:
    """Run in a network namespace with only loopback, since some peers call external hosts."""
    script = 'ip link set lo up && HF_HUB_OFFLINE=1 exec "$@"'
    return ["unshare", "--map-root-user", "--net", "sh", "-c", script, "sh", *command]


def build_predictor_command(peers: Path, peer: str, action: str, path: Path) -> list[str | Path]:
    """Run `action` of benchmarks.peers.predictor with the peer's Python, in its model directory."""
    directory = get_model_directory(peers, peer)
    directory.mkdir(exist_ok=True)
    env = ["env", f"--chdir={directory}", f"PYTHONPATH={ROOT}", f"PATH={os.defpath}"]
    module = ["-m", "benchmarks.peers.predictor", peer, action, str(path.absolute())]
    return isolate_command([*env, find_program(peers, peer), *module])
