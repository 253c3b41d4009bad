"""The guidelines that annotators see until an admin writes the project's own."""

from collections.abc import Collection

from aspectlens.annotations.annotation import LABEL_FIELDS, LabelField
from aspectlens.annotations.schema import Scheme

_POLARITY = "Choose the polarity that the author means. Sarcasm counts as its real meaning."

_SCHEME_GUIDELINES: dict[Scheme | None, str] = {
    "general": (
        "Mark every name: a person, organisation, place, product, work or event, at each "
        "mention. Most are neutral. Leave # and @ outside the span, and skip the handle after "
        'RT or "via". A company is negative if the post complains to it, and neutral if the post '
        "only asks it something.\n\n"
        'Mark an ordinary noun only if the post judges it ("cold soup") or tells of something '
        'clearly good or bad for the author ("lost my bag"). Mark the noun or its compound '
        '("battery life"), without "the", "my" or adjectives, and never a pronoun or a verb. '
        "It is neutral only if the judgement is lukewarm or evenly mixed. Greetings judge nothing."
    ),
    "twitter": (
        "Mark every name of a person, organisation, place, product, work or event, and no "
        "ordinary nouns. Leave # and @ outside the span. A name is neutral unless the post shows "
        "it in a good or a bad light."
    ),
    "semeval": (
        'Mark every feature or part of the product or service ("battery life", "waiter"), '
        "without articles or adjectives. A feature that is only mentioned is neutral. Do not mark "
        "the product or the business as a whole."
    ),
    None: (
        "In social posts and news, mark every name of a person, organisation, place or product. "
        "In reviews, mark every feature of the product or service, but not the product itself. "
        "Whatever is only mentioned is neutral."
    ),
}

_FIELD_GUIDELINES: dict[LabelField, str] = {
    "aspect_type": "A name has the type entity, and an ordinary noun the type term.",
    "opinions": (
        "Link each aspect to the fewest words that judge it. Include a negation "
        '("not worth it") and leave out words such as "very". An aspect can have several '
        "opinions or none, and one opinion can belong to several aspects."
    ),
    "category": "Give each aspect the category that fits it best, or none if none fits.",
    "implicit_aspects": (
        'Where the post judges something that it does not name, or calls only "it" '
        '("never again"), mark up to eight words that say so as an implicit aspect. Skip words '
        "that already judge an aspect, and moods that judge nothing."
    ),
}


def build_default_guidelines(scheme: Scheme | None, fields: Collection[LabelField]) -> str:
    field_paragraphs = [_FIELD_GUIDELINES[field] for field in LABEL_FIELDS if field in fields]
    return "\n\n".join([_SCHEME_GUIDELINES[scheme], _POLARITY, *field_paragraphs])
