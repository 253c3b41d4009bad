"""Train Lens's image head: python -m recipes.grounding DATA WORK"""

from pathlib import Path
from typing import Annotated

import typer

from recipes.grounding.stages import HEAD_PATH, build_grounding_stages
from recipes.lens.stages import run_stages


def main(
    data: Annotated[Path, typer.Argument(help="The directory of public data sets.")],
    work: Annotated[Path, typer.Argument(help=f"The work directory; the head is {HEAD_PATH}.")],
) -> None:
    run_stages(build_grounding_stages(data.absolute(), work.absolute()), work, None, 1)


if __name__ == "__main__":
    typer.run(main)
