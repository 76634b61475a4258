# Ops whose result shares memory with `self`, always or sometimes.
#
# `inverse` gives `self` after its view was overwritten with `new`. A view that may repeat an
# element has none: a write through it is scattered by position, once it is known not to overlap.

alias, detach, lift_fresh, resolve_conj, resolve_neg, contiguous, cpu, cuda, pin_memory:
  view: self
  inverse: new
  ignores: [memory_format, device]

positive:
  view: |
    require(self.dtype() != DType::Bool, "`+` is not defined on a bool tensor");
    self
  inverse: new

prim::data, prims::view_of:
  view: a
  inverse: new

# Reshaping

view, _unsafe_view:
  view: self.reshaped(infer_shape(size, self.numel()))
  inverse: reshape(new, size(self))

reshape:
  view: aten::view(self, shape)
  inverse: reshape(new, size(self))

view_as, reshape_as:
  view: aten::view(self, other.shape())
  inverse: reshape(new, size(self))

ravel:
  view: aten::view(self, [self.numel()])
  inverse: reshape(new, size(self))

flatten.using_ints:
  view: aten::view(self, merged(self.shape(), start_dim, end_dim))
  inverse: reshape(new, size(self))

prims::collapse_view:
  view: aten::view(a, merged(a.shape(), start, end))
  inverse: reshape(new, size(a))

unflatten.int:
  view: aten::view(self, divided(self.shape(), dim, sizes))
  inverse: reshape(new, size(self))

prims::split_dim:
  view: aten::view(a, divided(a.shape(), dim, [outer_length, (-1).into()].into()))
  inverse: reshape(new, size(a))

unsqueeze:
  view: self.view(self.shape().inserted(dim, 1), |i| i.without(dim))
  inverse: squeeze_dim(new, dim)

squeeze:
  view: squeezed(self, &(0..self.rank()).collect::<Vec<_>>())
  inverse: reshape(new, size(self))

squeeze.dim:
  view: squeezed(self, &[dim])
  inverse: reshape(new, size(self))

squeeze.dims:
  view: squeezed(self, &dim)
  inverse: reshape(new, size(self))

prims::squeeze:
  view: aten::squeeze_dims(a, dimensions)
  inverse: reshape(new, size(a))

atleast_1d:
  view: at_least_rank(self, 1)
  inverse: reshape(new, size(self))

atleast_2d:
  view: at_least_rank(self, 2)
  inverse: reshape(new, size(self))

atleast_3d:
  view: at_least_rank(self, 3)
  inverse: reshape(new, size(self))

atleast_1d.Sequence:
  body: tensors.into_iter().map(aten::atleast_1d).collect()

atleast_2d.Sequence:
  body: tensors.into_iter().map(aten::atleast_2d).collect()

atleast_3d.Sequence:
  body: tensors.into_iter().map(aten::atleast_3d).collect()

view.dtype:
  view: reinterpreted(self, dtype)
  inverse: view_dtype(new, prim::dtype(self))

prims::view_of_dtype:
  same_as: view.dtype

# Reordering dimensions

permute:
  view: self.permuted(&dims)

prims::transpose:
  same_as: permute

transpose.int:
  view: self.view(self.shape().swap(dim0, dim1), |i| i.swap(dim0, dim1))
  inverse: transpose_int(new, dim0, dim1)

swapaxes, swapdims:
  same_as: transpose.int

t:
  view: aten::transpose_int(self.of_rank(0..=2, "self"), 0, -1)
  inverse: t(new)

matrix_H, matrix_H.a:
  view: |
    require(self.rank() != 1, "`self` must be a matrix, found a vector");
    aten::t(self.conjugate())
  inverse: matrix_h(new)

mH, mH.a, adjoint:
  view: aten::mt(self.conjugate())
  inverse: mh(new)

mT, mT.a:
  view: if self.rank() == 0 { self } else { aten::transpose_int(self, -2, -1) }
  inverse: mt(new)

numpy_T, numpy_T.a:
  view: aten::permute(self, (0..self.rank()).rev().collect::<Vec<_>>())
  inverse: numpy_t(new)

movedim.intlist, moveaxis.intlist:
  view: aten::permute(self, moved_order(self.rank(), &source, &destination))
  inverse: movedim_intlist(new, destination, source)

movedim.int, moveaxis.int:
  view: aten::permute(self, moved_order(self.rank(), &[source], &[destination]))
  inverse: movedim_int(new, destination, source)

# Parts

slice.Tensor:
  view: |
    let slice = Slice::new(self, dim, start, end, step);
    if slice.is_whole() { self } else { self.view(slice.shape, |i| slice.source(i)) }
  inverse: slice_scatter(self, new, dim, start, end, step)

narrow:
  view: self.narrowed(dim, narrow_start(self, dim, start, length), length)
  inverse: slice_scatter(self, slice_scatter(slice_tensor(self, dim, start), new, dim, 0, length), dim, start)

