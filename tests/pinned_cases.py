"""Small runs of every estimator, channel, training design and noise model.

`python tests/pinned_cases.py` writes their numbers to data/pinned.json. They come from releases:
commit 70809f2 for `LATER`, and 6e0cb45 for the rest. Name cases to write only those, and do so only
for a change that is meant to move their numbers. The rate is pinned only where the data meet
nothing but Gaussian noise, since the releases left out every other stage.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import mmw_jax
from mmw_jax.trial import even_iterations

PINNED = Path(__file__).parent / "data" / "pinned.json"
VARIABLES = [
    "trial_mse",
    "trial_nmse",
    "trial_final_mse",
    "theory_db",
    "paper_eq30_db",
    "crb_db",
    "spectral_efficiency",
    "perfect_spectral_efficiency",
    "trial_ber",
    "trial_perfect_ber",
    "trial_clipped",
]
BASE = {
    "seed": 3,
    "trials": 4,
    "iterations": 60,
    "rx_array": [3, 2],
    "tx_array": 5,
    "rf_chains": 5,
    "snr_db": 15,
    "step_size": 0.08,
    "noise": {"probability": 0.05},
    "estimators": ["lms", "ls"],
}
FILTERS = ["lms", "mcc", "rff_mcc", "auto_mcc", "huber", "sign", "generalized_mcc"]
BATCH = ["ls", "lmmse", "omp", "sbl", "robust_sbl", "robust_nomp", "oracle_ls"]
PHASES = {"type": "random_phase", "rx_beams": 5, "tx_beams": 4}
OPTIONS = {
    "exact": {"type": "rff_mcc", "features": "exact", "kernel_scale": 2, "warm_start": 10},
    "kept": {"type": "rff_mcc", "features": 8, "redraw_features": False},
    "harmonic": {"type": "lms", "schedule": {"type": "harmonic", "half_life": 9}, "momentum": 0.5},
    "falling": {"type": "huber", "schedule": {"type": "exponential"}, "zero_attraction": 0.01},
}
TRACKERS = ["auto_kalman", "oracle_kalman", "rls", "rmcc"]
FADING = {"type": "gauss_markov", "coefficient": 0.99}
BAND = {"subcarriers": 4, "bandwidth_hz": 2e9, "channel": {"max_delay_ns": 1}}
FEW = {"iterations": 3, "training": PHASES}
WIENER = {"robust_lmmse": {"rank": 16}}
BER = {"ber": {"modulation": "16qam", "symbols": 300, "snr_db": 0}}
LATER = {
    "wideband": BAND | {"estimators": ["lms", "rff_mcc", "auto_mcc", "auto_kalman", "ls"]},
    "wideband_batch": BAND | FEW | {"estimators": ["sw_omp", "omp", "oracle_ls", "lmmse"]},
    "wideband_paths": BAND | FEW | {"estimators": ["robust_nomp"]},
    "wideband_noise": BAND | {"noise": {"hits": "all_chains", "timing": "continuous"}},
    "cdl": BAND | FEW | {"channel": {"type": "cdl", "model": "D"}, "estimators": WIENER},
    "wiener_redrawn": FEW | {"training": PHASES | {"redraw": True}, "estimators": WIENER},
    "correlated_paths": FEW | {"channel": {"correlation": 0.6}, "estimators": ["robust_nomp"]},
    "adc": FEW | {"adc": {"bits": 3, "agc": "median"}, "estimators": ["robust_nomp", "omp"]},
    "adc_rms": BAND | {"adc": {"bits": 10, "agc": "rms"}, "metrics": BER},
    "trackers": {"channel": FADING, "estimators": TRACKERS},
    "trackers_mixed": {"channel": FADING, "estimators": TRACKERS, "training": PHASES},
    "trackers_redrawn": {"training": PHASES | {"redraw": True}, "estimators": TRACKERS[:2]},
    "ber": {"metrics": BER, "rf_chains": 2},
    "gaussian_rates": {"noise": "gaussian", "data_streams": 2, "rf_chains": 3},
    "wideband_rates": BAND | {"noise": "gaussian", "data_streams": 2, "metrics": BER},
}
CASES = {
    **LATER,
    **{name: {"estimators": [name]} for name in FILTERS},
    **{name: {"estimators": [name], "iterations": 4, "training": PHASES} for name in BATCH},
    "options": {"estimators": OPTIONS},
    "long": {"iterations": 1237, "estimators": ["mcc"]},
    "rates": {"data_streams": 2, "rf_chains": 3},
    "float64": {"snr_db": 150},
    "fixed": {"observations": "fixed", "snr_reference": "total"},
    "oversampled": {"dictionary": {"oversampling": 2}, "step_size": 0.01},
    "angles": {"dictionary": {"spacing": "angle"}},
    "on_grid": {"channel": {"paths": 3, "on_grid": True}},
    "correlated": {"channel": {"correlation": 0.7}},
    "gauss_markov": {"channel": {"type": "gauss_markov", "coefficient": 0.99}, "data_streams": 1},
    "correlated_fading": {"channel": {"type": "gauss_markov", "correlation": 0.4}},
    "file": {"channel": {"type": "file", "path": "channels.npy"}},
    "hybrid": {"training": {"type": "hybrid"}, "rf_chains": 3},
    "hybrid_redrawn": {"training": {"type": "hybrid", "redraw": True}},
    "random_phase": {"training": PHASES | {"phase_bits": 2}},
    "random_phase_redrawn": {"training": PHASES | {"redraw": True}},
    **{
        name: {"noise": {"type": name}, "estimators": ["lms", "huber"]}
        for name in ("gaussian", "alpha_stable", "markov_bursts", "middleton_class_a")
    },
    "recording": {"noise": {"type": "recording", "path": "noise.npy"}},
}


def numbers(name, folder):
    """A case's variables, as nested lists."""
    random = np.random.RandomState(0)
    np.save(folder / "channels.npy", random.normal(size=(3, 6, 5, 2)) @ [1, 1j])
    np.save(folder / "noise.npy", random.standard_t(3, size=(1500, 2)) @ [1, 1j])
    (folder / "case.yaml").write_text(json.dumps(BASE | CASES[name]))
    results = mmw_jax.run(folder / "case.yaml", quiet=True)
    even = results.iteration.isin(even_iterations((BASE | CASES[name])["iterations"])).values
    curves = {key: results[key][:, even][:, ::12] for key in ("curve_db", "curve_theory_db")}
    found = {key: results[key] for key in VARIABLES if key in results} | curves
    return {key: value.values.tolist() for key, value in found.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        new = {name: numbers(name, Path(scratch)) for name in sys.argv[1:] or CASES}
    cases = json.loads(PINNED.read_text()) | new
    lines = [f'"{name}": {json.dumps(found)}' for name, found in cases.items()]
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
