# Ops that ONNX Runtime had before ONNX did, or kept after ONNX dropped them.

Affine:
  body: x * alpha + beta
Scale:
  body: input * scale
ScaledTanh:
  body: aten::tanh(input * beta.unwrap_or(1.0)) * alpha.unwrap_or(1.0)
ParametricSoftplus:
  body: aten::softplus(x * beta.unwrap_or(1.0), 1, 40) * alpha.unwrap_or(1.0)
ImageScaler:
  body: plus(input.of_rank(4..=4, "input") * scale, bias.map(|all| Tensor::from_floats(&all).along(1, 4)))
Crop:
  widens: false
  body: |
    let border = with_length(border.unwrap_or(vec![0; 4]), 4, "border");
    let sizes = scale.map(|sizes| with_length(sizes, 2, "scale"));
    [(2, 1), (3, 0)].into_iter().fold(input.of_rank(4..=4, "input"), |x, (axis, side): (usize, usize)| {
        x.narrow(axis, border[side], sizes.map_or(x.size(axis) - border[side] - border[side + 2], |sizes| sizes[axis - 2]))
    })
DynamicSlice:
  widens: false
  body: shapes::slice(data, starts, ends, axes, None)

com.microsoft.CDist:
  body: |
    let squares = svm::squared_distances(a.of_rank(2..=2, "A"), b.of_rank(2..=2, "B"));
    if one_of(&metric, &["sqeuclidean", "euclidean"], "metric") == 0 { squares } else { aten::sqrt(squares) }
com.microsoft.ExpandDims:
  widens: false
  body: x.unsqueeze(axis.constant("axis"))
com.microsoft.GatherND:
  widens: false
  body: aten::index_tensor(data, indexing::coordinates(indices))
com.microsoft.GridSample:
  body: sampling::on_grid(x, grid, &mode, &padding_mode, align_corners)
com.microsoft.Inverse:
  body: aten::linalg_inv(x)
com.microsoft.MatMulInteger16:
  body: a.to(DType::I32).matmul(b.to(DType::I32))
com.microsoft.Pad:
  widens: false
  body: shapes::pad(data, &axes_or_all(None, data.rank()), with_length(pads.sizes("pads"), 2 * data.rank(), "pads"), &mode, value)
com.microsoft.Range:
  body: shapes::range(start.scalar_of("start"), limit.scalar_of("limit"), delta.unwrap_or_else(|| Tensor::scalar(1, start.dtype())).scalar_of("delta"))
com.microsoft.Trilu:
  widens: false
  body: shapes::triangle(x, k, upper != 0)
com.microsoft.UnfoldTensor:
  widens: false
  body: aten::unfold(input, dim, size, step)
com.microsoft.Unique:
  widens: false
  body: |
    let all = indexing::unique(x, None, false);
    vec![all[0], all[2], all[3]]
