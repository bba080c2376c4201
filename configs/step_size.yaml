# The paper's figure 7: step sizes on both sides of 2/λ_max and of the printed 8/λ_max.
# With these beams λ_max = 1. The paper states no SNR for this figure.
seed: 0
trials: {cpu: 32, gpu: 512, tpu: 512}
iterations: 500
array: [8, 4]
snr_db: 20
channel: {type: geometric, paths: 2}
training: {type: dft}
noise: {type: bernoulli_gaussian, probability: 0.1, variance_ratio: 50}
estimators:
  lms: {type: lms}
  rff_mcc: {type: rff_mcc, features: 64, kernel_scale: 1}
sweep:
  step_size: [0.1, 1, 1.9, 1.98, 2.02, 2.1, 4, 7.5, 8.5, 12]
