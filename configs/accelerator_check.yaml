# For `mmw-jax benchmark --config accelerator_check --backend cpu,gpu`. At 60 dB, a back end that
# multiplied in TF32 or bfloat16 would put a false floor far above the CPU's.
trials: 64
iterations: 1000
step_size: 0.05
estimators:
  lms: {type: lms}
  mcc: {type: mcc}
  rff_mcc: {type: rff_mcc}
  exact: {type: rff_mcc, features: exact}
sweep:
  training:
    dft: {type: dft}
    hybrid: {type: hybrid, beams: 32}
  snr_db: [20, 60]
