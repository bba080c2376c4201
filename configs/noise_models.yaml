# The filter's weights, each with its default settings, under five kinds of noise.
# The three mixtures have the same power, 10 dB above the background.
seed: 0
trials: {cpu: 16, gpu: 2048, tpu: 2048}
iterations: 4000
array: [8, 4]
snr_db: 10
step_size: 0.02
estimators:
  lms: {type: lms}
  sign: {type: sign}
  huber: {type: huber}
  generalized_mcc: {type: generalized_mcc}
  rff_mcc: {type: rff_mcc}
  auto_mcc: {type: auto_mcc}
sweep:
  noise_model:
    Gaussian: {noise: {type: gaussian}}
    Bernoulli: {noise: {type: bernoulli_gaussian, probability: 0.1, variance_ratio: 91}}
    class A: {noise: {type: middleton_class_a, impulsive_index: 0.1, gaussian_ratio: 0.1111}}
    bursts: {noise: {type: markov_bursts, probability: 0.1, variance_ratio: 91, burst_length: 4096}}
    α-stable: {noise: {type: alpha_stable, alpha: 1.5}}
