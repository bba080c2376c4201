"""What a metric provides, and the names of its values in the results."""

import abc
from collections.abc import Mapping
from typing import Any, ClassVar

from jaxtyping import ArrayLike, PRNGKeyArray

from mmw_jax.operators import Matrix
from mmw_jax.parts import Part
from mmw_jax.scenario import Scenario


class Metric(Part):
    """A real number, or several, from each trial's estimate at its last block."""

    is_error_rate: ClassVar[bool] = False
    """Set by one whose values are shares of rare events, to be taken on a logarithmic scale."""

    @abc.abstractmethod
    def measure(
        self, channel: Matrix, estimate: Matrix, scenario: Scenario, key: PRNGKeyArray
    ) -> ArrayLike | Mapping[str, ArrayLike]:
        """One real number from H and Ĥ, both rx × tx, or a mapping from names to several.

        `key` is the same for every estimator in a trial. `scenario.send` passes data through the
        link, from the moment at which the pilots end.
        """


def columns(label: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """A metric's values under their names in the results.

    >>> list(columns("rate", {"outage": 0, "perfect": 7, "value": 6}))
    ['rate', 'rate_outage', 'perfect_rate']
    """
    special = {"value": label, "perfect": f"perfect_{label}"}
    names = sorted(values, key=lambda name: (name != "value", name))
    return {special.get(name, f"{label}_{name}"): values[name] for name in names}
