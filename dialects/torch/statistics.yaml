# Reductions over groups (helpers/segments.rs), and differences and covariance (helpers/differences.rs).

# Bags and segments

"_embedding_bag, _embedding_bag_forward_only":
  body: Bags::new(weight, indices, offsets, include_last_offset, padding_idx).reduce(mode, per_sample_weights)
  ignores: [scale_grad_by_freq, sparse]
embedding_bag:
  same_as: _embedding_bag
embedding_bag.padding_idx:
  body: |
    let padding = padding_idx.map_or((-1).into(), |row| Element::from(row).checked_from_either_end(weight.size(0)));
    Bags::new(weight, indices, offsets, include_last_offset, padding).reduce(mode, per_sample_weights)
  ignores: [scale_grad_by_freq, sparse]
segment_reduce:
  body: |
    let offsets = match (offsets, lengths, indices) {
        (Some(offsets), _, None) => offsets,
        (None, Some(lengths), None) => segment_offsets(lengths, data.size(axis), r#unsafe),
        _ => refuse!("segments must be given by `lengths` or `offsets`"),
    };
    reduced_segments(data, &reduce, offsets, axis, initial)

# Histograms

histc:
  body: counts_in_even_bins(self, bins, min, max)
histogram.bins_tensor:
  body: (histogram_between(self.reshaped([self.numel(), 1.into()]), &[bins], weight, density), bins)
histogram.bin_ct:
  body: |
    let edges = even_edges(self.reshaped([self.numel(), 1.into()]), &[bins], range);
    aten::histogram_bins_tensor(self, edges[0], weight, density)
histogramdd.TensorList_bins:
  body: (histogram_between(self, &bins, weight, density), bins)
  ignores: [range]
histogramdd:
  body: aten::histogramdd_tensorlist_bins(self, even_edges(self, &bins, range), None, weight, density)
histogramdd.int_bins:
  body: aten::histogramdd(self, vec![bins; piece_count(self.size(-1)) as usize], range, weight, density)
_histogramdd_bin_edges:
  body: even_edges(self, &bins, range)
  ignores: [weight, density]
_histogramdd_from_bin_cts:
  body: aten::histogramdd(self, bins, range, weight, density).0
_histogramdd_from_bin_tensors:
  body: histogram_between(self, &bins, weight, density)

# Differences

diff:
  body: |
    let parts: Vec<Tensor> = [prepend, Some(self), append].into_iter().flatten().collect();
    if n == 0 { self } else { differences(&parts, n, dim) }
gradient.scalarint:
  body: gradients(self, dim.map(|dim| vec![dim]), |count| vec![Spacing::Even(spacing.unwrap_or(1.into())); count], edge_order)
gradient.array:
  body: aten::gradient_scalararray(self, 1, dim, edge_order)
gradient.scalararray:
  body: gradients(self, Some(dim), |count| vec![Spacing::Even(spacing); count], edge_order)
gradient.scalarrayint:
  body: gradients(self, dim.map(|dim| vec![dim]), |_| spacing.into_iter().map(Spacing::Even).collect(), edge_order)
gradient.scalarrayarray:
  body: gradients(self, Some(dim), |_| spacing.into_iter().map(Spacing::Even).collect(), edge_order)
gradient.tensorarrayint:
  body: gradients(self, dim.map(|dim| vec![dim]), |_| spacing.into_iter().map(Spacing::At).collect(), edge_order)
gradient.tensorarray:
  body: gradients(self, Some(dim), |_| spacing.into_iter().map(Spacing::At).collect(), edge_order)
"trapezoid.x, trapz.x":
  body: trapezoid_rule(y, Spacing::At(x), dim, false)
trapezoid.dx:
  body: trapezoid_rule(y, Spacing::Even(dx), dim, false)
trapz.dx:
  same_as: trapezoid.dx
cumulative_trapezoid.x:
  body: trapezoid_rule(y, Spacing::At(x), dim, true)
cumulative_trapezoid.dx:
  body: trapezoid_rule(y, Spacing::Even(dx), dim, true)

# Covariance. That of one variable is a 0-d tensor.

cov:
  body: |
    let (matrix, dtype) = covariance(self, correction, fweights, aweights);
    aten::squeeze(matrix.to(dtype))
corrcoef:
  body: |
    let (matrix, dtype) = covariance(self, 1, None, None);
    let deviation = |variable| matrix.at([variable, variable]).sqrt();
    let ratios = map(matrix.shape(), |i| matrix.at(i) / deviation(i[0]) / deviation(i[1]));
    aten::squeeze(ratios.map(|ratio| ratio.map_parts(|part| part.maximum(-1).minimum(1)).to(dtype)))
