# The batch estimators on one compressive block: 256 measurements of a 1,024-entry channel.
seed: 0
trials: {cpu: 64, gpu: 2048, tpu: 2048}
iterations: 1
array: [8, 4]
data_streams: 2
training: {type: random_phase, beams: 16}
noise: {type: bernoulli_gaussian, probability: 0.1, variance_ratio: 100}
estimators: [ls, lmmse, omp, sbl, robust_sbl, robust_nomp, oracle_ls]
sweep:
  snr_db: [-10, 0, 10, 20, 30]
