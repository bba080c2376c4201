# The paper's Scenario 3 (figures 5 and 6): Scenario 2's 64×64 link with more paths.
# The widths of mcc are from: mmw-jax tune --config scenario3 --key estimators.mcc.kernel_gamma --trials 8
seed: 0
trials: {cpu: 16, gpu: 512, tpu: 512}
iterations: 5000
array: [8, 8]
step_size: 7e-3
channel: {type: geometric}
training: {type: dft}
noise: {type: bernoulli_gaussian, probability: 0.01, variance_ratio: 100}
estimators:
  lms: {type: lms}
  mcc: {type: mcc}
  rff_mcc: {type: rff_mcc, features: 64, kernel_scale: 1}
sweep:
  scatterers:
    four: {channel.paths: 4, estimators.mcc.kernel_gamma: 3.62e-4}
    five: {channel.paths: 5, estimators.mcc.kernel_gamma: 3.91e-4}
  snr_db: [20, 25, 30]
