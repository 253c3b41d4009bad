"""The process of one run: `python -m aspectlens.services.retraining.worker RUN_ID`."""

import os
import shutil
import signal
import sys
import time
import traceback
from contextlib import suppress
from threading import Thread

from aspectlens.annotations.db import runs
from aspectlens.annotations.db.store import Store, StoreUnavailableError
from aspectlens.annotations.errors import UserError
from aspectlens.annotations.startup import open_store
from aspectlens.services.retraining.job import RetrainingJob
from aspectlens.services.settings import Settings

HEARTBEAT_INTERVAL_SECONDS = 1.0
NICENESS = 10  # Annotators' requests have priority.


def main(run_id: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    Thread(target=_exit_with_parent, daemon=True).start()
    settings = Settings.from_environment()
    with (
        open_store(settings.home, settings.database_url) as store,
        store.get_file_lock(runs.TRAINING_LOCK),
    ):
        runs.update_run(store, run_id, pid=os.getpid())
        run = runs.get_run(store, run_id)
        if not (run and run.status == "running"):
            return
        job = RetrainingJob(store, run)
        Thread(target=_send_heartbeats, args=(store, job), daemon=True).start()
        try:
            job.execute()
        except Exception as error:
            runs.update_run(store, run_id, status="failed", error=_describe_error(error))


def _exit_with_parent() -> None:
    """Standard input is a pipe that closes when the parent exits, even if it is killed."""
    os.read(0, 1)
    os._exit(1)


def _send_heartbeats(store: Store, job: RetrainingJob) -> None:
    """Store the job's progress each interval, and exit once its run is no longer running."""
    while True:
        time.sleep(HEARTBEAT_INTERVAL_SECONDS)
        with job.commit_lock, suppress(StoreUnavailableError):
            if runs.update_run(store, job.run.id, progress=job.progress):
                continue
            run = runs.get_run(store, job.run.id)
            if not run or run.status != "failed":
                shutil.rmtree(job.directory, ignore_errors=True)
            os._exit(0)


def _describe_error(error: Exception) -> str:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.strerror or error}. Check the free disk space and the permissions."
    traceback.print_exception(error)
    return f"Training failed with {type(error).__name__}. The server's log has the details."


if __name__ == "__main__":
    main(int(sys.argv[1]))
