# Each kind of estimator on the same 64 blocks, without impulses and with them.
# The filters' steps fall as 1/n, which suits a still channel. Compare them by final_mse_db.
seed: 0
trials: {cpu: 32, gpu: 2048, tpu: 2048}
iterations: 64
array: [8, 4]
snr_db: 10
step_size: 1
training: {type: dft}
noise: {type: bernoulli_gaussian, variance_ratio: 100}
estimators:
  ls: {type: ls}
  lms: {type: lms, schedule: &fast {type: harmonic, half_life: 1}}
  auto_kalman: {type: auto_kalman}
  auto_mcc: {type: auto_mcc, schedule: *fast}
  # Two blocks of LMS bring the error within reach of a weight with a fixed scale. Each scale and
  # half-life is the best on a coarse grid, with impulses and at another seed.
  sign: {type: sign, schedule: *fast, warm_start: 2}
  huber: {type: huber, threshold: 1, schedule: &slow {type: harmonic, half_life: 2}, warm_start: 2}
  mcc: {type: mcc, kernel_gamma: 0.1, schedule: *slow, warm_start: 2}
  generalized_mcc: {type: generalized_mcc, kernel_gamma: 0.03, schedule: *fast, warm_start: 2}
  rff_mcc: {type: rff_mcc, kernel_scale: 3, schedule: *slow, warm_start: 2}
  lmmse: {type: lmmse}
  omp: {type: omp}
  sbl: {type: sbl}
  robust_sbl: {type: robust_sbl}
  robust_nomp: {type: robust_nomp}
  oracle_ls: {type: oracle_ls}
sweep:
  noise.probability: [0, 0.1]
