# What a real radio costs each estimator, after one compressive block of pilots (32 slots).
# No estimator is told of the impairments or of the arrays' errors, so each meets a floor.
seed: 0
trials: {cpu: 64, gpu: 2048, tpu: 2048}
iterations: 1
array: [8, 4]
training: {type: random_phase, beams: 16}
noise: {type: bernoulli_gaussian, probability: 0.1, variance_ratio: 100}
impairments:
  frequency_offset: {cycles_per_slot: 0}
  phase_noise: {variance_per_slot: 0}
estimators: [omp, robust_sbl, robust_nomp]
sweep:
  radio:
    ideal: {}
    offset: {impairments.frequency_offset.cycles_per_slot: 1e-3}
    phase noise: {impairments.phase_noise.variance_per_slot: 1e-3}
    calibration: {calibration: {gain_db: 0.5, phase_deg: 5}}
  snr_db: [0, 10, 20, 30]
