import shutil

import pytest

from aspectlens.annotations.errors import UserError
from aspectlens.services.model_store import find_model, list_models


@pytest.mark.parametrize(
    ("model", "scheme", "expected"),
    [
        ("lens", None, "lens"),
        ("lens", "general", "lens"),
        ("lens", "twitter", "lens-benchmarks"),
        ("lens", "semeval", "lens-benchmarks"),
        ("umas", "twitter", "umas"),
    ],
)
def test_a_scheme_selects_among_the_shipped_lenses(home, model, scheme, expected):
    assert find_model(model, scheme).name == expected


def test_an_unknown_scheme_is_rejected():
    with pytest.raises(UserError, match="general, twitter, semeval"):
        find_model("lens", "reviews")


def test_a_users_model_keeps_its_convention_and_a_name_that_now_ships(home, tiny_lens):
    directory = shutil.copytree(tiny_lens, home / "models" / "lens-benchmarks")
    assert find_model("lens-benchmarks", "twitter").directory == directory
    assert [info.shipped for info in list_models() if info.name == "lens-benchmarks"] == [False]
    assert find_model("lens", "twitter").shipped
