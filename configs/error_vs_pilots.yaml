# A filter and four batch estimators on the same 1 to 64 blocks of 1,024 measurements.
seed: 0
trials: {cpu: 32, gpu: 2048, tpu: 2048}
array: [8, 4]
snr_db: 10
training: {type: dft}
noise: {type: bernoulli_gaussian, probability: 0.1, variance_ratio: 100}
estimators:
  ls: {type: ls}
  # With a step of 1/n, lms would equal ls.
  auto_mcc: {type: auto_mcc, step_size: 1, schedule: {type: harmonic, half_life: 1}}
  omp: {type: omp}
  robust_sbl: {type: robust_sbl}
  robust_nomp: {type: robust_nomp}
sweep:
  iterations: [1, 4, 16, 64]
