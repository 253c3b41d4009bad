"""The handlers behind Collection's results."""

from functools import partial
from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from aspectlens.annotations.db.projects import list_projects
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.errors import UserError, format_validation_error
from aspectlens.annotations.formats import WRITABLE_FORMATS
from aspectlens.annotations.images import ImageError
from aspectlens.annotations.schema import Aspect, Post
from aspectlens.services.categories.definitions import parse_categories
from aspectlens.services.categories.taxonomy import CategoryEdit, Taxonomy
from aspectlens.services.categories.terms import get_entity_key, get_term_key
from aspectlens.services.collection.analysis import (
    JobStatus,
    add_attention,
    iter_categorized_posts,
    load_quoted_posts,
    rank_post_ids,
)
from aspectlens.services.collection.columns import get_cells
from aspectlens.services.collection.estimates import format_duration
from aspectlens.services.collection.exports import (
    send_least_confident,
    write_counts,
    write_predictions,
)
from aspectlens.services.collection.job import Job, build_storage_error
from aspectlens.services.collection.query import Query, Scope, Selection, Text
from aspectlens.services.collection.quotes import find_excerpt
from aspectlens.services.collection.report import write_analysis_report
from aspectlens.services.collection.saved import (
    delete_saved_analysis,
    get_saved_directory,
    list_saved_analyses,
    save_analysis,
)
from aspectlens.services.collection.summary import Summary, describe_selection, describe_source
from aspectlens.services.collection.topics import build_default_taxonomy, list_category_terms
from aspectlens.services.post_html import render_marked_text
from aspectlens.ui.web import inference
from aspectlens.ui.web.auth import Caller
from aspectlens.ui.web.files import create_download, encode_image_data_url, get_temp_directory
from aspectlens.ui.web.rpc import Name, Payload, Reply, register_rpc
from aspectlens.ui.web.serializers import serialize_post

POSTS_PER_PAGE = 6
IMAGE_MAX_SIDE = 520
MAX_ERRORS_LISTED = 20
MAX_VALUES_LISTED = 200
NAME_LENGTH = 32  # Of a directory, in hexadecimal digits.


class JobPayload(Payload):
    # A saved analysis's directory name, or an upload's followed by its job's.
    token: Annotated[str, Field(pattern=r"^([0-9a-f]{32}){1,2}$")]


class QueryPayload(JobPayload):
    query: Query = Query()


class PostsPayload(QueryPayload):
    selection: Selection
    offset: Annotated[int, Field(ge=0, lt=10**9)] = 0


class ValuesPayload(JobPayload):
    column: Text
    search: Name = ""


class EditPayload(JobPayload):
    edit: CategoryEdit


class CategoriesPayload(JobPayload):
    text: Text | None  # None restores the trained or proposed categories.


class TaskPayload(QueryPayload):
    """Work that may take longer than the timeout of a script's call."""

    action: Literal[
        "html", "xlsx", "xlsx-aspects", "csv-aspects", "jsonl", "counts", "send", "save"
    ]
    name: Name = ""  # Of the project, or of the saved analysis.
    count: Annotated[int, Field(gt=0, le=100_000)] = 100


def get_token(job: Job) -> str:
    is_saved = job.load_status().saved_at is not None
    return job.directory.name if is_saved else job.directory.parent.name + job.directory.name


def get_owner(caller: Caller) -> str:
    """Not `Caller.owner_id`, which changes with the role, because saved analyses last."""
    return caller.user.name if caller.user and caller.signed_in else ""


def _list_owners(caller: Caller) -> list[str]:
    """Admins also get what the local user saved before the first account existed."""
    if caller.user is None:
        return []
    return [get_owner(caller), ""] if caller.has_role("admin") else [get_owner(caller)]


def _find_job(store: Store, payload: JobPayload, caller: Caller) -> tuple[Job, JobStatus]:
    name, job_name = payload.token[:NAME_LENGTH], payload.token[NAME_LENGTH:]
    root = get_temp_directory("posts") if job_name else get_saved_directory(store)
    job = Job(root / name / job_name)
    status = job.get_status()
    # A visitor's id changes on signing in or moving to another network, so the token suffices.
    if not status.is_visitor and status.owner not in _list_owners(caller):
        raise UserError("This analysis is someone else's. Drop the file again.", "not_owner")
    return job, status


