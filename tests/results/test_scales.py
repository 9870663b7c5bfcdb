import numpy as np
import pytest

from birdint_models.report import scales


@pytest.mark.parametrize("seed", range(20))
def test_breaks_are_bounded_in_number_increasing_and_distinctly_labelled(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 50)
    values = np.exp(rng.normal(rng.uniform(-40, 40), rng.choice([0, 0.1, 3, 30]), size))
    values[rng.random(size) < seed / 19] = 0
    for scale in (
        scales.build_abundance_scale(values),
        scales.build_difference_scale(values * rng.choice([-1, 1], size)),
    ):
        assert 1 <= len(scale.breaks) <= 8 and np.all(np.diff(scale.breaks) > 0)
        assert len(set(scale.ticks)) + 1 == len(set(scale.colours)) == len(scale.breaks) + 1


def test_difference_scale_is_white_at_zero_and_blue_for_gain():
    scale = scales.build_difference_scale([-1, 0, 0.3, 1])
    zero_rgb, gain_rgb = (
        bytes.fromhex(scale.colours[i][1:]) for i in np.digitize([0, 1], scale.breaks)
    )
    assert min(zero_rgb) > 240 and gain_rgb[2] > gain_rgb[0]
