"""Which posts are in scope, and which of them are behind one number."""

from datetime import date
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from aspectlens.annotations.schema import Polarity
from aspectlens.services.collection.dataset import Dataset, Indexes, Mask, Overall
from aspectlens.services.collection.topics import TopicKind, Topics

DateOrder = Literal["day_first", "month_first"]
Period = Literal["day", "week", "month", "quarter", "year"]
Text = Annotated[str, Field(max_length=100_000)]


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Filter(_Model):
    """Keeps the posts whose `column` has one of `values`."""

    column: Text
    values: Annotated[list[Text], Field(max_length=500)]


class Query(_Model):
    """The user's choices. For `by` and `rating_column`, None is automatic and "" is off."""

    unique: bool = True
    filters: Annotated[list[Filter], Field(max_length=20)] = []
    first_date: date | None = None
    last_date: date | None = None
    date_order: DateOrder | None = None
    by: Text | None = None
    rating_column: Text | None = None
    period: Period | None = None
    trend_category: Text | None = None
    sort_by: Literal["negative", "positive"] | None = None


class Selection(_Model):
    """The posts behind a number. Without `kind`, `polarity` is the post's overall polarity."""

    kind: TopicKind | None = None
    key: Text = ""
    polarity: Polarity | Overall | None = None
    group: Filter | None = None
    first_date: date | None = None
    last_date: date | None = None


class Scope:
    """A dataset under a taxonomy and a query. `mask` has the posts that every share is out of."""

    def __init__(self, dataset: Dataset, topics: Topics, query: Query) -> None:
        self.dataset, self.topics, self.query = dataset, topics, query
        self.categories = topics.mentions["category"]
        self.mask = (dataset.is_unique if query.unique else dataset.is_counted).copy()
        for column_filter in query.filters:
            self.mask &= self._match_filter(column_filter)
        self.mask &= self._match_dates(query.first_date, query.last_date)
        self.post_count = int(self.mask.sum())

    @cached_property
    def is_date_order_ambiguous(self) -> bool:
        """One date such as 25/12 decides the order for all. With none, only the user can."""
        day_first, month_first = self.dataset.dates.values()
        is_tied = np.count_nonzero(day_first) == np.count_nonzero(month_first)
        return bool(is_tied and (day_first != month_first).any())

    @cached_property
    def dates(self) -> Indexes:
        """Each post's date as an ordinal, or 0 if it is unknown."""
        dates = self.dataset.dates
        if not self.is_date_order_ambiguous:
            return max(dates.values(), key=lambda ordinals: np.count_nonzero(ordinals))
        order = self.query.date_order
        return dates[order] if order else np.zeros(self.dataset.post_count, np.intp)

    def select_posts(self, selection: Selection) -> Mask:
        mask = self.mask & self._match_dates(selection.first_date, selection.last_date)
        if selection.group:
            mask &= self._match_filter(selection.group)
        polarity = selection.polarity
        if selection.kind is None:
            if polarity is None:
                return mask
            return mask & self.dataset.match_overall("mixed" if polarity == "neutral" else polarity)
        mentions, selected = self.topics.mentions[selection.kind], np.zeros_like(mask)
        if selection.key in mentions.keys and polarity != "mixed" and polarity != "none":
            rows = mentions.match_rows(mask, polarity)
            rows &= mentions.topics == mentions.keys.index(selection.key)
            selected[mentions.post_ids[rows]] = True
        return selected

    def _match_filter(self, column_filter: Filter) -> Mask:
        return self.dataset.get_column(column_filter.column).match_labels(column_filter.values)

    def _match_dates(self, first: date | None, last: date | None) -> Mask:
        if not (first or last):
            return np.ones(self.dataset.post_count, bool)
        low, high = (first or date.min).toordinal(), (last or date.max).toordinal()
        return (self.dates >= low) & (self.dates <= high)
