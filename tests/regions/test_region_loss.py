import random

import numpy as np
import torch

from aspectlens.models.layers.region_loss import build_region_targets, compute_region_nll


def test_every_box_of_an_aspect_is_a_target():
    boxes = [(0.0, 0.0, 0.25, 0.25), (0.75, 0.5, 1.0, 0.75)]
    (allowed,), (spread,) = build_region_targets([(boxes, True)], 4)
    assert allowed.nonzero()[0].tolist() == [0, 11]
    np.testing.assert_allclose(spread[[0, 11]], 0.5)


def test_only_labelled_aspects_have_a_loss():
    targets = build_region_targets([((), None), ((), False), ((), True)], 2)
    log_attention = torch.tensor([[0.05, 0.05, 0.05, 0.05, 0.8]] * 3).log()
    losses = compute_region_nll(log_attention, *map(torch.from_numpy, targets))
    np.testing.assert_allclose(losses, [0, -np.log(0.8), -np.log(0.2)], atol=1e-5)


def test_any_box_gives_a_distribution_inside_its_allowed_regions():
    rng = random.Random(0)
    for _ in range(200):
        x0, y0 = rng.uniform(0, 0.99), rng.uniform(0, 0.99)
        width, height = (10 ** rng.uniform(-6, 0) for _ in range(2))
        box = (x0, y0, min(x0 + width, 1), min(y0 + height, 1))
        (allowed,), (spread,) = build_region_targets([([box], True)], rng.choice([2, 7, 14]))
        assert allowed.max() == 1
        assert allowed[-1] == 0
        assert abs(spread[allowed > 0].sum() - 1) < 1e-5
