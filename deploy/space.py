"""Stage AspectLens as a Hugging Face Space, and upload it."""

import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import typer
from huggingface_hub import HfApi, SpaceCardData, SpaceHardware

Hardware = Literal["cpu", "zerogpu", "docker"]

ROOT = Path(__file__).parents[1]
PRODUCT_DIRECTORIES = ("annotations", "aspectlens", "docs", "models", "services", "ui")
TOP_LEVEL_FILES = ("app.py", "LICENSE", "pyproject.toml", "requirements.txt", "requirements.lock")
DOCKER_FILES = (
    "Dockerfile",
    ".dockerignore",
    "deploy/fetch-spacy-model",
    "deploy/install-requirements",
)

# ZeroGPU offers only certain versions of Python and PyTorch.
PYTHON_VERSION = "3.12.12"
ZERO_GPU_TORCH = ["torch==2.11.0"]
# PyTorch's own dependencies, whose versions follow its build.
TORCH_DEPENDENCY = re.compile(r"nvidia-|cuda-|triton=|setuptools=")
SPACY_MODEL = (
    "en_core_web_sm @ https://github.com/explosion/spacy-models/releases/download/"
    "en_core_web_sm-3.8.0/en_core_web_sm-3.8.0-py3-none-any.whl"
)
DESCRIPTION = """
# AspectLens

Finds what a post is about and how it feels about each thing, and shows where it looked in the
post's picture. Visitors can analyse posts and try the editor; annotators sign in.
"""

commands = typer.Typer(help=__doc__, add_completion=False, pretty_exceptions_enable=False)


@commands.command()
def stage(directory: Path, hardware: Hardware = "cpu") -> None:
    """Write the Space's files to a new directory."""
    if directory.exists():
        sys.exit(f"Error: {directory} exists already. Name a new directory.")
    for source in _list_product_files(hardware):
        target = directory / source.relative_to(ROOT)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
    if hardware != "docker":
        requirements = "".join(f"{line}\n" for line in _build_requirements(hardware))
        (directory / "requirements.txt").write_text(requirements, encoding="utf-8")
    header = SpaceCardData(**_build_header(hardware)).to_yaml()
    (directory / "README.md").write_text(f"---\n{header}\n---\n{DESCRIPTION}", encoding="utf-8")


@commands.command()
def upload(repo: str, hardware: Hardware = "cpu") -> None:
    """Create the Space owner/name if it is missing, and upload the product to it."""
    hub = HfApi()
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory) / "space"
        stage(directory, hardware)
        try:
            repo_url = hub.create_repo(
                repo,
                repo_type="space",
                space_sdk="docker" if hardware == "docker" else "gradio",
                space_hardware=SpaceHardware.ZERO_A10G if hardware == "zerogpu" else None,
                exist_ok=True,
            )
            hub.upload_folder(
                repo_id=repo_url.repo_id,
                repo_type="space",
                folder_path=directory,
                delete_patterns=[f"{name}/**" for name in PRODUCT_DIRECTORIES],
                commit_message=f"Deploy AspectLens {version('aspectlens')}",
            )
        except Exception as error:  # The hub client raises its own and its HTTP library's errors.
            sys.exit(
                f"Error: {repo} could not be uploaded ({' '.join(str(error).split())}). "
                "Check the name and the network, and sign in with `.venv/bin/hf auth login`."
            )
    print(repo_url)


def _list_product_files(hardware: Hardware) -> list[Path]:
    """The wheel's files. They are selected, not excluded, so that no user data is included."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    package_data = project["tool"]["setuptools"]["package-data"]
    names = (*TOP_LEVEL_FILES, *(DOCKER_FILES if hardware == "docker" else ()))
    paths = [ROOT / name for name in names]
    for name in PRODUCT_DIRECTORIES:
        package = name if name == "aspectlens" else f"aspectlens.{name}"
        for pattern in ("**/*.py", *package_data.get(package, ())):
            paths += (ROOT / name).glob(pattern)
    return paths


def _build_requirements(hardware: Hardware) -> list[str]:
    """The runtime requirements at their locked versions. A Gradio Space reads no other file."""
    pins = _read_runtime_pins()
    torch_pins = [pin for pin in pins if pin.startswith("torch==")]
    pins = [pin for pin in pins if pin not in torch_pins and not TORCH_DEPENDENCY.match(pin)]
    if hardware == "zerogpu":
        return [*pins, *ZERO_GPU_TORCH, "spaces", SPACY_MODEL]
    return [*pins, *_resolve_cpu_wheels(torch_pins), SPACY_MODEL]


def _read_runtime_pins() -> list[str]:
    """The pins that the lock file's `# via` comments trace back to requirements.txt."""
    lock = (ROOT / "requirements.lock").read_text(encoding="utf-8")
    pins, dependents = {}, {}
    for pin, name, comment in re.findall(r"^(([\w.-]+)==.*)\n((?: +#.*\n)*)", lock, re.MULTILINE):
        pins[pin], dependents[pin] = name, set(comment.split())
    requirements = (ROOT / "requirements.txt").read_text(encoding="utf-8").lower()
    names = set(re.findall(r"^\w[\w.-]*", requirements.replace("_", "-"), re.MULTILINE))
    while added := {name for pin, name in pins.items() if dependents[pin] & names} - names:
        names |= added
    return [pin for pin, name in pins.items() if name in names]


def _resolve_cpu_wheels(torch_pins: list[str]) -> list[str]:
    """Direct references to PyTorch's CPU wheels, or `torch_pins` if they cannot be resolved."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--no-deps"]
    command += ["--torch-backend", "cpu", "--format", "pylock.toml"]
    command += ["--python-version", PYTHON_VERSION, "--python-platform", "x86_64-manylinux_2_28"]
    result = subprocess.run(command, input="\n".join(torch_pins), capture_output=True, text=True)
    if result.returncode:
        print("PyTorch's CPU build is unavailable. The Space will use PyPI's.", file=sys.stderr)
        return torch_pins
    packages = tomllib.loads(result.stdout)["packages"]
    return [f"{package['name']} @ {package['wheels'][0]['url']}" for package in packages]


def _build_header(hardware: Hardware) -> dict[str, Any]:
    header = {
        "title": "AspectLens",
        "emoji": "🔍",
        "colorFrom": "indigo",
        "colorTo": "yellow",
        "license": "mit",
        "short_description": "Aspect-level sentiment in posts with pictures",
    }
    if hardware == "docker":
        return header | {"sdk": "docker", "app_port": 7860}
    return header | {
        "sdk": "gradio",
        "sdk_version": version("gradio"),
        "python_version": PYTHON_VERSION,
        "app_file": "app.py",
    }


if __name__ == "__main__":
    commands()
