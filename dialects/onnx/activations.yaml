# Activations, and softmax.

Relu:
  body: aten::relu(x)
LeakyRelu:
  body: aten::leaky_relu(x, alpha)
PRelu:
  body: |
    // Before opset 7, a vector has one slope for each channel.
    let slope = aligned(slope, x, (opset < 7 && slope.rank() == 1 && x.rank() > 1).then_some(1));
    x.less(0).choose(x * slope, x)
ThresholdedRelu:
  body: x.greater(alpha).choose(x, 0)
Elu:
  body: aten::elu(x, alpha, 1, 1)
Selu:
  body: aten::elu(x, alpha, gamma, 1)
Celu:
  body: aten::celu(x, alpha)
Sigmoid:
  body: aten::sigmoid(x)
HardSigmoid:
  body: (x * alpha + beta).clamp(0, 1)
HardSwish:
  body: aten::hardswish(x)
Swish:
  body: swish(x, alpha)
SwiGLU:
  body: swish(a, alpha) * b
Gelu:
  body: aten::gelu(x, approximate)
GeGLU:
  body: aten::gelu(a, approximate) * b
Mish:
  body: aten::mish(x)
Softplus:
  body: aten::softplus(x, 1, 40)
Softsign:
  body: input / (aten::abs(input) + 1)
Shrink:
  body: |
    let x = input.to(input.dtype().or_float());
    x.less(-lambd).choose(x + bias, x.greater(lambd).choose(x - bias, 0)).to(input.dtype())

Softmax:
  body: over_rows(input, axis, opset, |x, axis| aten::softmax_int(x, axis, None))
LogSoftmax:
  body: over_rows(input, axis, opset, |x, axis| reduce::log_softmax(x, axis))
Hardmax:
  body: over_rows(input, axis, opset, |x, axis| positions(x, axis).equals(aten::argmax(x, axis, true)).to(x.dtype()))

Dropout:
  body: |
    let training_mode = training_mode.or((is_test == Some(0)).then(|| Tensor::scalar(true, DType::Bool)));
    let kind = if opset < 10 { data.dtype() } else { DType::Bool };
    match training_mode.filter(|mode| mode.known_number() != Some(0.0)) {
        // Before opset 12 this mask has no stated value, and ONNX Runtime leaves it empty.
        None => vec![data, Tensor::full(data.shape(), opset >= 12, kind)],
        Some(mode) => {
            let ratio = mode.choose(ratio.unwrap_or_else(|| Tensor::scalar(0.5, DType::F32)), 0);
            let mask = seeded(seed, || aten::rand(data.shape(), DType::F32, None, None, None)).at_least(ratio);
            vec![(mask.choose(data, 0) / (-ratio + 1)).to(data.dtype()), mask.to(kind)]
        }
    }
