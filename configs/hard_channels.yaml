# One compressive block of channels that are less and less like two paths.
# The ray-traced channels' credit is in data/README.md.
seed: 0
trials: {cpu: 32, gpu: 2048, tpu: 2048}
iterations: 1
array: [8, 4]
snr_db: 20
training: {type: random_phase, beams: 16}
noise: {type: bernoulli_gaussian, probability: 0.01, variance_ratio: 100}
estimators: [lmmse, omp, robust_sbl, robust_nomp]
sweep:
  case:
    8 paths: {channel.paths: 8}
    24 paths: {channel.paths: 24}
    correlated: {channel.correlation: 0.5}
    ray-traced: {channel: {type: file, path: data/munich_32x32.npy}}
