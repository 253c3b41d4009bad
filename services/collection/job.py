"""The background job. Its state is in its directory, so a reloaded page finds it again."""

import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import islice
from threading import BoundedSemaphore, Thread

from filelock import FileLock, Timeout

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats import ImageCounts, PostReader, format_warnings
from aspectlens.annotations.schema import Post
from aspectlens.services.categories.encoder import load_encoder
from aspectlens.services.categories.taxonomy import Taxonomy
from aspectlens.services.collection.analysis import Analysis, JobStatus, iter_input_posts
from aspectlens.services.collection.estimates import count_work, record_duration
from aspectlens.services.collection.query import Query
from aspectlens.services.inference.predictor import predict
from aspectlens.services.model_store import ModelInfo, find_model

VISITOR_MAX_POSTS = 500
VISITOR_MAX_CHARACTERS = 200_000
VISITOR_MAX_JOBS = 4  # Running or waiting.
STATUS_INTERVAL_SECONDS = 0.5
INTERRUPTED = "The job was interrupted by a restart or a full disk. Start it again."

# Visitors have a queue of their own, so that they never delay a member's job.
_member_run_slot, _visitor_run_slot = BoundedSemaphore(), BoundedSemaphore()
_visitor_queue_slots = BoundedSemaphore(VISITOR_MAX_JOBS)


@dataclass(frozen=True)
class JobRequest:
    """`charge_characters` may raise UserError to refuse the job before it predicts."""

    reader: PostReader
    taxonomy: Taxonomy | None = None
    charge_characters: Callable[[int], None] = lambda character_count: None
    format_error: Callable[[UserError], str] = str


class Job(Analysis):
    def start(self, request: JobRequest, status: JobStatus) -> None:
        with ExitStack() as resources:
            if status.is_visitor:
                if not _visitor_queue_slots.acquire(blocking=False):
                    message = "The demo is busy with other visitors' files. Try again in a minute."
                    raise UserError(message, "busy")
                resources.callback(_visitor_queue_slots.release)
            try:
                self.directory.mkdir(exist_ok=True)
                resources.enter_context(self._get_lock())
                self.save_status(status)
                if request.taxonomy:
                    self.save_taxonomy(request.taxonomy)
            except OSError as error:
                raise build_storage_error(error) from error
            # The thread releases the resources. If it cannot start, this block does.
            thread_resources = resources.pop_all()
            resources.callback(thread_resources.close)
            Thread(target=self._run, args=(request, status, thread_resources), daemon=True).start()
            resources.pop_all()

    def get_status(self) -> JobStatus:
        """The stored status. A job that is active but holds no lock was interrupted."""
        try:
            os.utime(self.directory)  # Use postpones the expiry.
            if self.load_status().is_active:
                with suppress(Timeout), self._get_lock().acquire(blocking=False):
                    if (status := self.load_status()).is_active:
                        status.state, status.error = "failed", INTERRUPTED
                    return status
            return self.load_status()
        except FileNotFoundError as error:
            message = "This analysis has expired or was deleted. Drop the file again."
            raise UserError(message, "expired") from error

    def cancel(self) -> None:
        (self.directory / "cancel").touch()

    def _is_cancelled(self) -> bool:
        return (self.directory / "cancel").exists()

    def _get_lock(self) -> FileLock:
        return FileLock(self.directory / "alive", thread_local=False)

    def _run(self, request: JobRequest, status: JobStatus, resources: ExitStack) -> None:
        with resources:
            try:
                if self._acquire_run_slot(status, resources):
                    self._analyse(request, status)
                is_complete = status.done_count == status.total_count > 0
                status.state = "cancelled" if self._is_cancelled() and not is_complete else "done"
            except UserError as error:
                status.state, status.error = "failed", request.format_error(error)
            except (OSError, sqlite3.OperationalError) as error:
                status.state, status.error = "failed", str(build_storage_error(error))
            except Exception as error:
                # A traceback could quote a visitor's text, which must reach no log.
                logging.getLogger(__name__).error(
                    "A collection failed: %s", type(error).__name__, exc_info=not status.is_visitor
                )
                status.state, status.error = "failed", "The server failed. Its log says why."
            with suppress(OSError):
                self.save_status(status)

    def _acquire_run_slot(self, status: JobStatus, resources: ExitStack) -> bool:
        """Wait until no other job of this queue runs. False if cancelled first."""
        slot = _visitor_run_slot if status.is_visitor else _member_run_slot
        while not self._is_cancelled():
            if slot.acquire(timeout=STATUS_INTERVAL_SECONDS):
                resources.callback(slot.release)
                return True
            os.utime(self.directory)  # A waiting job must not expire.
        return False

    def _analyse(self, request: JobRequest, status: JobStatus) -> None:
        status.state = "running"
        self.save_status(status)
        model = find_model(status.model)
        character_count, total_work = self._scan_input(request.reader, status, model)
        if self._is_cancelled():
            return
        request.charge_characters(character_count)
        self.save_status(status)
        load_encoder()
        posts = islice(_iter_unlabelled_posts(request.reader), status.total_count)
        predictions = predict(posts, status.model)
        work = first_work = 0
        start_time = save_time = 0.0
        with closing(self.store_predictions(predictions, status.date_column)) as chunks:
            for chunk in chunks:
                status.done_count += len(chunk)
                work, now = work + count_work(chunk, model), time.monotonic()
                if not first_work:  # The first chunk's time includes loading the model.
                    first_work, start_time = work, now
                elif (elapsed := now - start_time) > 2:
                    status.seconds_left = (total_work - work) * elapsed / (work - first_work)
                if now - save_time >= STATUS_INTERVAL_SECONDS:
                    self.save_status(status)
                    save_time = now
                if self._is_cancelled():
                    break
        record_duration(status.model, work - first_work, time.monotonic() - start_time)
        self.save_status(status)
        if status.done_count:  # Fills the caches, so that the page's first call is quick.
            self.summarize(self.build_scope(Query()))

    def _scan_input(
        self, reader: PostReader, status: JobStatus, model: ModelInfo
    ) -> tuple[int, int]:
        """Set `total_count` and `notes` of `status`; return the character count and the work."""
        images, character_count, work = ImageCounts(), 0, 0
        for post in iter_input_posts(reader):
            is_over_limit = (
                status.total_count == VISITOR_MAX_POSTS
                or character_count + len(post.text) > VISITOR_MAX_CHARACTERS
            )
            if status.is_visitor and is_over_limit:
                status.notes.append(
                    f"Only the first {status.total_count:,} posts were read: visitors get "
                    f"{VISITOR_MAX_POSTS} posts or {VISITOR_MAX_CHARACTERS:,} characters."
                )
                break
            if self._is_cancelled():
                break
            status.total_count += 1
            character_count += len(post.text)
            work += count_work([post], model)
            if post.picture_name:
                images.add(post.picture_name, post.picture)
        status.notes += format_warnings(reader.warnings)
        if images.unusable:
            status.notes.append(f"{images}. Posts without theirs were analysed on the text alone.")
        return character_count, work


def build_storage_error(error: OSError | sqlite3.Error) -> UserError:
    cause = getattr(error, "strerror", None) or error
    message = f"The server cannot store the analysis ({cause}). Free disk space, then try again."
    return UserError(message, "storage_unavailable")


def _iter_unlabelled_posts(reader: PostReader) -> Iterator[Post]:
    for post in iter_input_posts(reader):
        yield post.model_copy(update={"aspects": None, "implicit_aspects": None})
