"""Run a peer's own server on loopback."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx


@contextmanager
def run_server(
    command: Sequence[str | Path], directory: Path, env: Mapping[str, str], health_path: str
) -> Iterator[str]:
    """Give the command `-p PORT`, and yield its URL once `health_path` responds."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise RuntimeError(
            "Peers call external hosts. Run them through `python -m benchmarks.speed`."
        )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", directory / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [*command, "-p", str(port)],
            cwd=directory,
            env={**os.environ, **env},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        while not _is_ready(url + health_path):
            if server.poll() is not None:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.2)
        yield url
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _is_ready(url: str) -> bool:
    with suppress(httpx.TransportError):
        return not httpx.get(url).is_server_error
    return False
