# Error against SNR on 3GPP's CDL channels, from one compressive block of OFDM symbols.
# A and C have no line of sight, and D has a strong one.
seed: 0
trials: {cpu: 6, gpu: 256, tpu: 256}
iterations: 1
array: [8, 4]
subcarriers: 16
bandwidth_hz: 100e6
carrier_hz: 28e9
channel: {type: cdl, delay_spread_ns: 30}
training: {type: random_phase, beams: 16}
noise: {type: bernoulli_gaussian, probability: 0.1, variance_ratio: 100}
estimators:
  ls: {type: ls}
  sw_omp: {type: sw_omp}
  robust_nomp: {type: robust_nomp, max_paths: 16}   # these channels would fill the default 40, slowly
  robust_lmmse: {type: robust_lmmse}
sweep:
  channel.model: [A, C, D]
  snr_db: [-10, 0, 10, 20]
