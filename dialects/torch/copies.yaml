# Ops that move elements into a new tensor without arithmetic. There is one device and no
# strides here, so devices and memory formats change nothing.

clone, _lazy_clone, lift, lift_fresh_copy:
  body: self
  ignores: [memory_format]

copy:
  body: src.converted(self.dtype()).broadcast_to(self.shape())
  ignores: [non_blocking]

_reshape_copy:
  body: aten::view(self, size)

# Conversions

_to_copy:
  body: |
    require(layout.unwrap_or(0) == 0, "sparse layouts are not supported");
    self.converted(dtype.unwrap_or(self.dtype()))
  ignores: [device, pin_memory, non_blocking, memory_format]

to.dtype, to.device:
  view: self.converted(dtype)
  ignores: [non_blocking, copy, memory_format, device]

to.dtype_layout:
  view: aten::_to_copy(self, dtype, layout, None, None, false, None)
  ignores: [device, pin_memory, non_blocking, copy, memory_format]

to.other, type_as:
  view: aten::to_dtype(self, other.dtype(), false, false, None)
  ignores: [non_blocking, copy, memory_format]

to.prim_dtype, to.prim_Device:
  view: self.converted(dtype.map_or(self.dtype(), |number| DType::bind(&number.into_value(), "dtype")))
  ignores: [non_blocking, copy, device]

_cast_Float:
  body: self.converted(DType::F32)
  ignores: [non_blocking]

_cast_Long:
  body: self.converted(DType::I64)
  ignores: [non_blocking]

to.prim_other:
  view: self
  ignores: [non_blocking, copy]

sum_to_size:
  view: summed_to(self, size)

# Writes to a view, as functions

slice_scatter:
  body: |
    let slice = Slice::new(self, dim, start, end, step);
    let src = fitted(src, slice.shape).converted(self.dtype());
    if slice.is_whole() { src } else { self.overwritten(src, |i| slice.source(i)) }

select_scatter:
  body: |
    let index = selected(self, dim, index);
    self.overwritten(fitted(src, self.shape().without(dim)), |i| i.inserted(dim, index))

diagonal_scatter:
  body: |
    let diagonal = Diagonal::new(self.shape(), offset, dim1, dim2);
    self.overwritten(fitted(src, diagonal.shape), |i| diagonal.source(i))

# Joining

cat:
  body: joined(&tensors, dim)

concat, concatenate:
  same_as: cat

stack, _stack:
  body: aten::cat(tensors.into_iter().map(|part| aten::unsqueeze(part, dim)).collect::<Vec<_>>(), dim)

hstack:
  body: |
    let parts = aten::atleast_1d_sequence(tensors);
    let dim = i64::from(parts.first().is_some_and(|first| first.rank() > 1));
    aten::cat(parts, dim)

vstack, row_stack:
  body: aten::cat(aten::atleast_2d_sequence(tensors), 0)

dstack:
  body: aten::cat(aten::atleast_3d_sequence(tensors), 2)

column_stack:
  body: |
    let column = |part: Tensor| if part.rank() > 1 { part } else { aten::view(part, [part.numel(), 1.into()]) };
    aten::hstack(tensors.into_iter().map(column).collect::<Vec<_>>())

_chunk_cat:
  body: chunks_joined(&tensors, dim, num_chunks)

block_diag:
  body: block_diagonal(&tensors)

cartesian_prod:
  body: |
    let vectors: Vec<_> = tensors.iter().map(|tensor| tensor.of_rank(1..=1, "tensors")).collect();
    let columns: Vec<_> = aten::meshgrid(vectors).into_iter().map(aten::ravel).collect();
    if let [only] = columns[..] { only } else { aten::stack(columns, 1) }

pad_sequence:
  body: padded_sequences(&sequences, batch_first, padding_value, &padding_side)

# Padding

constant_pad_nd:
  body: |
    let padding = Padding::new(self, pad);
    map(padding.shape, |i| self.at_or(padding.source(i, |index, _| index), value))

reflection_pad1d:
  body: reflected(spatial_padding(self, padding, 1), padding)

reflection_pad2d:
  body: reflected(spatial_padding(self, padding, 2), padding)

reflection_pad3d:
  body: reflected(spatial_padding(self, padding, 3), padding)

replication_pad1d:
  body: replicated(spatial_padding(self, padding, 1), padding)

replication_pad2d:
  body: replicated(spatial_padding(self, padding, 2), padding)

replication_pad3d:
  body: replicated(spatial_padding(self, padding, 3), padding)

_pad_circular:
  body: wrapped_around(spatial_padding(self, pad, pad.len() / 2), pad)

pad:
  body: padded(self, pad, &mode, value)
  runtime: [value]

_pad_enum:
  body: |
    let name = ["reflect", "replicate", "circular", "constant"].get(mode as usize);
    padded(self, pad, name.unwrap_or(&"unknown"), value)
  runtime: [value]

# Rearranging

flip:
  body: |
    let axes = distinct_axes(self.rank(), &dims);
    self.view(self.shape(), |i| axes.iter().fold(i, |i, &axis| i.with(axis, self.size(axis) - 1 - i.at(axis))))

fliplr:
  body: aten::flip(self.of_rank(2..=usize::MAX, "self"), [1])

flipud:
  body: aten::flip(self.of_rank(1..=usize::MAX, "self"), [0])

rot90:
  body: |
    let [first, second] = distinct_axes(self.of_rank(2..=usize::MAX, "self").rank(), &dims)[..] else {
        refuse!("`dims` must name 2 dimensions, found {}", dims.len())
    };
    match k.rem_euclid(4) {
        0 => self,
        1 => aten::transpose_int(aten::flip(self, [second]), first, second),
        2 => aten::flip(self, dims),
        _ => aten::transpose_int(aten::flip(self, [first]), first, second),
    }

roll:
  body: rolled(self, shifts, &dims)

fft_fftshift:
  body: rolled_by_half(self, dim, |size| size / 2)

fft_ifftshift:
  body: rolled_by_half(self, dim, |size| (size + 1) / 2)

repeat:
  body: repeated(self, repeats)

tile:
  body: aten::repeat(self, Dims::from(vec![1; self.rank().saturating_sub(dims.len())]).then(dims))

pixel_shuffle:
  body: pixels_shuffled(self, upscale_factor)

pixel_unshuffle:
  body: pixels_unshuffled(self, downscale_factor)

channel_shuffle, native_channel_shuffle:
  body: |
    let members = whole_quotient(self.of_rank(3..=usize::MAX, "self").size(1), groups, "channels");
    self.view(self.shape(), |i| i.with(1, i[1] % groups * members + i[1] / groups))

# Diagonals

diag_embed:
  body: embedded_diagonal(self, offset, dim1, dim2)

diag:
  body: |
    match self.of_rank(1..=2, "self").rank() {
        1 => aten::diag_embed(self, diagonal, 0, 1),
        _ => aten::diagonal(self, diagonal, 0, 1),
    }

diagflat:
  body: aten::diag_embed(aten::ravel(self), offset, 0, 1)
