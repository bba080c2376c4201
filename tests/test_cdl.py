"""The CDL models against what their tables imply."""

import tomllib
from importlib import resources

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mmw_jax import Scenario
from mmw_jax.channels import Cdl
from mmw_jax.draws import trial_key

TABLES = tomllib.loads((resources.files("mmw_jax.channels") / "cdl.toml").read_text("utf-8"))
OFFSETS = np.concatenate([TABLES["ray_offsets"], np.negative(TABLES["ray_offsets"])])


def correlation(model, rx, tx, hertz):
    """E[H·H*] between entries so many (columns, rows) and Hz apart, for 30 ns of delay spread.

    Under random coupling, the four angles of a ray are independent within its cluster.
    """
    table, total, power = TABLES[model], 0, 0
    rows = [(row, table["spreads"]) for row in table["clusters"]]
    for (delay, power_db, *angles), spreads in rows + [
        (r, [0] * 4) for r in table["line_of_sight"]
    ]:
        aod, aoa, zod, zoa = np.radians(np.array(angles)[:, None] + np.outer(spreads, OFFSETS))

        def end(azimuth, zenith, step):
            cosine = step[0] * np.outer(np.sin(zenith), np.sin(azimuth)).T + step[1] * np.cos(
                zenith
            )
            return np.exp(-1j * np.pi * cosine).mean()

        turn = np.exp(-2j * np.pi * hertz * delay * 30e-9)
        total += 10 ** (power_db / 10) * turn * end(aoa, zoa, rx) * np.conj(end(aod, zod, tx))
        power += 10 ** (power_db / 10)
    return total / power


@pytest.mark.parametrize(
    ("model", "rays", "k_factor_db"),
    [("A", 460, None), ("B", 460, None), ("C", 480, None), ("D", 261, 13.3), ("E", 281, 22)],
)
def test_the_rays_have_the_stated_delay_spread_and_line_of_sight(model, rays, k_factor_db):
    link = Scenario.create(array=2).link
    paths = eqx.filter_jit(Cdl(model, 55.0).rays)(trial_key(0, 0), link)
    powers, delays = np.abs(paths.gains) ** 2 / 4, np.asarray(paths.delays_ns)
    assert len(powers) == rays and powers.sum() == pytest.approx(1, rel=1e-5)
    assert (powers @ delays**2 - (powers @ delays) ** 2) ** 0.5 == pytest.approx(55, rel=0.01)
    if k_factor_db:  # Of the first cluster, as the standard's TDL-D and TDL-E state it.
        assert 10 * np.log10(powers[-1] / powers[:20].sum()) == pytest.approx(k_factor_db, abs=1e-3)


@pytest.mark.parametrize(
    "model", [pytest.param(m, marks=[pytest.mark.slow] * (m != "C")) for m in "ABCDE"]
)
def test_antennas_and_subcarriers_correlate_as_the_tables_imply(model):
    settings = {"array": (2, 2), "subcarriers": 4, "bandwidth_hz": 20e6}
    scenario = Scenario.create(**settings, channel={"type": "cdl", "model": model})
    draw = jax.jit(jax.vmap(lambda trial: scenario.truth(scenario.init(trial))))
    channels = np.asarray(draw(jnp.arange(2000)))
    found = np.mean(channels * channels[:, :1, :1, :1].conj(), axis=0)
    expected = [
        correlation(model, divmod(rx, 2), divmod(tx, 2), 5e6 * k)
        for k, rx, tx in np.ndindex(4, 4, 4)
    ]
    # Four standard errors of 2,000 draws.
    np.testing.assert_allclose(found.ravel(), expected, atol=0.09)
    assert abs(channels.mean()) < 0.09
