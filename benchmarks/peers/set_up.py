"""Install each peer in a virtual environment, and train the two predictors on Rest14.

It needs Linux, uv and iproute2. UV_TORCH_BACKEND=cpu saves several gigabytes.
"""

import json
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import distribution
from pathlib import Path
from typing import Annotated

import typer
from huggingface_hub import snapshot_download

from benchmarks.peers import pyabsa_absa, setfit_absa
from benchmarks.peers.environments import build_predictor_command, find_program
from recipes.corpora import load_corpus

# SetFit runs on the product's own packages, so both use the same PyTorch.
SETFIT_PACKAGE = "setfit[absa]==1.2.*"
ISOLATED_PACKAGES = {
    "label-studio": ["label-studio==1.23.2"],
    "potato": ["potato-annotation==2.12.1"],
    "pyabsa": [
        "pyabsa==2.4.2",
        "transformers<4.50",
        "update-checker==0.18.0",
        "setuptools<80",
        "torch==2.13.0",
    ],
}
PEERS = ("setfit", *ISOLATED_PACKAGES)
BACKBONES = {"setfit": setfit_absa.BACKBONES, "pyabsa": [pyabsa_absa.BACKBONE]}
BACKBONE_FILES = ["*.json", "*.txt", "model.safetensors"]


def main(
    peers: Annotated[Path, typer.Option(help="The directory for the environments.")],
    data: Annotated[Path, typer.Option(help="The directory of public data sets.")],
    only: Annotated[list[str] | None, typer.Option(help=", ".join(PEERS))] = None,
    steps: Annotated[int, typer.Option(help="Training steps for each encoder.")] = 500,
    posts: Annotated[int | None, typer.Option(help="Training posts. Default: all.")] = None,
) -> None:
    for peer in only or PEERS:
        if peer == "setfit":
            _install_setfit(peers)
        else:
            _install_isolated(peers, peer)
        if peer in BACKBONES:
            _train(peers, peer, data, steps, posts)


def _install_setfit(peers: Path) -> None:
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", peers / "setfit"], check=True)
    (_find_site_packages(peers, "setfit") / "shared.pth").write_text(sysconfig.get_path("purelib"))
    pip = [sys.executable, "-m", "pip", "--python", find_program(peers, "setfit")]
    subprocess.run([*pip, "install", "--quiet", SETFIT_PACKAGE], check=True)


def _install_isolated(peers: Path, peer: str) -> None:
    if not (peers / peer).exists():
        subprocess.run(["uv", "venv", "--python", "3.11", peers / peer], check=True)
    install = ["uv", "pip", "install", "--compile-bytecode", "--python", find_program(peers, peer)]
    subprocess.run([*install, *ISOLATED_PACKAGES[peer]], check=True)
    if peer in BACKBONES:  # It needs spaCy's English pipeline, which is not on PyPI.
        site_packages = Path(str(distribution("en_core_web_sm").locate_file("")))
        for source in site_packages.glob("en_core_web_sm*"):
            target = _find_site_packages(peers, peer) / source.name
            shutil.copytree(source, target, dirs_exist_ok=True)


def _find_site_packages(peers: Path, peer: str) -> Path:
    return next((peers / peer).glob("lib/python*/site-packages"))


def _train(peers: Path, peer: str, data: Path, steps: int, post_count: int | None) -> None:
    for backbone in BACKBONES[peer]:
        snapshot_download(backbone, allow_patterns=BACKBONE_FILES)
    corpus = load_corpus(data, "rest14")
    job = {
        "train": [post.to_record() for post in corpus.train[:post_count]],
        "test": [post.text for post in corpus.test],
        "steps": steps,
    }
    job_path = peers / f"{peer}-training.json"
    job_path.write_text(json.dumps(job))
    subprocess.run(build_predictor_command(peers, peer, "train", job_path), check=True)


if __name__ == "__main__":
    typer.run(main)
