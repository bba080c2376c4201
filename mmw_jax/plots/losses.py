"""The loss curve of a training."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mmw_jax.plots import axes, chart, style
from mmw_jax.plots.chart import Axis, Chart, Look, Panel, Trace

_CURVES = {"training_db": "Training", "held_out_db": "Held out"}


def draw(losses: pd.DataFrame) -> Figure:
    """Both losses against the step, with a mark on the weights that were kept."""
    steps, traces, legend = losses.step.to_numpy(float), [], []
    for number, (column, name) in enumerate(_CURVES.items()):
        look = Look(*style.look(number), size=3)
        traces.append(Trace("result", steps, losses[column].to_numpy(float), look))
        legend.append((look, name))
    best, kept = [losses.held_out_db.fillna(np.inf).argmin()], Look(dashes=None, marker="o", size=8)
    traces.append(Trace("marks", steps[best], traces[-1].y[best], kept))
    upright = Axis("Mean MSE of the points (dB)", axes.span(losses[list(_CURVES)], least=1))
    panel = Panel(traces, Axis("Step", axes.span(steps)), upright)
    return chart.draw(Chart([panel], [[*legend, (kept, "Kept")]]))
