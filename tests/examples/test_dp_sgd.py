import math

import pytest

import dyngraph as dg

pytestmark = pytest.mark.slow  # importing scikit-learn takes a second


def test_each_image_s_gradient_is_clipped_before_the_sum(load, device):
    example = load("dp_sgd")
    model, images = example.make_model().to(device), dg.rand(5, 1, 8, 8, device=device)
    labels, totals = dg.arange(5, device=device), [0] * 6
    for image, label in zip(images, labels, strict=True):
        model.zero_grad()
        dg.nn.functional.cross_entropy(model(image[None]), label[None]).backward()
        assert dg.nn.utils.clip_grad_norm_(model.parameters(), example.CLIP) > example.CLIP
        totals = [total + each.grad for total, each in zip(totals, model.parameters(), strict=True)]
    dg.testing.assert_close(list(example.clipped_sum(model, images, labels).values()), totals)


def test_without_sampling_the_privacy_spent_is_that_of_the_gaussian_mechanism(load):
    example = load("dp_sgd")
    expected = min(10 * order / (2 * 4**2) - math.log(example.DELTA) / (order - 1) for order in range(2, 256))
    assert example.privacy_spent(4, 10, 1 - 1e-12) == pytest.approx(expected)
    assert example.privacy_spent(4, 10, 0.1) < expected / 5


def test_it_learns_the_digits_through_the_noise(launch):
    assert float(launch("dp_sgd", "--steps", 60).split()[-1]) > 0.7
