"""The clustered delay line models of 3GPP TR 38.901, section 7.7.1."""

import functools
import math
import tomllib
from importlib import resources
from typing import Literal, NamedTuple, final

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from mmw_jax import draws
from mmw_jax.arrays import Link, Paths
from mmw_jax.channels.base import Channel
from mmw_jax.channels.geometric import Nanoseconds
from mmw_jax.operators import Matrix


@final
class Cdl(Channel):
    """CDL-A to E of 3GPP TR 38.901: clusters of 20 rays, with a line of sight in D and E.

    Each trial draws the rays' phases, and how the four angles of a cluster's rays are coupled.
    Both arrays lie in the y–z plane, with isotropic elements of one polarisation. The transmitter
    has the angles of departure, and the mean entry power is 1.
    """

    model: Literal["A", "B", "C", "D", "E"] = "A"
    """The table, from 7.7.1-1 to 7.7.1-5."""
    delay_spread_ns: Nanoseconds = 30.0
    """The RMS delay spread, by which the table's delays are scaled."""

    def init(self, key: PRNGKeyArray, link: Link, trial: Int[Array, ""]) -> Matrix:
        return self.rays(key, link).matrix(link)

    def rays(self, key: PRNGKeyArray, link: Link) -> Paths:
        """The rays of one trial, cluster by cluster, and then the line of sight."""
        table = _table(self.model)
        order = draws.uniform(draws.stream(key, "coupling"), table.clusters.shape).argsort()
        coupled = jnp.take_along_axis(jnp.asarray(table.clusters, float), order, axis=-1)
        angles = jnp.concatenate([coupled.reshape(4, -1), jnp.asarray(table.direct, float)], axis=1)
        azimuths, zeniths = angles[:2], angles[2:]
        tx, rx = jnp.stack([jnp.sin(zeniths) * jnp.sin(azimuths), jnp.cos(zeniths)], axis=-1)
        phases = jnp.exp(2j * jnp.pi * draws.uniform(draws.stream(key, "phases"), (len(tx),)))
        gains = phases * np.sqrt(table.powers * math.prod(link.shape))
        return Paths(gains, rx, tx, self.delay_spread_ns * jnp.asarray(table.delays, float))


class _Table(NamedTuple):
    clusters: np.ndarray
    """AoD, AoA, ZoD and ZoA in radians: 4 × clusters × rays."""
    direct: np.ndarray
    """Those of the line of sight: 4 × 1, or 4 × 0."""
    powers: np.ndarray
    """Of each ray, with a sum of 1."""
    delays: np.ndarray


@functools.cache
def _table(model: str) -> _Table:
    tables = tomllib.loads((resources.files(__package__) / "cdl.toml").read_text("utf-8"))
    spreads, offsets = tables[model]["spreads"], np.outer(tables["ray_offsets"], [1, -1]).ravel()
    clusters, direct = (
        np.reshape(tables[model][k], (-1, 6)) for k in ("clusters", "line_of_sight")
    )
    angles = clusters.T[2:, :, None] + np.outer(spreads, offsets)[:, None]
    powers = np.append(np.repeat(10 ** (clusters[:, 1] / 10) / 20, 20), 10 ** (direct[:, 1] / 10))
    delays = np.append(np.repeat(clusters[:, 0], 20), direct[:, 0])
    return _Table(np.radians(angles), np.radians(direct.T[2:]), powers / powers.sum(), delays)
