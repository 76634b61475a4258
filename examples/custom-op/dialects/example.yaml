example::softcap:
  pointwise: (x / cap).tanh() * cap
  dtype: int_to_float
