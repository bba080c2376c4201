# A trained estimator beside robust_sbl. Copy this file and unrolled.py, and change them.
# The weights are from: mmw-jax train --config learned --estimator unrolled --out unrolled.npz
# To score your own, add --set estimators.unrolled.weights=FILE.npz.
seed: 0
trials: {cpu: 256, gpu: 4096, tpu: 4096}
iterations: 1
array: [8, 4]
training: {type: random_phase, beams: 16}
noise: {type: bernoulli_gaussian, probability: 0.1, variance_ratio: 100}
estimators:
  robust_sbl: {type: robust_sbl}
  unrolled: {type: ./unrolled.py:Unrolled, weights: unrolled.npz}
metrics:
  ber: {type: ber, modulation: 16qam}
sweep:
  snr_db: [0, 5, 10, 15, 20]
