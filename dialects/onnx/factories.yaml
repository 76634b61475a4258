# Constants, ranges, windows and random numbers.

Constant:
  body: |
    if value_string.is_some() || value_strings.is_some() {
        refuse!("the element type string is not supported");
    }
    (value.or(sparse_value))
        .or(value_int.map(|value| Tensor::from_values(&[], &[value])))
        .or(value_ints.map(|values| Tensor::from_values(&[values.len()], &values)))
        .or(value_float.map(|value| Tensor::from_values(&[], &[value as f32])))
        .or(value_floats.map(|values| Tensor::from_floats(&values)))
        .unwrap_or_else(|| refuse!("it has no value"))
ConstantOfShape:
  body: value.map_or_else(|| Tensor::scalar(0, DType::F32), |value| value.scalar_of("value")).expand(input.counts("input"))
EyeLike:
  body: |
    let x = input.of_rank(2..=2, "input");
    (positions(x, 1) - positions(x, 0)).equals(k).to(dtype.map_or(x.dtype(), dtype_of))
Range:
  ignores: [stash_type]
  body: shapes::range(start.scalar_of("start"), limit.scalar_of("limit"), delta.scalar_of("delta"))
OneHot:
  widens: false
  body: |
    let depth = depth.to(DType::I64).count("depth");
    let indices = indices.to(DType::I64).unsqueeze(axis);
    let indices = if opset < 11 { indices } else { indexing::wrapped(indices, depth) };
    indices.equals(Tensor::range(depth).along(axis, indices.rank())).choose(values.select(0, 1), values.select(0, 0))

HannWindow:
  body: signal::cosine_window(size, periodic, &[0.5, -0.5], output_datatype)
HammingWindow:
  body: |
    let weights = if opset < 29 { [25.0 / 46.0, -21.0 / 46.0] } else { [alpha, -beta] };
    signal::cosine_window(size, periodic, &weights, output_datatype)
BlackmanWindow:
  body: signal::cosine_window(size, periodic, &[0.42, -0.5, 0.08], output_datatype)

# A seed asks for the same numbers in every process, not for given ones.
RandomUniform:
  body: seeded_by_float(seed, || aten::rand(shape, dtype_of(dtype), None, None, None)) * (high - low) + low
RandomUniformLike:
  body: seeded_by_float(seed, || aten::rand(input.shape(), dtype.map_or(input.dtype(), dtype_of), None, None, None)) * (high - low) + low
RandomNormal:
  body: seeded_by_float(seed, || aten::randn(shape, dtype_of(dtype), None, None, None)) * scale + mean
RandomNormalLike:
  body: seeded_by_float(seed, || aten::randn(input.shape(), dtype.map_or(input.dtype(), dtype_of), None, None, None)) * scale + mean
Bernoulli:
  body: seeded_by_float(seed, || aten::bernoulli_tensor(input, input, None)).to(dtype.map_or(input.dtype(), dtype_of))
Multinomial:
  body: seeded_by_float(seed, || aten::multinomial(aten::softmax_int(input, -1, None), sample_size, true, None)).to(dtype_of(dtype))
