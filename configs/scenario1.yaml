# The paper's Scenario 1 (figures 1 and 2): frequent, mild impulses.
# The widths of mcc are from: mmw-jax tune --config scenario1 --key estimators.mcc.kernel_gamma --trials 8
seed: 0
trials: {cpu: 16, gpu: 512, tpu: 512}
iterations: 12000
step_size: 3e-3
channel: {type: geometric, paths: 2}
training: {type: dft}
noise: {type: bernoulli_gaussian, probability: 0.1, variance_ratio: 10}
estimators:
  lms: {type: lms}
  mcc: {type: mcc}
  rff_mcc: {type: rff_mcc, features: 64, kernel_scale: 1}
  ls: {type: ls}
sweep:
  link:
    32x32: {array: [8, 4], estimators.mcc.kernel_gamma: 1.09e-3}
    64x64: {array: [8, 8], estimators.mcc.kernel_gamma: 2.75e-4}
  snr_db: [20, 25, 30]
