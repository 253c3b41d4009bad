from importlib.resources import files

import numpy as np

from aspectlens.annotations.schema import Aspect, Post
from aspectlens.services.inference.predictor import predict


def predict_aspect(text, phrase, image_name):
    start = text.index(phrase)
    post = Post(
        text=text,
        picture=str(files("sklearn.datasets.images") / image_name),
        aspects=[Aspect(start=start, end=start + len(phrase))],
    )
    (prediction,) = predict([post], given=True, attention=True, wait_for_export=True)
    return prediction.aspects[0]


def test_scenery_is_found_in_its_part_of_the_image():
    sky, trees = (
        predict_aspect("Look at the sky above those trees", phrase, "china.jpg").attention
        for phrase in ("sky", "trees")
    )
    assert min(sky.in_picture, trees.in_picture) > 0.5
    assert np.sum(sky.grid[:7]) > 0.5 > np.sum(trees.grid[:7])


def test_absent_things_and_abstract_terms_are_not_pictured():
    for phrase in ("pizza", "service"):
        aspect = predict_aspect(f"The {phrase} was awful", phrase, "flower.jpg")
        assert aspect.attention.in_picture < 0.5


def test_the_sentence_does_not_move_an_overlay_and_the_image_does_not_move_polarity():
    first, second = (
        predict_aspect(text, "flower", "flower.jpg")
        for text in ("The flower was great", "ugh, my flower died AGAIN #fail")
    )
    assert first.attention.in_picture > 0.5
    assert first.attention == second.attention
    assert not any(first.picture_shift.values())
