# Scenario 2's noise on 32 ray-traced street channels at 28 GHz. Their credit is in data/README.md.
# The width of mcc is tuned on nothing: no coefficient's power can exceed 1,024, so 3/1,024 never stalls.
seed: 0
trials: {cpu: 32, gpu: 2048, tpu: 2048}
iterations: 5000
array: [8, 4]
step_size: 7e-3
channel: {type: file, path: data/munich_32x32.npy, axes: sample rx tx, normalize: sample}
training: {type: dft}
noise: {type: bernoulli_gaussian, probability: 0.01, variance_ratio: 100}
estimators:
  lms: {type: lms}
  mcc: {type: mcc, kernel_gamma: 2.93e-3}
  rff_mcc: {type: rff_mcc, features: 64, kernel_scale: 1}
sweep:
  snr_db: [10, 20, 30]
