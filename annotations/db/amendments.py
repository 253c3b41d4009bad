"""What an import adds to posts that are already stored: an image, a label or a suggestion."""

from collections.abc import Sequence

from pydantic import BaseModel
from sqlalchemy import Connection, bindparam, select, update

from aspectlens.annotations.annotation import LABEL_FIELDS, Annotation
from aspectlens.annotations.db.adjudication import update_post_states
from aspectlens.annotations.db.matching import IncomingRow
from aspectlens.annotations.db.posts import PostRow
from aspectlens.annotations.db.suggestions import insert_suggestions
from aspectlens.annotations.db.tables import posts, suggestions
from aspectlens.annotations.duplicates import transfer_annotation
from aspectlens.annotations.project import Project
from aspectlens.annotations.schema import Post

_UPDATE_POST = update(posts).where(posts.c.id == bindparam("post"))


class Amendment(BaseModel):
    post_id: int
    image: str | None = None
    image_name: str | None = None
    label: Annotation | None = None
    complete: bool = True
    suggestion: Post | None = None


def read_labels(db: Connection, stored: PostRow) -> list[Annotation]:
    """The imported label and people's label, of `stored` and of its original."""
    labels = [stored["imported"], stored["label"]]
    if stored["original_id"]:
        query = select(*posts.c["text", "imported", "label"])
        for text, *shared in db.execute(query.where(posts.c.id == stored["original_id"])):
            labels += [
                transfer_annotation(label, text, stored["text"]) for label in shared if label
            ]
    return [label for label in labels if label]


def find_conflict(row: IncomingRow, stored: PostRow, labels: Sequence[Annotation]) -> str | None:
    """Why `row` contradicts `stored`, whose labels are `labels`, or None if it does not."""
    if row.post.text != stored["text"]:
        return "the project has this id with another text"
    if row.image and stored["picture"] not in (None, row.image):
        return "the project has this id with another picture"
    if row.split not in (None, stored["split"]):
        return f"the project has this post in its {stored['split']} split"
    if (
        row.label
        and labels
        and all(label.find_differences(row.label, LABEL_FIELDS) for label in labels)
    ):
        return "the project has this post with other labels"
    return None


def build_amendment(row: IncomingRow, stored: PostRow, labels: Sequence[Annotation]) -> Amendment:
    """What `row` has and `stored` lacks."""
    amendment = Amendment(post_id=stored["id"])
    if row.image and not stored["picture"]:
        amendment.image, amendment.image_name = row.image, row.image_name
    if row.label and not labels:
        amendment.label, amendment.complete = row.label, row.post.complete
    elif row.label and stored["imported"]:
        amendment.label = _extend_label(stored["imported"], row.label)
        amendment.complete = stored["imported_complete"]
    if row.is_suggestion and stored["original_id"] is None:
        amendment.suggestion = row.post
    return amendment


def apply_amendments(db: Connection, project: Project, amendments: Sequence[Amendment]) -> None:
    images = [
        {
            "post": amendment.post_id,
            "picture": amendment.image,
            "picture_name": amendment.image_name,
        }
        for amendment in amendments
        if amendment.image
    ]
    if images:
        db.execute(_UPDATE_POST, images)
        made_without_image = suggestions.c.post_id.in_([row["post"] for row in images])
        db.execute(update(suggestions).where(made_without_image).values(model_turn=0))
    labelled = {amendment.post_id: amendment for amendment in amendments if amendment.label}
    if labelled:
        rows = [
            {"post": post_id, "imported": amendment.label, "imported_complete": amendment.complete}
            for post_id, amendment in labelled.items()
        ]
        db.execute(_UPDATE_POST, rows)
        update_post_states(db, project, labelled)
    predictions = {
        amendment.post_id: amendment.suggestion for amendment in amendments if amendment.suggestion
    }
    if predictions:
        insert_suggestions(db, project, predictions)


def _extend_label(imported: Annotation, incoming: Annotation) -> Annotation | None:
    """`imported` plus the fields that only `incoming` labels, or None if there are none."""
    if imported == incoming or imported.find_differences(incoming, LABEL_FIELDS):
        return None
    extended = imported.inherit_fields(incoming)
    if extended == imported:
        return None
    extended.has_categories |= incoming.has_categories
    return extended