narrow.Tensor:
  view: aten::narrow(self, dim, start.of_rank(0..=0, "start").item().to_size(), length)

select.int:
  view: |
    let index = selected(self, dim, index);
    self.view(self.shape().without(dim), |i| i.inserted(dim, index))
  inverse: select_scatter(self, new, dim, index)

diagonal:
  view: |
    let diagonal = Diagonal::new(self.shape(), offset, dim1, dim2);
    self.view(diagonal.shape, |i| diagonal.source(i))
  inverse: diagonal_scatter(self, new, offset, dim1, dim2)

linalg_diagonal:
  same_as: diagonal

# Pieces

split.Tensor, unsafe_split.Tensor:
  view: aten::split_with_sizes(self, equal_lengths(self.size(dim), split_size), dim)

split_with_sizes, unsafe_split_with_sizes:
  view: split_into(self, dim, split_sizes)

split, split.sizes:
  same_as: split_with_sizes

chunk, unsafe_chunk:
  view: aten::split_with_sizes(self, chunk_lengths(self.size(dim), chunks), dim)

unbind.int:
  view: |
    let count = piece_count(self.of_rank(1..=usize::MAX, "self").size(dim));
    (0..count).map(|index| aten::select_int(self, dim, index)).collect()

tensor_split.sections:
  view: aten::split_with_sizes(self, section_lengths(self.size(dim), sections), dim)

tensor_split.indices:
  view: |
    let bounds: Vec<_> = [None].into_iter().chain(indices.into_iter().map(Some)).chain([None]).collect();
    bounds.windows(2).map(|pair| aten::slice_tensor(self, dim, pair[0], pair[1], 1)).collect()

tensor_split.tensor_indices_or_sections:
  view: |
    let given = tensor_indices_or_sections.of_rank(0..=1, "tensor_indices_or_sections");
    require(given.dtype() == DType::I64, "the indices or sections must be int64");
    let values: Dims = given.contents().into_iter().map(Element::to_size).collect();
    match given.rank() {
        0 => aten::tensor_split_sections(self, values[0], dim),
        _ => aten::tensor_split_indices(self, values, dim),
    }

hsplit.int:
  view: split_evenly(self, sections, self.rank().clamp(1, 2) - 1)

vsplit.int:
  view: split_evenly(self.of_rank(2..=usize::MAX, "self"), sections, 0)

dsplit.int:
  view: split_evenly(self.of_rank(3..=usize::MAX, "self"), sections, 2)

hsplit.array:
  view: aten::tensor_split_indices(self, indices, self.rank().clamp(1, 2) - 1)

vsplit.array:
  view: aten::tensor_split_indices(self.of_rank(2..=usize::MAX, "self"), indices, 0)

dsplit.array:
  view: aten::tensor_split_indices(self.of_rank(3..=usize::MAX, "self"), indices, 2)

# Views that may repeat an element

expand, broadcast_to:
  view: self.broadcast_to(expanded(self.shape(), size))
  ignores: [implicit]

expand_as:
  view: aten::expand(self, other.shape(), false)

prims::broadcast_in_dim:
  view: broadcast_in_dims(a, shape, &broadcast_dimensions)

broadcast_tensors:
  body: |
    let shape = broadcast_shapes(tensors.iter().map(|tensor| tensor.shape()));
    tensors.into_iter().map(|tensor| aten::expand(tensor, shape, false)).collect()

meshgrid:
  body: aten::meshgrid_indexing(tensors, "ij")

meshgrid.indexing:
  body: grids(&tensors, &indexing)

unfold:
  view: windows_along(self, dimension, size, step)

# Ops that depend on strides. These entries take `self` as a whole row-major storage, and
# src/front/passes/reduce_op_variants/strided.rs rewrites each call so that it is one.

as_strided:
  view: |
    let offset = storage_start(self, size, stride, storage_offset);
    map(size, |i| self.flat(offset + i.dot(stride)))

_reshape_alias:
  view: |
    let offset = storage_start(self, size, stride, None);
    map(size, |i| self.flat(offset + i.dot(stride)))

as_strided_scatter:
  body: |
    let offset = storage_start(self, size, stride, storage_offset);
    require_same_shape(size, src.shape(), "the view and `src`");
    self.scatter(size, |i, _| (true.into(), self.shape().unflatten(offset + i.dot(stride)), src.at(i)))

# Eager PyTorch leaves the added elements uninitialised.
resize:
  body: |
    let flat = self.reshaped([self.numel()]);
    let stored = |dims| in_memory_order(dims, memory_format);
    map(size, |i| flat.at_or([stored(i).flatten(stored(size))], 0))

resize_as:
  body: aten::resize(self, the_template.shape(), memory_format)

stride, sym_stride:
  body: eager_strides(self.shape())

stride.int, sym_stride.int:
  body: eager_strides(self.of_rank(1..=usize::MAX, "self").shape()).at(dim)
