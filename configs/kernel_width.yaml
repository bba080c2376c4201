# What the kernel's width does to the floor and the settling time, in Scenario 2 at 20 dB.
# A narrower kernel also slows the filter, so LMS with smaller steps runs beside it.
seed: 0
trials: {cpu: 16, gpu: 256, tpu: 256}
iterations: 20000
array: [8, 4]
snr_db: 20
step_size: 7e-3
channel: {type: geometric, paths: 2}
training: {type: dft}
noise: {type: bernoulli_gaussian, probability: 0.01, variance_ratio: 100}
estimators:
  lms: {type: lms}
  mcc: {type: mcc}
  rff_mcc: {type: rff_mcc, features: 64}
  warm_mcc: {type: mcc, warm_start: 700}   # about as long as LMS takes to settle
sweep:
  estimators.lms.step_size: [7e-3, 5e-3, 4e-3, 3e-3, 2e-3, 1e-3]
  estimators.mcc.kernel_gamma: &widths [1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100]
  estimators.warm_mcc.kernel_gamma: *widths
  estimators.rff_mcc.kernel_scale: [1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100]
