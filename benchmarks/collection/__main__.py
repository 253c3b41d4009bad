import typer

from benchmarks.collection.accuracy import (
    score_airline_categories,
    score_airline_ranking,
    score_review_categories,
)
from benchmarks.collection.scale import measure_scale

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("airlines")(score_airline_categories)
app.command("ranking")(score_airline_ranking)
app.command("reviews")(score_review_categories)
app.command("scale")(measure_scale)
app()
