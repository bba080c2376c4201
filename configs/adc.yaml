# Few-bit ADCs behind spread beams. Only robust_nomp and the bound know of the quantiser.
seed: 0
trials: {cpu: 128, gpu: 2048, tpu: 2048}
iterations: 1
array: [8, 4]
training: {type: random_phase, beams: 16}
noise: {type: bernoulli_gaussian, probability: 0.1, variance_ratio: 100}
adc: {agc: median}
estimators: [omp, robust_sbl, robust_nomp]
sweep:
  adc.bits: [1, 2, 3, 4, 5, 6]
  snr_db: [10, 20]
