# Random numbers. The distributions are PyTorch's; the streams are not.

rand, rand.generator:
  body: random::uniform(size, 0.0, 1.0, dtype.unwrap_or(default_float()))
  ignores: [layout, device, pin_memory, generator]
rand_like, rand_like.generator:
  body: random::uniform(self.shape(), 0.0, 1.0, dtype.unwrap_or(self.dtype()))
  ignores: [layout, device, pin_memory, memory_format, generator]
uniform:
  body: random::uniform(self.shape(), from, to, self.dtype())
  ignores: [generator]
randn, randn.generator:
  body: random::floats(size, dtype.unwrap_or(default_float()), |draw| draw.normal())
  ignores: [layout, device, pin_memory, generator]
randn_like, randn_like.generator:
  body: random::floats(self.shape(), dtype.unwrap_or(self.dtype()), |draw| draw.normal())
  ignores: [layout, device, pin_memory, memory_format, generator]
normal_functional:
  body: aten::normal_tensor_tensor(full(self.shape(), mean, self.dtype()), std, Value::None)
  ignores: [generator]
normal.float_float:
  body: aten::normal_tensor_tensor(full(size, mean, dtype.unwrap_or(default_float())), std, Value::None)
  ignores: [generator, layout, device, pin_memory]
normal.Tensor_Tensor:
  body: |
    let dtype = result_type(&[mean.into_value(), std.into_value()]);
    let [mean, std] = math::broadcast([mean, std], DType::F64);
    random::floats(mean.shape(), dtype, |draw| {
        require(std.at(draw.index).at_least(0), "`std` must not be negative");
        mean.at(draw.index) + std.at(draw.index) * draw.normal()
    })
  ignores: [generator]
normal.Tensor_float, normal.float_Tensor:
  same_as: normal.Tensor_Tensor
log_normal:
  body: |
    require(std > 0.0, "`std` must be positive");
    random::floats(self.shape(), self.dtype(), |draw| (mean + std * draw.normal()).exp())
  ignores: [generator]
exponential:
  body: |
    require(lambd > 0.0, "`lambd` must be positive");
    random::floats(self.shape(), self.dtype(), |draw| draw.exponential() / lambd)
  ignores: [generator]
cauchy:
  body: |
    require(sigma > 0.0, "`sigma` must be positive");
    random::floats(self.shape(), self.dtype(), |draw| median + sigma * ((draw.unit() - 0.5) * std::f64::consts::PI).tan())
  ignores: [generator]
geometric:
  body: |
    require(p > 0.0 && p < 1.0, "`p` must lie between 0 and 1");
    random::sample(self.shape(), |draw| (draw.exponential() / -(-p).ln_1p()).ceil().to(self.dtype()))
  ignores: [generator]
bernoulli:
  body: aten::bernoulli_tensor(self, self, Value::None)
  ignores: [generator]
bernoulli.Tensor:
  body: |
    let p = p.broadcast_to(self.shape());
    random::sample(self.shape(), |draw| draw.chance(p.at(draw.index)).to(self.dtype()))
  ignores: [generator]
bernoulli.p:
  same_as: bernoulli.Tensor

# Integers

randint, randint.generator:
  body: random::integers(size, 0.into(), high.into(), dtype.unwrap_or(DType::I64))
  ignores: [layout, device, pin_memory, generator]
randint.low, randint.low_generator:
  body: random::integers(size, low.into(), high.into(), dtype.unwrap_or(DType::I64))
  ignores: [layout, device, pin_memory, generator]
randint_like, randint_like.generator:
  body: random::integers(self.shape(), 0.into(), high.into(), dtype.unwrap_or(self.dtype()))
  ignores: [layout, device, pin_memory, memory_format, generator]
randint_like.Tensor, randint_like.Tensor_generator:
  body: random::integers(self.shape(), 0.into(), high.item(), dtype.unwrap_or(self.dtype()))
  ignores: [layout, device, pin_memory, memory_format, generator]
randint_like.low_dtype, randint_like.low_generator_dtype:
  body: random::integers(self.shape(), low.into(), high.into(), dtype.unwrap_or(self.dtype()))
  ignores: [layout, device, pin_memory, memory_format, generator]
random:
  body: aten::random_from(self, 0, None, Value::None)
  ignores: [generator]
random.to:
  body: aten::random_from(self, 0, to, Value::None)
  ignores: [generator]
random.from:
  body: random::integers(self.shape(), from.into(), to.unwrap_or(random::whole_limit(self.dtype())).into(), self.dtype())
  ignores: [generator]
randperm, randperm.generator:
  body: sorted_along(random::uniform([n].into(), 0.0, 1.0, DType::F64), 0, false).1.to(dtype.unwrap_or(DType::I64))
  ignores: [layout, device, pin_memory, generator]
multinomial:
  body: random::multinomial(self, num_samples, replacement)
  ignores: [generator]

# Dropout

dropout:
  body: random::dropout(input, input.shape(), p, train)
feature_dropout:
  body: random::dropout(input, random::channels(input), p, train)
alpha_dropout:
  body: random::alpha_dropout(input, input.shape(), p, train)
feature_alpha_dropout:
  body: random::alpha_dropout(input, random::channels(input), p, train)
native_dropout:
  body: |
    if train == Some(false) {
        return (input, full(input.shape(), true, DType::Bool));
    }
    let kept = random::sample(input.shape(), |draw| draw.chance((1.0 - p).into()));
    (aten::native_dropout_backward(input, kept, if p == 1.0 { 0.0 } else { 1.0 / (1.0 - p) }), kept)
native_dropout_backward:
  pointwise: grad_output * mask * scale
  dtype: int_to_float
rrelu:
  body: aten::rrelu_with_noise_functional(self, self, lower, upper, training, Value::None).0
  ignores: [generator]
rrelu_with_noise_functional:
  body: |
    let [lower, upper] = [lower, upper].map(|bound| bound.to(DType::F64));
    require(lower.at_most(upper), "`lower` must not exceed `upper`");
    if !training {
        return (aten::leaky_relu(self, (lower + upper) / 2), noise);
    }
    let slopes = random::floats(self.shape(), self.dtype(), |draw| self.at(draw.index).at_most(0).select(lower + (upper - lower) * draw.unit(), 1));
    (self * slopes, slopes)
  ignores: [generator]
