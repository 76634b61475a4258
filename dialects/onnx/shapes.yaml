# Shapes, and ops that only move elements.

Identity:
  body: input
Shape:
  body: |
    let rank = data.rank() as i64;
    let bound = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    Tensor::from_sizes(data.shape().get(bound(start)..end.map_or(data.rank(), bound)).unwrap_or_default())
Size:
  body: Tensor::from_sizes([data.numel()]).reshape(Dims::scalar())
Reshape:
  widens: false
  body: data.reshape(shapes::new_shape(data, shape.sizes("shape"), allowzero != 0))
Flatten:
  widens: false
  body: shapes::matrix(input, axis)
Squeeze:
  widens: false
  body: shapes::squeeze(data, axes.map(|axes| axes.constants("axes")))
Unsqueeze:
  widens: false
  body: |
    let axes = axes.constants("axes");
    let mut axes = distinct_axes(&axes, data.rank() + axes.len());
    axes.sort_unstable();
    axes.into_iter().fold(data, Tensor::unsqueeze)
Transpose:
  widens: false
  body: data.permute(&perm.unwrap_or_else(|| (0..data.rank() as i64).rev().collect()))
Expand:
  widens: false
  body: input.expand(shapes::broadcast(input.shape(), shape.counts("shape")))
Tile:
  widens: false
  body: aten::repeat(input, with_length(repeats.counts("repeats"), input.rank(), "repeats"))
Concat:
  widens: false
  body: aten::cat(inputs, axis)
Split:
  widens: false
  body: |
    let count = num_outputs.map_or(outputs.len(), |count| count as usize);
    if count != outputs.len() {
        refuse!("`num_outputs` is {count}, but it has {} outputs", outputs.len());
    }
    let sizes = split.map(|split| with_length(split.counts("split"), count, "split"));
    shapes::split(input, axis, sizes.unwrap_or_else(|| shapes::equal_parts(input.size(axis), count, num_outputs.is_some())))
Slice:
  widens: false
  body: shapes::slice(data, starts, ends, axes, steps)
Pad:
  widens: false
  body: |
    let fill = constant_value.filter(|fill| !fill.numel().is(0)).or(value.map(|value| Tensor::scalar(value, data.dtype())));
    let axes = axes_or_all(axes.map(|axes| axes.constants("axes")), data.rank());
    shapes::pad(data, &axes, with_length(pads.sizes("pads"), 2 * axes.len(), "pads"), &mode, fill)
CenterCropPad:
  widens: false
  body: |
    let axes = axes_or_all(axes, input_data.rank());
    let sizes = with_length(shape.counts("shape"), axes.len(), "shape");
    axes.into_iter().zip(sizes).fold(input_data, |x, (axis, size)| {
        let kept = size.min(x.size(axis));
        let (cropped, before) = (x.narrow(axis, (x.size(axis) - kept) / 2, kept), (size - kept) / 2);
        shapes::padded(cropped, &[axis], [before, size - kept - before].into(), 0)
    })
DepthToSpace:
  widens: false
  body: |
    let ([n, c, h, w], b) = (sizes_of(input, "input"), positive(blocksize, "blocksize"));
    let blocks = match one_of(&mode, &["DCR", "CRD"], "mode") {
        0 => input.reshape([n, b, b, c / (b * b), h, w]).permute(&[0, 3, 4, 1, 5, 2]),
        _ => input.reshape([n, c / (b * b), b, b, h, w]).permute(&[0, 1, 4, 2, 5, 3]),
    };
    blocks.reshape([n, c / (b * b), h * b, w * b])
SpaceToDepth:
  widens: false
  body: |
    let ([n, c, h, w], b) = (sizes_of(input, "input"), positive(blocksize, "blocksize"));
    let order = [[0, 3, 5, 1, 2, 4], [0, 1, 3, 5, 2, 4]][one_of(&mode, &["DCR", "CRD"], "mode")];
    input.reshape([n, c, h / b, b, w / b, b]).permute(&order).reshape([n, c * b * b, h / b, w / b])
Trilu:
  widens: false
  body: shapes::triangle(input, k, upper != 0)
