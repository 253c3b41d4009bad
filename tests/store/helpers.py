"""Setup functions for store tests. The project is always "p"."""

import uuid

from PIL import Image

from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.db.projects import update_project
from aspectlens.annotations.db.queries import iter_labelled_posts
from aspectlens.annotations.schema import Aspect, Post
from aspectlens.annotations.workflow.accounts import add_user, has_accounts
from aspectlens.annotations.workflow.progress import get_state_counts
from aspectlens.annotations.workflow.queue import open_task
from aspectlens.annotations.workflow.responses import ResponseCreate, save_response
from aspectlens.annotations.workflow.review import find_posts

PASSWORD = "correct horse"


def make_aspect(start=0, end=4, polarity="positive", **fields):
    return Aspect(start=start, end=end, polarity=polarity, **fields)


def make_posts(count, first=0, **fields):
    return [Post(id=str(n), text=f"post number {n}", **fields) for n in range(first, first + count)]


def import_train_posts(store, count, **fields):
    """Import train posts, queued in that order, and return their ids."""
    import_posts(store, "p", make_posts(count, **{"split": "train"} | fields))
    update_project(store, "p", order="imported")
    return list_post_ids(store)


def list_post_ids(store, **filters):
    return [post.post_id for post in find_posts(store, "p", limit=500, **filters)]


def add_users(store, *names, role="annotator"):
    """Add accounts with `role`, after an admin named "root" if the store needs one."""
    if role != "admin" and not has_accounts(store):
        add_user(store, "root", PASSWORD)
    return [add_user(store, name, PASSWORD, role) for name in names]


def save_aspects(store, user, post_id, *aspects, **fields):
    """Save an edit of the post's current version, unless `fields` has a `base_version`."""
    if "base_version" not in fields:
        fields["base_version"] = open_task(store, post_id, user).version
    values = {"key": uuid.uuid4().hex, "post_id": post_id, "aspects": aspects} | fields
    return save_response(store, user, ResponseCreate(**values))


def get_counts(store):
    return {state: count for state, count in get_state_counts(store, "p").items() if count}


def get_labels(store):
    return {
        post.id: [(aspect.text, aspect.polarity) for aspect in post.aspects]
        for post in iter_labelled_posts(store, "p")
    }


def write_image(directory, name="a.png", colour="red", size=(40, 20), **options):
    directory.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, colour).save(directory / name, **options)
    return str(directory / name)
