"""What to say about a key that its section does not have."""

from mmw_jax.arrays import Dictionary
from mmw_jax.config import catalog
from mmw_jax.config.problems import suggest
from mmw_jax.estimators import Estimator, Schedule
from mmw_jax.experiment import Experiment

# The paper's symbols and other tools' names, which no spelling check would lead to their keys.
_SYNONYMS = {
    "mu": ("step_size",),
    "μ": ("step_size",),
    "learning_rate": ("step_size",),
    "snr": ("snr_db",),
    "p": ("probability",),
    "gamma": ("variance_ratio", "kernel_gamma"),
    "γ": ("variance_ratio", "kernel_gamma"),
    "beta": ("kernel_scale",),
    "β": ("kernel_scale",),
    "eta": ("paths",),
    "n_g": ("features",),
    "antennas": ("array",),
    "runs": ("trials",),
}
_PLACES = {Estimator: "estimators.<label>", Schedule: "estimators.<label>.schedule"}


def meant(name: str, allowed: list[str]) -> str:
    """The allowed key, dotted or not, that `name` is a synonym of; or else `name`."""
    keys = _SYNONYMS.get(name, ())
    return next((other for other in allowed if other.rpartition(".")[2] in keys), name)


def message(name: str, cls: type, kind: type) -> str:
    """For the key `name` in a section of the class `cls`, which is of the base class `kind`."""
    allowed = list(catalog.settings(cls))
    owner = "" if cls in (Experiment, Dictionary) else f" for {catalog.type_name(cls)}"
    if name in vars(cls) and not catalog.is_built_in(cls):
        return f"is no setting of {cls.__name__} until it is annotated, as in '{name}: float = 1'."
    text = f"unknown key{owner}. {suggest(meant(name, allowed), allowed)}"
    return text if meant(name, allowed) in allowed else f"{text} {_advice(name, kind)}".strip()


def _advice(name: str, kind: type) -> str:
    if ":" in name:
        return "A colon needs a space after it."
    if name.isdigit():
        return "A comma is no part of a number: write 0.5, not 0,5."
    if "." in name:
        return "Dotted keys belong under 'sweep'; here, nest them."
    if kind in catalog.KINDS and (owners := _owners(name, kind)):
        return f"It is a key of {', '.join(owners)}."
    if name in catalog.settings(Experiment):
        return "It belongs at the top level."
    if name in catalog.settings(Dictionary):
        return "It belongs under 'dictionary'."
    places = [_PLACES.get(k, k.__name__.lower()) for k in catalog.KINDS if _owners(name, k)]
    return f"It may belong under '{places[0]}'." if places else ""


def _owners(name: str, kind: type) -> list[str]:
    keys = {name, *_SYNONYMS.get(name, ())}
    return [k for k, cls in catalog.built_in(kind).items() if keys & set(catalog.settings(cls))]
