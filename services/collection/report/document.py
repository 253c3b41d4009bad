"""What both forms of the report contain."""

from dataclasses import dataclass

from aspectlens.annotations.schema import Post
from aspectlens.services.collection.analysis import Analysis, JobStatus, load_quoted_posts
from aspectlens.services.collection.query import Query, Scope
from aspectlens.services.collection.statistics import FALSE_DISCOVERY_RATE
from aspectlens.services.collection.summary import Summary, describe_source

_CATEGORY_ORIGINS = {
    "listed": "Each term and implicit evaluation was given the listed category whose description "
    "is closest in meaning, or none.",
    "trained": "The categories are those that came with the predictions.",
    "proposed": "The categories were formed by clustering the most frequent terms, and are named "
    "after them.",
}
LIMITS = [
    "The numbers count a model's predictions, which no person has checked. It misses some "
    "evaluations, misreads others, and puts some in the wrong category.",
    "Intervals cover sampling error only, not the model's errors. They assume independent posts.",
    "The posts speak for those who wrote them, not for everyone. A difference is not a cause.",
    "The model knows only English. Different names for one thing, such as NYC and New York, are "
    "counted apart.",
]


@dataclass(frozen=True)
class Document:
    status: JobStatus
    scope: Scope
    summary: Summary
    quoted_posts: dict[int, Post]
    warnings: list[str]
    method: list[str]

    def describe_source(self, post_id: int) -> str:
        return describe_source(self.scope, self.summary, post_id, self.quoted_posts[post_id])


def build_document(analysis: Analysis, query: Query) -> Document:
    status, scope = analysis.load_status(), analysis.build_scope(query)
    summary = analysis.summarize(scope)
    warnings = list(status.notes)
    if (count := scope.dataset.post_count) < status.total_count:
        warnings.append(f"Only the first {count:,} of {status.total_count:,} posts were analysed.")
    posts = load_quoted_posts(scope, summary)
    return Document(status, scope, summary, posts, warnings, _describe_method(status, scope))


def _describe_method(status: JobStatus, scope: Scope) -> list[str]:
    taxonomy = scope.topics.taxonomy
    categories = _CATEGORY_ORIGINS[taxonomy.origin]
    if taxonomy.edited:
        categories += " The analyst then edited them."
    if hidden := [category.name for category in taxonomy.categories if category.hidden]:
        categories += f" Hidden from the charts: {', '.join(hidden)}."
    return [
        f"The AspectLens model “{status.model}” read each post and marked its findings: the things "
        "that it evaluates (terms), evaluations of something unnamed (implicit), and the names "
        "that it praises or criticises (entities).",
        "A post is negative if it has more negative findings than positive ones, positive in the "
        "reverse case, and otherwise mixed or neutral. It counts once in each category and "
        "polarity, so category shares do not add up to 100%.",
        categories,
        "Ranges are 95% Wilson intervals. A group or a period is reported as different only if "
        "Fisher's exact test against all other posts is significant after a correction for the "
        f"number of comparisons (Benjamini-Hochberg, at {FALSE_DISCOVERY_RATE:.1%}).",
        "Quotes are close to the centre of their category and unlike each other.",
    ]
