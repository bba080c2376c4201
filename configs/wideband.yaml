# OFDM under impulses: the same weights on time samples, and on subcarriers as the paper would
# apply them. The DFT spreads an impulse over all subcarriers, where no weight can reject it.
seed: 0
trials: {cpu: 8, gpu: 512, tpu: 512}
iterations: 3000
step_size: 7e-3
array: [4, 2]
subcarriers: 64
bandwidth_hz: 100e6
carrier_hz: 28e9
snr_db: 0
channel: {type: geometric, paths: 4, max_delay_ns: 100}
training: {type: dft}
noise: {type: bernoulli_gaussian, probability: 0.1, variance_ratio: 100}
estimators:
  lms: {type: lms}
  rff_mcc, subcarriers: {type: rff_mcc, features: exact, error_domain: beamspace}
  rff_mcc, time: {type: rff_mcc, features: exact}
  auto_mcc, subcarriers: {type: auto_mcc, error_domain: beamspace}
  auto_mcc, time: {type: auto_mcc}
sweep:
  noise.timing: [sample, continuous]   # impulses on the samples, or between them
