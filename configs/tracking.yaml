# A fading channel: the tracker with no settings, against its oracle and against tuned rivals.
# Each rival's value is from: mmw-jax tune --config tracking --key estimators.lms.step_size, and so on.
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
  rls: {type: rls}
  rff_mcc: {type: rff_mcc, features: exact}
  rmcc: {type: rmcc, weight: auto_mcc}
  auto_mcc: {type: auto_mcc}
  proportionate: {type: auto_mcc, proportionate: 0.5}
  auto_kalman: {type: auto_kalman}
  oracle_kalman: {type: oracle_kalman}
sweep:
  channel.coefficient: [0.9999, 0.99]
