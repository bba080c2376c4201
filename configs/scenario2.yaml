# The paper's Scenario 2 (figures 3 and 4): rare, strong impulses.
# The width of mcc is from: mmw-jax tune --config scenario2 --key estimators.mcc.kernel_gamma --trials 8
# It is the 64×64 link's, and safe on both. Figure 3 takes the 32×32 link's own, 1.09e-3.
seed: 0
trials: {cpu: 32, gpu: 2048, tpu: 2048}
iterations: 5000
step_size: 7e-3
channel: {type: geometric, paths: 2}
training: {type: dft}
noise: {type: bernoulli_gaussian, probability: 0.01, variance_ratio: 100}
estimators:
  lms: {type: lms}
  mcc: {type: mcc, kernel_gamma: 2.75e-4}
  rff_mcc: {type: rff_mcc, features: 64, kernel_scale: 1}
sweep:
  array: [[8, 4], [8, 8]]   # the 32×32 link and the 64×64 link
  snr_db: [20, 25, 30]