def _find_results(store: Store, payload: JobPayload, caller: Caller) -> tuple[Job, JobStatus]:
    job, status = _find_job(store, payload, caller)
    if status.is_active or not status.done_count:
        raise UserError("This analysis has no results yet. Wait for it to end.", "no_results")
    return job, status


def register_handlers(store: Store) -> None:
    @register_rpc("visitor")
    def get_status(payload: JobPayload, caller: Caller) -> Reply:
        status = _find_job(store, payload, caller)[1]
        time_left = status.seconds_left and format_duration(status.seconds_left)
        return status.model_dump(mode="json", exclude={"owner"}) | {"time_left": time_left}

    @register_rpc("visitor")
    def cancel_job(payload: JobPayload, caller: Caller) -> Reply:
        _find_job(store, payload, caller)[0].cancel()
        return {}

    @register_rpc("visitor")
    def get_summary(payload: QueryPayload, caller: Caller) -> Reply:
        job, _ = _find_results(store, payload, caller)
        scope = job.build_scope(payload.query)
        summary = job.summarize(scope)
        is_admin = caller.has_role("admin")
        return summary.model_dump(mode="json") | {
            "quote_groups": _serialize_quote_groups(scope, summary),
            "taxonomy": _serialize_taxonomy(scope),
            "columns": list(scope.dataset.column_ids),
            "is_date_order_ambiguous": scope.is_date_order_ambiguous,
            "errors": scope.dataset.list_errors(MAX_ERRORS_LISTED),
            "can_save": caller.user is not None,
            "projects": [project.name for project in list_projects(store)] if is_admin else None,
        }

    @register_rpc("visitor", queue=True)
    def list_posts(payload: PostsPayload, caller: Caller) -> Reply:
        job, status = _find_results(store, payload, caller)
        scope, selection = job.build_scope(payload.query), payload.selection
        post_ids = rank_post_ids(scope, selection)
        posts = iter_categorized_posts(scope, post_ids[payload.offset :][:POSTS_PER_PAGE])
        return {
            "title": describe_selection(scope, selection),
            "total": len(post_ids),
            "posts": [_serialize_selected_post(post, status.model, selection) for post in posts],
        }

    @register_rpc("visitor")
    def list_values(payload: ValuesPayload, caller: Caller) -> Reply:
        dataset = _find_results(store, payload, caller)[0].dataset
        matches = dataset.get_column(payload.column).search_labels(
            dataset.is_counted, payload.search
        )
        return {"values": [list(match) for match in islice(matches, MAX_VALUES_LISTED)]}

    @register_rpc("visitor")
    def edit_categories(payload: EditPayload, caller: Caller) -> Reply:
        _find_results(store, payload, caller)[0].edit_taxonomy(payload.edit)
        return {}

    @register_rpc("visitor")
    def set_categories(payload: CategoriesPayload, caller: Caller) -> Reply:
        job, _ = _find_results(store, payload, caller)
        if payload.text is None:
            job.save_taxonomy(build_default_taxonomy(job.dataset))
        else:
            definitions = parse_categories(payload.text.splitlines())
            inference.charge_model_time(caller, len(payload.text))
            job.save_taxonomy(Taxonomy.from_definitions(definitions))
        return {}

    @register_rpc("visitor")
    def list_saved(payload: Payload, caller: Caller) -> Reply:
        statuses = list_saved_analyses(store, _list_owners(caller))
        fields = {"name", "saved_at", "done_count"}
        return {
            "analyses": [
                item.model_dump(include=fields) | {"token": token}
                for token, item in statuses.items()
            ]
        }

    @register_rpc("annotator")
    def delete_saved(payload: JobPayload, caller: Caller) -> Reply:
        job, status = _find_job(store, payload, caller)
        if status.saved_at is None:
            raise UserError("This analysis is not saved, and expires by itself.")
        delete_saved_analysis(store, job)
        return {}


