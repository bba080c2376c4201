"""The engine on 3 SNRs × 3 estimators: nine times the workload's trials."""

from benchmarks.contenders.engine import measure_config
from benchmarks.workload import Inputs, Measurement, Workload


def measure(workload: Workload, inputs: Inputs) -> Measurement:
    settings = workload.config()
    settings["estimators"] |= {"lms": {}, "mcc": {}}
    settings["sweep"] = {"snr_db": [settings.pop("snr_db"), 25, 30]}
    return measure_config(settings)
