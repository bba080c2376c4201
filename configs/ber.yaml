# Bit error rate with 16-QAM, after one compressive block of pilots at the same SNR.
# The beams gain about 29 dB, so it is the estimate that decides where the errors end.
seed: 0
trials: {cpu: 512, gpu: 16384, tpu: 16384}
iterations: 1
array: [8, 4]
training: {type: random_phase, beams: 16}
noise: {type: bernoulli_gaussian, probability: 0.1, variance_ratio: 100}
estimators: [lmmse, omp, robust_sbl, robust_nomp]
metrics:
  ber: {type: ber, modulation: 16qam, symbols: 256}
sweep:
  snr_db: [-10, -5, 0, 5, 10, 15]
