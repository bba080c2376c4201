"""A table and a plot of benchmark records, from one machine or from several."""

from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd

Record = dict[str, Any]


def frame(records: list[Record]) -> pd.DataFrame:
    parts = [
        pd.DataFrame(record["rows"]).assign(
            machine=f"{record['machine']}, JAX {record['versions']['jax']}"
        )
        for record in records
    ]
    return pd.concat(parts).drop_duplicates(["machine", "case", "contender"], keep="last")


def table(records: list[Record]) -> str:
    titles = {
        "trials": "trials",
        "trials_per_second": "trials/s",
        "nanoseconds": "ns",
        "engine_ratio": "engine ×",
        "compile_seconds": "compile s",
        "peak_megabytes": "peak MB",
        "peak_share": "of peak",
        "floor_gap_db": "floor gap dB",
    }
    texts = []
    for machine, rows in frame(records).groupby("machine", sort=False):
        shown = rows.set_index(["case", "contender"])[list(titles)].rename(columns=titles)
        texts.append(f"{machine}\n{shown.to_string(float_format='{:.4g}'.format, na_rep='')}")
    legend = "trials/s: of 5,000 iterations. ns: per coefficient and iteration."
    return "\n\n".join([*texts, legend])


def plot(records: list[Record], path: Path) -> None:
    machines = list(
        frame(records).query("contender != 'engine_sweep'").groupby("machine", sort=False)
    )
    heights = [1.2 + 0.3 * rows.case.nunique() for _, rows in machines]
    figure, panels = plt.subplots(
        len(machines),
        figsize=(7, sum(heights) + 0.6),
        height_ratios=heights,
        sharex=True,
        squeeze=False,
        layout="constrained",
    )
    names = list(dict.fromkeys(frame(records).query("contender != 'engine_sweep'").contender))
    handles = {}
    for panel, (machine, rows) in zip(panels[:, 0], machines, strict=True):
        for name, own in rows.groupby("contender", sort=False):
            index = names.index(name)
            style = {"marker": "os^Dv"[index % 5], "color": f"C{index}", "linestyle": ""}
            (handles[name],) = panel.plot(
                own.trials_per_second, own.case, **style, fillstyle="none" if index else "full"
            )
        panel.set(xscale="log", title=machine, ylim=(rows.case.nunique() - 0.5, -0.5))
        panel.grid(alpha=0.3)
    panels[-1, 0].set_xlabel("Trials of 5,000 iterations per second")
    figure.legend(
        handles.values(),
        handles.keys(),
        loc="outside lower center",
        ncols=5,
        frameon=False,
        columnspacing=0.8,
        handletextpad=0.1,
    )
    figure.savefig(path, dpi=130)
    plt.close(figure)