def run_task(store: Store, payload: Any, caller: Caller) -> Reply:
    """The task's outcome: `error`, or `lines` to show with any `url` or `saved_token`."""
    try:
        return _run_task(store, TaskPayload.model_validate(payload), caller)
    except ValidationError as error:
        return {"error": f"The request is malformed ({format_validation_error(error)})."}
    except OSError as error:
        return {"error": str(build_storage_error(error))}
    except UserError as error:
        return {"error": str(error)}


def _run_task(store: Store, task: TaskPayload, caller: Caller) -> Reply:
    job, status = _find_results(store, task, caller)
    if task.action == "save":
        caller.require_role("annotator")
        saved = save_analysis(store, job, task.name, task.query, get_owner(caller))
        return {"saved_token": get_token(saved), "lines": ["Saved. It stays until you delete it."]}
    if task.action == "send":
        caller.require_role("admin")
        sent = send_least_confident(job.dataset, store, task.name, task.count)
        lines = [f"{sent.added:,} posts were added to {task.name}; label them on Annotate."]
        if count := sent.already_present + sent.conflict_count:
            lines.append(f"{count:,} were left out: the project already has them, or their ids.")
        return {"lines": lines}
    lines = []
    if task.action in ("html", "xlsx"):
        download = create_download(caller, f"report.{task.action}")
        predict_given = partial(_predict_attention, model=status.model)
        write_analysis_report(job, task.query, download.path, predict_given)
    elif task.action == "counts":
        name = f"aspects-of-{'unique' if task.query.unique else 'all'}-posts.csv"
        download = create_download(caller, name)
        write_counts(job.build_scope(task.query), download.path)
    else:
        download = create_download(caller, f"predictions{WRITABLE_FORMATS[task.action].suffix}")
        lines = write_predictions(job.build_scope(task.query), download.path, task.action)
    return {"url": download.url, "lines": lines}


def _predict_attention(post: Post, model: str) -> Post:
    return inference.predict_post(post, model, given=True, attention=True, use_zero_gpu=False)


def _serialize_selected_post(post: Post, model: str, selection: Selection) -> dict[str, Any]:
    add_attention(post, partial(_predict_attention, model=model))
    try:
        image_url = encode_image_data_url(post.picture, IMAGE_MAX_SIDE) if post.picture else None
    except ImageError:
        image_url = None
    matches = (i for i, aspect in enumerate(post.aspects or ()) if _is_selected(aspect, selection))
    return {
        "record": serialize_post(post, image_url),
        "selected": next(matches, None),
        "cells": [
            list(cell) for cell in (({"id": post.id} if post.id else {}) | get_cells(post)).items()
        ],
    }


def _is_selected(aspect: Aspect, selection: Selection) -> bool:
    if aspect.aspect_type == "entity":
        keys = {"entity": get_entity_key(aspect.text)}
    else:
        keys = {"term": get_term_key(aspect.text), "category": aspect.category or ""}
    has_polarity = selection.polarity in (None, aspect.polarity)
    return has_polarity and keys.get(selection.kind or "") == selection.key


def _serialize_quote_groups(scope: Scope, summary: Summary) -> list[dict[str, Any]]:
    posts, groups = load_quoted_posts(scope, summary), []
    for group in summary.quote_groups:
        quotes = []
        for quote in group.quotes:
            post = posts[quote.post_id]
            html = render_marked_text(post, *find_excerpt(post.text, quote.finding_start))
            source = describe_source(scope, summary, quote.post_id, post)
            quotes.append({"html": str(html), "source": source})
        groups.append(group.model_dump(mode="json") | {"quotes": quotes})
    return groups


def _serialize_taxonomy(scope: Scope) -> dict[str, Any]:
    taxonomy = scope.topics.taxonomy
    *terms, uncategorised_terms = list_category_terms(scope.dataset, scope.topics)
    return {
        "origin": taxonomy.origin,
        "text": "\n".join(taxonomy.format_lines()),
        "uncategorised_terms": uncategorised_terms,
        "categories": [
            {"name": category.name, "hidden": category.hidden, "terms": category_terms}
            for category, category_terms in zip(taxonomy.categories, terms, strict=True)
        ],
    }
