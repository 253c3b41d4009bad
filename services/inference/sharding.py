"""The processes of `accelerate launch`, and bulk prediction over them."""

import atexit
import gc
import os
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, islice, zip_longest

from aspectlens.annotations.schema import Post

GATHER_POST_COUNT = 1024  # Each process predicts this many before the main one gathers them.


def is_sharded() -> bool:
    """Read from the environment, so that a single process need not import torch."""
    return int(os.environ.get("WORLD_SIZE") or 1) > 1 and "MASTER_ADDR" in os.environ


def is_main_process() -> bool:
    return not is_sharded() or os.environ.get("RANK") == "0"


@cache
def register_process_group_cleanup() -> None:
    """Call before joining the group. Gloo's threads abort a process that they outlive,
    and they end only when nothing refers to their group.
    """
    if not is_sharded():
        return
    import torch.distributed.nn  # Imported later, its default arguments would hold the group.

    @atexit.register
    def destroy_process_group() -> None:
        gc.collect()  # A trained model's wrapper holds it too.
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()


def predict_sharded(
    posts: Iterable[Post], predict: Callable[[Iterable[Post]], Iterator[Post]]
) -> Iterator[Post]:
    """Each process reads all posts and predicts its shard. The main one yields all, in order."""
    if not is_sharded():
        yield from predict(posts)
        return
    from accelerate import PartialState
    from accelerate.utils import gather_object

    from aspectlens.services.inference.loader import get_device_name

    register_process_group_cleanup()
    state = PartialState(cpu=get_device_name() == "cpu")  # It gives each process its own GPU.
    predictions = predict(islice(posts, state.process_index, None, state.num_processes))
    while any(shards := gather_object([list(islice(predictions, GATHER_POST_COUNT))])):
        if state.is_main_process:
            yield from filter(None, chain.from_iterable(zip_longest(*shards)))
