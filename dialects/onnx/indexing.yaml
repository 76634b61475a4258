# Reads and writes at positions that a tensor gives. Negative ones count from the end.

Gather:
  widens: false
  body: |
    match indices.known_sizes().filter(|_| indices.rank() == 0) {
        Some(index) => data.select(data.axis(axis), index[0]),
        None => data.take(axis, indices),
    }
GatherElements:
  widens: false
  body: aten::gather(data, axis, indexing::wrapped(indices, data.size(axis)), false)
GatherND:
  widens: false
  body: |
    let batch = usize::try_from(batch_dims).ok().filter(|&batch| batch < indices.rank());
    let batch = batch.unwrap_or_else(|| refuse!("`batch_dims` is out of range: {batch_dims}"));
    let leading = (0..batch).map(|axis| Tensor::range(indices.size(axis)).along(axis, indices.rank() - 1));
    aten::index_tensor(data, leading.chain(indexing::coordinates(indices)).collect::<Vec<_>>())
Scatter:
  widens: false
  body: indexing::scatter(data, axis, indices, updates, "none")
ScatterElements:
  widens: reduction != "none"
  body: indexing::scatter(data, axis, indices, updates, &reduction)
ScatterND:
  widens: reduction != "none"
  body: indexing::scatter_slices(data, indices, updates, &reduction)
TensorScatter:
  widens: false
  body: |
    let mut places = positions(update, axis);
    if let Some(starts) = write_indices {
        places = places + starts.along(0, update.rank());
    }
    if one_of(&mode, &["linear", "circular"], "mode") == 1 {
        places = aten::remainder_tensor(places, past_cache.size(axis));
    }
    aten::scatter_src(past_cache, axis, places.expand(update.shape()), update)
NonZero:
  body: aten::nonzero(x).transpose(0, 1)
Compress:
  widens: false
  body: |
    let kept = aten::nonzero(condition.of_rank(1..=1, "condition")).select(1, 0);
    axis.map_or_else(|| input.reshape([input.numel()]).take(0, kept), |axis| input.take(axis, kept))
ReverseSequence:
  widens: false
  body: |
    let (times, lengths) = (positions(input, time_axis), sequence_lens.along(batch_axis, input.rank()));
    aten::gather(input, time_axis, times.less(lengths).choose(lengths - times - 1, times).expand(input.shape()), false)
ai.onnx.ml.ArrayFeatureExtractor:
  widens: false
  body: aten::index_select(aten::atleast_2d(x), -1, y.reshape([y.numel()]))
