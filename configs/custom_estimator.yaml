# An estimator of your own beside two built-in ones. Copy this file and custom_estimator.py.
trials: {cpu: 16, gpu: 2048, tpu: 2048}
iterations: 5000
snr_db: 10
noise: {type: bernoulli_gaussian, probability: 0.1, variance_ratio: 100}
estimators:
  lms: {type: lms}
  rff_mcc: {type: rff_mcc}
  # LMS runs first, as a narrow weight would stall on the large errors of a zero start.
  cauchy: {type: ./custom_estimator.py:Cauchy, warm_start: 1000}
sweep:
  estimators.cauchy.width: [0.5, 1, 2]
