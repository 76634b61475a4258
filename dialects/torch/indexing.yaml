# Reading and writing at positions that tensors give. See helpers/indexing.rs.
# A negative position counts from the end only in the ops where eager PyTorch lets it.

# Reading

gather:
  body: |
    let index = index_tensor(index, "index");
    require_covers(self, index, Some(dim), "self");
    self.view(index.shape(), |i| point_of_rank(i, self.rank()).with(dim, index.at(i).checked(self.size(dim))))
  ignores: [sparse_grad]
index_select:
  body: |
    let index = index_vector(index);
    if self.rank() == 0 {
        require_equal(index.numel(), 1, "for a 0-d tensor, the index counts");
    }
    let shape = self.shape().with(dim, index.numel());
    self.view(shape, |i| i.with(dim, index.at([i.at(dim)]).checked(self.size(dim))))
take:
  body: index_tensor(index, "index").map(|position| self.flat(position.checked_from_either_end(self.numel())))
take_along_dim:
  body: |
    let Some(dim) = dim else {
        return aten::gather(self.reshaped([self.numel()]), 0, indices.reshaped([indices.numel()]), false);
    };
    let indices = index_tensor(indices, "indices").of_rank(self.rank()..=self.rank(), "indices");
    let shape = broadcast_shapes([self.shape().with(dim, 1), indices.shape()]);
    // PyTorch takes these positions modulo the size.
    let length = self.size(dim);
    let wrapped = indices.map(|position| (position.to_index() % length).into());
    aten::gather(self.broadcast_to(shape.with(dim, length)), dim, wrapped.broadcast_to(shape), false)
"index.Tensor, _unsafe_index.Tensor":
  body: |
    let selection = Selection::new(self.shape(), &indices);
    self.view(selection.shape(), |i| selection.source(i))
"index.Tensor_hacked_twin, _unsafe_index.Tensor_hacked_twin":
  body: aten::index_tensor(self, indices)
_unsafe_masked_index:
  body: |
    let selection = Selection::new(self.shape(), &indices);
    let selected = map(selection.shape(), |i| self.at_or(selection.nearest_source(i), fill));
    let shape = broadcast_shapes([selected.shape(), mask.shape()]);
    map(shape, |i| mask.at_broadcast(i, shape).select(selected.at_broadcast(i, shape), fill.to(self.dtype())))

# Writing single elements

scatter.src:
  body: Update::Replace.elements(self, dim, index, src, true)
scatter.value:
  body: aten::scatter_src(self, dim, index, full(index.shape(), value, self.dtype()))
scatter.reduce:
  body: Update::named(&reduce, &["add", "multiply"]).elements(self, dim, index, src, true)
scatter.value_reduce:
  body: aten::scatter_reduce(self, dim, index, full(index.shape(), value, self.dtype()), reduce)
scatter_add:
  body: Update::ADD.elements(self, dim, index, src, true)
scatter_reduce.two:
  body: |
    let update = Update::named(&reduce, &["sum", "prod", "mean", "amax", "amin", "max", "min"]);
    update.elements(self, dim, index, src, include_self)
put:
  body: |
    let index = index_tensor(index, "index");
    let values = source_for(self, source).reshaped(index.shape());
    let target = |i| self.shape().unflatten(index.at(i).checked_from_either_end(self.numel()));
    Update::adding_if(accumulate).apply(self, values, true, &target)
masked_scatter:
  body: |
    let shape = broadcast_shapes([self.shape(), bool_mask(mask).shape()]);
    let (base, source) = (self.broadcast_to(shape), source_for(self, source));
    let chosen = Compaction::of(mask.broadcast_to(shape));
    require(chosen.total().at_most(source.numel()), "`source` has fewer elements than the mask selects");
    map(shape, |i| {
        let position = i.flatten(shape);
        let before = chosen.counts.at_or([position - 1], 0);
        chosen.counts.at([position]).greater(before).guard(source.flat(before.to_index()), base.at(i))
    })

# Writing slices

index_copy:
  body: Update::Replace.slices(self, dim, index, source, true)
index_add:
  body: Update::ADD.slices(self, dim, index, source * alpha.to(source.dtype()), true)
index_reduce:
  body: Update::named(&reduce, &["prod", "mean", "amax", "amin"]).slices(self, dim, index, source, include_self)
index_fill.int_Scalar:
  body: |
    let (index, length) = (index_vector(index), self.size(dim));
    self.scatter(at_least_rank(self, 1).shape().with(dim, index.numel()), |i, _| {
        let place = i.with(dim, index.at([i.at(dim)]).checked_from_either_end(length));
        (true.into(), place.head(self.rank()), value.to(self.dtype()))
    })
index_fill.int_Tensor:
  body: aten::index_fill_int_scalar(self, dim, index, value.of_rank(0..=0, "value").item())
"index_put, _unsafe_index_put, _index_put_impl":
  body: put_at_indices(self, &indices, values, accumulate)
  ignores: [unsafe]
"index_put.hacked_twin, _unsafe_index_put.hacked_twin":
  body: aten::index_put(self, indices, values, accumulate)
_unsafe_masked_index_put_accumulate:
  body: |
    let selection = Selection::new(self.shape(), &indices);
    let shape = selection.shape();
    let (mask, values) = (mask.broadcast_to(shape), source_for(self, values).broadcast_to(shape));
    self.scatter(shape, |i, old| {
        let target = selection.nearest_source(i);
        (mask.at(i).to(DType::Bool) & target.inside(self.shape()), target, old + values.at(i))
    })

