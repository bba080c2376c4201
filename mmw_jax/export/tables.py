"""What both formats hold, and users' labels as MATLAB and TeX take them."""

import collections
import re
import unicodedata
import zlib
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from mmw_jax.results import schema, tables

_GREEK_NAMES = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu mu nu xi pi rho varrho "
    "sigma tau upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_GREEK = dict(zip("αβγδεζηθικλμµνξπρϱστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK_NAMES.split(), strict=True))
_MATH = _GREEK | {"≤": "le", "≥": "ge", "≈": "approx", "∞": "infty", "ℓ": "ell"}
_TEX = {
    **{character: rf"\{character}" for character in "#$%&_{}"},
    **{character: rf"\ensuremath{{\{name}}}" for character, name in _MATH.items()},
    **{character: rf"\ensuremath{{{character}}}" for character in "<>|"},
    "[": "{[}",  # At the start of a row, these two would be arguments of the \\ before it.
    "*": "{*}",
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "−": r"\ensuremath{-}",
}


def tex(text: str) -> str:
    r"""TeX that prints `text` as it was typed.

    >>> print(tex("$x_1$ & 50% μ"))
    \$x\_1\$ \& 50\% \ensuremath{\mu}
    """
    return re.sub(r"-(?=-)", "-{}", " ".join(text.split()).translate(str.maketrans(_TEX)))


def field_names(texts: Sequence[str]) -> list[str]:
    """Distinct names that MATLAB takes as fields, and pgfplots as columns.

    >>> field_names(["noise.probability", "estimators.μ/2.step_size", "5G"])
    ['noise_probability', 'estimators_mu_2_step_size', 'x5G']
    """
    names = [re.sub(r"^(?![A-Za-z])", "x", _ascii(text, "")) for text in texts]
    return _distinct(names, texts, 63)


def file_names(texts: Sequence[str]) -> list[str]:
    """Distinct names that every file system and TeX take.

    >>> file_names(["curve a/b", "curve A b", "curve lms snr_db -2.5"])
    ['curve_a_b_c88ed7e8', 'curve_A_b_775b8dc7', 'curve_lms_snr_db_-2.5']
    >>> file_names(["curve μ-Über", "curve 新"])
    ['curve_mu-Uber', 'curve_u65b0']
    """
    return _distinct([_ascii(text, r".\-") for text in texts], texts, 120)


def _ascii(text: str, also: str) -> str:
    """Greek letters by name, accented ones without the accent, and the rest by code point."""
    letters = unicodedata.normalize("NFKD", text.translate(str.maketrans(_GREEK)))
    coded = "".join(c if c.isascii() else f"u{ord(c):x}" * c.isalpha() for c in letters)
    return re.sub(f"[^A-Za-z0-9{also}]+", "_", coded).strip("_")


def _distinct(names: list[str], texts: Sequence[str], longest: int) -> list[str]:
    """A checksum, unlike a counter, never passes one line's name to another as a sweep grows."""
    counts = collections.Counter(name.lower() for name in names)
    return [
        name
        if counts[name.lower()] == 1 and len(name) <= longest
        else f"{name[: longest - 9]}_{zlib.crc32(text.encode()):08x}"
        for name, text in zip(names, texts, strict=True)
    ]


def summary(results: xr.Dataset) -> pd.DataFrame:
    """The columns of summary.csv, under names that are identifiers."""
    table = tables.flatten(results, tables.summary_columns(results))
    return table.set_axis(field_names(list(table)), axis=1)


def curve(row: pd.Series) -> pd.DataFrame:
    """One row's learning curve, with the columns of curves.csv. A batch estimator's is empty."""
    columns = {column: row[name] for name, column in schema.CURVE_COLUMNS.items()}
    table = pd.DataFrame({"iteration": row.iteration} | columns, dtype=float)
    return table[~np.isnan(row.curve_db)]
