# The paper's figures 8 and 9: the floor against SNR, for three strengths of the impulses.
# The widths of mcc are from: mmw-jax tune --config snr_variance_ratio --key estimators.mcc.kernel_gamma --trials 2
seed: 0
trials: {cpu: 4, gpu: 96, tpu: 96}   # a floor averages over all coefficients, so few will do
iterations: 12000
step_size: 3e-3
channel: {type: geometric, paths: 2}
training: {type: dft}
noise: {type: bernoulli_gaussian, probability: 0.1}
estimators:
  lms: {type: lms}
  mcc: {type: mcc}
  rff_mcc: {type: rff_mcc, features: 64, kernel_scale: 1}
  ls: {type: ls}
sweep:
  link:
    32x32: {array: [8, 4], estimators.mcc.kernel_gamma: 1.09e-3}
    64x64: {array: [8, 8], estimators.mcc.kernel_gamma: 2.75e-4}
  noise.variance_ratio: [10, 50, 100]
  snr_db: [0, 5, 10, 15, 20, 25, 30]
