# What the number of random features does, up to the exact limit, in Scenario 2 at 20 dB.
seed: 0
trials: {cpu: 16, gpu: 256, tpu: 256}
iterations: 5000
array: [8, 4]
snr_db: 20
step_size: 7e-3
channel: {type: geometric, paths: 2}
training: {type: dft}
noise: {type: bernoulli_gaussian, probability: 0.01, variance_ratio: 100}
estimators:
  lms: {type: lms}
  exact limit: {type: rff_mcc, features: exact, kernel_scale: 1}
  rff_mcc: {type: rff_mcc, kernel_scale: 1}
sweep:
  estimators.rff_mcc.features: [1, 4, 16, 64, 256, 1024]
