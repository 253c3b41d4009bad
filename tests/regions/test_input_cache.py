import time
from concurrent.futures import ThreadPoolExecutor

from aspectlens.models.encoders.image_runtime import cache_by_input


def test_concurrent_calls_with_one_input_compute_it_once():
    computed_inputs = []

    def embed_prompt(prompt, thread_count):
        computed_inputs.append(prompt)
        time.sleep(0.1)
        return prompt.upper()

    cached = cache_by_input(embed_prompt, 4)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(cached, ["dog", "dog", "cat"], [1, 2, 1]))
    assert results == ["DOG", "DOG", "CAT"]
    assert sorted(computed_inputs) == ["cat", "dog"]
