# A fading channel: too small a step lags, and too large a step lets the noise in.
seed: 0
trials: {cpu: 16, gpu: 2048, tpu: 2048}
iterations: 6000
array: [8, 4]
snr_db: 0
data_streams: 1
channel: {type: gauss_markov, paths: 2}
noise: {type: bernoulli_gaussian, probability: 0.1, variance_ratio: 100}
estimators:
  lms: {type: lms}
  rff_mcc: {type: rff_mcc, features: exact}
  auto_mcc: {type: auto_mcc}
sweep:
  channel.coefficient: [0.9999, 0.99]
  step_size: [0.002, 0.005, 0.015, 0.05, 0.15, 0.5]
