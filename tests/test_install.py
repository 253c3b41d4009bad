import subprocess
import sys

from tests.helpers import ROOT


def test_an_upgrade_removes_torchvision_only_if_it_no_longer_imports(tmp_path, monkeypatch):
    monkeypatch.delenv("INSTALLER", raising=False)
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    (site_packages,) = tmp_path.glob("lib/python*/site-packages")
    metadata_directory = site_packages / "torchvision-0.1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: torchvision\nVersion: 0.1\n")
    (metadata_directory / "RECORD").write_text("torchvision.py,,\n")
    module_path = site_packages / "torchvision.py"
    command = [ROOT / "deploy/install-requirements", tmp_path / "bin/python", "pypi"]
    for source, is_kept in (("", True), ("raise RuntimeError", False)):
        module_path.write_text(source)
        subprocess.run([*command, "--no-index", "pip"], check=True)
        assert module_path.exists() == is_kept