# Embeddings

embedding:
  body: |
    let (weight, indices) = (weight.of_rank(2..=2, "weight"), index_tensor(indices, "indices"));
    map(indices.shape().then([weight.size(1)]), |i| {
        weight.at([indices.at(i.without(-1)).checked(weight.size(0)), i.at(-1)])
    })
  ignores: [padding_idx, scale_grad_by_freq, sparse]
embedding_renorm:
  body: |
    let rows = self.of_rank(2..=2, "self").size(0);
    let is_used = aten::index_fill_int_scalar(full([rows], false, DType::Bool), 0, indices.reshaped([indices.numel()]), true);
    with_limited_norms(norm_operand(self, None), 0, norm_type, max_norm.into(), |row| is_used.at([row]))

# Sizes that the data decides. See helpers/compaction.rs.

"nonzero, argwhere":
  body: |
    let found = Compaction::of(self);
    let positions = found.positions();
    index_matrix(&found.coordinates_of(positions), positions.numel())
nonzero_numpy:
  body: Compaction::of(at_least_rank(self, 1)).coordinates()
where:
  same_as: nonzero_numpy
nonzero_static:
  body: |
    let found = Compaction::of(self);
    let positions = found.first_positions(size);
    let matrix = index_matrix(&found.coordinates_of(positions), positions.numel());
    map(matrix.shape(), |i| positions.at([i[0]]).less(0).select(fill_value, matrix.at(i)))
masked_select:
  body: |
    let shape = broadcast_shapes([self.shape(), bool_mask(mask).shape()]);
    let source = self.broadcast_to(shape);
    Compaction::of(mask.broadcast_to(shape)).positions().map(|position| source.flat(position.to_index()))
_unique2:
  body: |
    let (values, groups, sizes) = distinct(self, None, true);
    (values, if_asked(return_inverse, groups), if_asked(return_counts, sizes))
  ignores: [sorted]
_unique:
  body: |
    let (values, groups, _) = distinct(self, None, true);
    (values, if_asked(return_inverse, groups))
  ignores: [sorted]
unique_dim:
  body: distinct(self, Some(dim), true)
  ignores: [sorted, return_inverse, return_counts]
unique_dim_consecutive:
  body: distinct(self, Some(dim), false)
  ignores: [return_inverse, return_counts]
unique_consecutive:
  body: |
    let (values, groups, sizes) = distinct(self, dim, false);
    (values, if_asked(return_inverse || dim.is_some(), groups), if_asked(return_counts || dim.is_some(), sizes))
repeat_interleave.Tensor:
  body: |
    let ends = piece_ends(repeats.of_rank(1..=1, "repeats"), "repeats");
    let total = ends.at_or([ends.numel() - 1], 0);
    let length = output_size.unwrap_or_else(|| extent(total, 0, SymInt::MAX_SIZE));
    require(total.equals(length), "`output_size` is not the sum of `repeats`");
    ends_passed(ends, length).to(repeats.dtype())
repeat_interleave.self_Tensor:
  body: |
    let (x, dim) = dim.map_or_else(|| (self.reshaped([self.numel()]), 0), |dim| (self, dim));
    let repeats = repeats.of_rank(0..=1, "repeats").broadcast_to([x.of_rank(1..=usize::MAX, "self").size(dim)]);
    aten::index_select(x, dim, aten::repeat_interleave_tensor(repeats, output_size))
repeat_interleave.self_int:
  body: |
    let (x, dim) = dim.map_or_else(|| (self.reshaped([self.numel()]), 0), |dim| (self, dim));
    require(repeats.at_least(0), "`repeats` must not be negative");
    let length = x.of_rank(1..=usize::MAX, "self").size(dim) * repeats;
    require_equal(length, output_size.unwrap_or(length), "the repeated size and `output_size`");
    x.view(x.shape().with(dim, length), |i| i.with(dim, i.at(dim) / repeats.max(1)))
bincount:
  body: |
    if !self.of_rank(1..=1, "self").dtype().is_integer() {
        refuse!("only integers can be counted, found {}", self.dtype());
    }
    require(minlength.at_least(0), "`minlength` must not be negative");
    let weights = match weights.filter(|_| !self.numel().is(0)) {
        Some(weights) => if weights.dtype() == DType::F32 { weights } else { weights.to(DType::F64) },
        None => full(self.shape(), 1, DType::I64),
    };
    let bins = full([bin_count(self).max(minlength)], 0, weights.dtype());
    aten::index_add(bins, 0, self.to(DType::I64), weights, 1)
combinations:
  body: |
    let length = self.of_rank(1..=1, "self").numel();
    require((0..=20).contains(&r), "`r` must be from 0 to 20");
    if r == 0 {
        return full([0], 0, self.dtype());
    }
    let gap = i64::from(!with_replacement);
    let rises = |i: Dims| i.windows(2).fold(true.into(), |all, pair| (pair[0] + gap).at_most(pair[1]) & all);
    let found = Compaction::of(map(vec![length; r as usize], rises));
    let count = (0..r).fold(SymInt::from(1), |count, k| count * (length + k * (1 - 2 * gap)).max(0) / (k + 1));
    index_matrix(&found.coordinates_of(found.first_positions(count)), count).map(|place| self.at([place.to_index()]))
