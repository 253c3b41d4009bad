import pytest

from aspectlens.annotations.startup import open_store
from aspectlens.services.categories.definitions import load_categories
from aspectlens.services.categories.taxonomy import Taxonomy
from tests.collection.helpers import store_analysis


@pytest.fixture
def store(home):
    opened = open_store(home, f"sqlite:///{home / 'aspectlens.db'}")
    yield opened
    opened.close()


@pytest.fixture
def analyse(tmp_path_factory):
    def store_posts(posts, categories=None, **status):
        job = store_analysis(tmp_path_factory.mktemp("analysis"), posts, **status)
        if categories:
            job.save_taxonomy(Taxonomy.from_definitions(load_categories(categories)))
        return job

    return store_posts
