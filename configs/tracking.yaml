# A fading channel: the tracker with no settings, against its oracle and against tuned rivals.
# Each value in the sweep is from `mmw-jax tune --config tracking --trials 4 --key …`, on other draws.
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
  case:
    a = 0.9999:
      channel.coefficient: 0.9999
      estimators.lms.step_size: 0.00479
      estimators.rls.forgetting: 0.99597
      estimators.rff_mcc.step_size: 0.0125
      estimators.rmcc.forgetting: 0.9871
      estimators.auto_mcc.step_size: 0.0147
      estimators.proportionate.step_size: 0.00667
    a = 0.99:
      channel.coefficient: 0.99
      estimators.lms.step_size: 0.0318
      estimators.rls.forgetting: 0.9695
      estimators.rff_mcc.step_size: 0.103
      estimators.rmcc.forgetting: 0.884
      estimators.auto_mcc.step_size: 0.108
      estimators.proportionate.step_size: 0.0435
