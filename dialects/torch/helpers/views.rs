//! The shapes and index maps of views.

use crate::ops::prelude::*;

/// `dims` as positions, none of which may repeat.
pub(crate) fn distinct_axes(rank: usize, dims: &[impl Dim]) -> Vec<usize> {
    let axes: Vec<usize> = dims.iter().map(|dim| dim.axis(rank)).collect();
    for (position, axis) in axes.iter().enumerate() {
        if axes[..position].contains(axis) {
            refuse!("dimension {axis} is named twice");
        }
    }
    axes
}

/// `size / divisor`, which must leave no remainder. `what` names the things counted.
pub(crate) fn whole_quotient(size: SymInt, divisor: SymInt, what: &str) -> SymInt {
    let message = format!("{size} {what} do not divide by {divisor}");
    require(divisor.at_least(1), &message);
    size.exact_div(divisor).unwrap_or_else(|| {
        require((size % divisor).equals(0), message);
        size / divisor
    })
}

/// `shape` with its -1, if it has one, replaced so that it holds `count` elements.
pub(crate) fn infer_shape(shape: Dims, count: SymInt) -> Dims {
    let open: Vec<usize> = (0..shape.len()).filter(|&k| shape[k].is(-1)).collect();
    match open[..] {
        [] => shape,
        [axis] => {
            let size = whole_quotient(count, shape.without(axis).product(), "elements");
            shape.with(axis, size)
        }
        _ => refuse!("the shape {shape} has more than one size of -1"),
    }
}

/// `shape` with the dimensions `first..=last` as one.
pub(crate) fn merged(shape: Dims, first: i64, last: i64) -> Dims {
    let (first, last) = (first.axis(shape.len()), last.axis(shape.len()));
    if first > last {
        refuse!("the first dimension, {first}, comes after the last, {last}");
    }
    let size: SymInt = (first..=last).map(|axis| shape.size(axis)).product();
    let rest = shape.tail(shape.len().saturating_sub(last + 1));
    shape.head(first).then([size]).then(rest)
}

/// `shape` with `sizes` in place of `dim`.
pub(crate) fn divided(shape: Dims, dim: i64, sizes: Dims) -> Dims {
    if shape.is_empty() || sizes.is_empty() {
        refuse!("neither the tensor's shape nor the new sizes may be an empty list");
    }
    let axis = dim.axis(shape.len());
    let sizes = infer_shape(sizes, shape[axis]);
    require_equal(shape[axis], sizes.product(), "the old and new sizes");
    let rest = shape.tail(shape.len() - axis - 1);
    shape.head(axis).then(sizes).then(rest)
}

/// Drops those of `dims` whose size is 1.
pub(crate) fn squeezed(tensor: Tensor, dims: &[impl Dim]) -> Tensor {
    let mut axes = distinct_axes(tensor.rank(), dims);
    for size in axes.iter().map(|&axis| tensor.size(axis)) {
        if !size.is(1) {
            let message = format!("the size {size} is 1, which would change the result's rank");
            require(size.differs(1), message);
        }
    }
    axes.retain(|&axis| axis < tensor.rank() && tensor.size(axis).is(1));
    axes.sort_unstable();
    let shape = (axes.iter().rev()).fold(tensor.shape(), |shape, &axis| shape.without(axis));
    tensor.view(shape, |index| {
        (axes.iter()).fold(index, |index, &axis| index.inserted(axis, 0))
    })
}

/// As `atleast_1d`, `atleast_2d` and `atleast_3d`: the third dimension goes last, the others first.
pub(crate) fn at_least_rank(tensor: Tensor, rank: usize) -> Tensor {
    (tensor.rank()..rank).fold(tensor, |tensor, reached| {
        aten::unsqueeze(tensor, if reached == 2 { 2 } else { 0 })
    })
}

/// The permutation that takes each of `source` to its `destination` and keeps the others' order.
pub(crate) fn moved_order(rank: usize, source: &[i64], destination: &[i64]) -> Vec<usize> {
    require_equal(source.len(), destination.len(), "the counts of dimensions");
    let source = distinct_axes(rank, source);
    let destination = distinct_axes(rank, destination);
    let mut others = (0..rank).filter(|axis| !source.contains(axis));
    let origin = |place| match destination.iter().position(|&other| other == place) {
        Some(position) => Some(source[position]),
        None => others.next(),
    };
    (0..rank).filter_map(origin).collect()
}

/// `index`, counted from the end if it is negative.
fn from_either_end(index: SymInt, size: SymInt) -> SymInt {
    match index {
        _ if index.is_at_least(0) => index,
        _ if index.is_at_most(-1) => index + size,
        _ => index - size * index.clamp(-1, 0),
    }
}

/// Python's slice of one dimension.
pub(crate) struct Slice {
    pub(crate) shape: Dims,
    whole: Dims,
    axis: usize,
    start: SymInt,
    step: SymInt,
}

impl Slice {
    pub(crate) fn new(
        tensor: Tensor,
        dim: i64,
        start: Option<SymInt>,
        end: Option<SymInt>,
        step: SymInt,
    ) -> Self {
        let axis = tensor.of_rank(1..=usize::MAX, "self").axis(dim);
        let size = tensor.size(axis);
        require(step.at_least(1), "the step must be positive");
        // No size is larger, and sums with `i64::MAX`, the usual "no end", would overflow.
        let limit = SymInt::MAX_SIZE;
        let place = |index: SymInt| match index.is_at_least(limit) {
            true => size,
            false => from_either_end(index.clamp(-limit, limit), size),
        };
        let (start, end) = (start.map_or(0.into(), place), end.map_or(size, place));
        // A start beyond the end leaves no element anyway, so a fixed one can stay fixed.
        let start = match (start.as_constant(), size.as_constant()) {
            (Some(_), None) => start.max(0),
            _ => start.clamp(0, size),
        };
        let length = match end.min(size) - start {
            whole if whole == size => size,
            length => length.max(0),
        };
        let step = step.clamp(1, limit);
        Self {
            shape: tensor.shape().with(axis, length.ceil_div(step)),
            whole: tensor.shape(),
            axis,
            start,
            step,
        }
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.shape == self.whole
    }

    pub(crate) fn source(&self, index: Dims) -> Dims {
        index.with(self.axis, self.start + index[self.axis] * self.step)
    }
}

/// Where `narrow` starts. Unlike a slice, its range must lie inside the tensor.
pub(crate) fn narrow_start(tensor: Tensor, dim: i64, start: SymInt, length: SymInt) -> SymInt {
    let size = tensor.of_rank(1..=usize::MAX, "self").size(dim);
    let first = from_either_end(start, size);
    require(
        first.at_least(0) & length.at_least(0) & first.at_most(size) & length.at_most(size - first),
        format!("{length} elements from {start} do not fit a dimension of size {size}"),
    );
    first
}

/// The position that `select` takes.
pub(crate) fn selected(tensor: Tensor, dim: i64, index: SymInt) -> SymInt {
    let size = tensor.of_rank(1..=usize::MAX, "self").size(dim);
    let position = from_either_end(index, size);
    require(
        position.within(size),
        format!("the index {index} is out of range for a dimension of size {size}"),
    );
    position
}

/// `source`, which must have the `shape` of the view that it replaces.
pub(crate) fn fitted(source: Tensor, shape: Dims) -> Tensor {
    require_same_shape(shape, source.shape(), "the view and `src`");
    source.with_shape(shape)
}

/// A diagonal of two dimensions, which becomes the last one.
pub(crate) struct Diagonal {
    pub(crate) shape: Dims,
    /// The two dimensions in increasing order, each with its first index.
    starts: [(usize, i64); 2],
}

impl Diagonal {
    pub(crate) fn new(shape: Dims, offset: i64, dim1: i64, dim2: i64) -> Self {
        let axes = distinct_axes(shape.len(), &[dim1, dim2]);
        let offset = offset.clamp(-SymInt::MAX_SIZE, SymInt::MAX_SIZE);
        let mut starts = [(axes[0], (-offset).max(0)), (axes[1], offset.max(0))];
        starts.sort_unstable();
        let [first, second] = starts.map(|(axis, start)| shape[axis] - start);
        let others = shape.without(starts[1].0).without(starts[0].0);
        Self {
            shape: others.then([first.min(second).max(0)]),
            starts,
        }
    }

    pub(crate) fn source(&self, index: Dims) -> Dims {
        (self.starts.iter()).fold(index.without(-1), |others, &(axis, start)| {
            others.inserted(axis, index.at(-1) + start)
        })
    }

    /// Whether the whole tensor's `index` is on the diagonal, and its index there.
    pub(crate) fn locate(&self, index: Dims) -> (Element, Dims) {
        let [first, second] = self.starts.map(|(axis, start)| index[axis] - start);
        let others = index.without(self.starts[1].0).without(self.starts[0].0);
        (first.equals(second), others.then([first]))
    }
}

/// `target` with each -1 replaced by the size in `shape`.
pub(crate) fn expanded(shape: Dims, target: Dims) -> Dims {
    let own = |axis: usize| shape.get((axis + shape.len()).checked_sub(target.len())?);
    let size = |(axis, size): (usize, SymInt)| match own(axis) {
        Some(&own) if size.is(-1) => own,
        _ => size,
    };
    target.into_iter().enumerate().map(size).collect()
}

/// Broadcasts to `shape`, with the tensor's own dimensions at `places`.
pub(crate) fn broadcast_in_dims(tensor: Tensor, shape: Dims, places: &[i64]) -> Tensor {
    let axes = distinct_axes(shape.len(), places);
    if axes.len() != tensor.rank() || !axes.is_sorted() {
        refuse!(
            "{places:?} does not place {} dimensions in order",
            tensor.rank()
        );
    }
    let ones = Dims::from(vec![1; shape.len()]);
    let spread = (axes.iter().zip(tensor.shape())).fold(ones, |all, (&k, size)| all.with(k, size));
    tensor.reshaped(spread).broadcast_to(shape)
}

/// The results of `meshgrid`.
pub(crate) fn grids(vectors: &[Tensor], indexing: &str) -> Vec<Tensor> {
    let mut axes: Vec<usize> = (0..vectors.len()).collect();
    match indexing {
        _ if vectors.is_empty() => refuse!("expected at least one tensor"),
        "xy" if vectors.len() > 1 => axes.swap(0, 1),
        "xy" | "ij" => {}
        _ => refuse!("`indexing` must be \"ij\" or \"xy\", found {indexing:?}"),
    }
    let same = vectors
        .iter()
        .all(|other| other.dtype() == vectors[0].dtype());
    require(same, "the tensors must have one dtype");
    let length = |&axis: &usize| vectors[axis].of_rank(0..=1, "tensors").numel();
    let shape: Dims = axes.iter().map(length).collect();
    let grid = |(vector, axis): (&Tensor, usize)| map(shape, |index| vector.flat(index[axis]));
    vectors.iter().zip(axes).map(grid).collect()
}

/// `Tensor.unfold`: every `step`-th window of `size` along `dim`, in a new last dimension.
pub(crate) fn windows_along(tensor: Tensor, dim: i64, size: i64, step: i64) -> Tensor {
    let length = tensor.size(dim);
    require(step >= 1, "the step must be positive");
    require(
        length.at_least(size) & (size >= 0),
        format!("a window of {size} does not fit a dimension of size {length}"),
    );
    let shape = tensor.shape().with(dim, (length - size) / step + 1);
    tensor.view(shape.then([size]), |index| {
        let outer = index.without(-1);
        outer.with(dim, outer.at(dim) * step + index.at(-1))
    })
}

/// The offset of a strided view of `storage`, which must hold all of it.
pub(crate) fn storage_start(
    storage: Tensor,
    shape: Dims,
    strides: Dims,
    offset: Option<SymInt>,
) -> SymInt {
    require_equal(
        shape.len(),
        strides.len(),
        "the counts of sizes and strides",
    );
    let offset = offset.unwrap_or(0.into());
    for step in strides.then([offset]) {
        require(step.at_least(0), "a stride or the offset is negative");
    }
    let corner: Dims = shape.into_iter().map(|size| size - 1).collect();
    let count = storage.numel();
    require(
        shape.product().equals(0) | (offset + corner.dot(strides)).less(count),
        format!("the view reaches outside its storage of {count} elements"),
    );
    offset
}

/// The strides of a new contiguous tensor, for which PyTorch counts an empty dimension as 1.
pub(crate) fn eager_strides(shape: Dims) -> Dims {
    let sizes: Dims = shape.into_iter().map(|size| size.max(1)).collect();
    sizes.strides()
}

/// A shape or an index from the outermost dimension of a memory format to the innermost.
pub(crate) fn in_memory_order(dims: Dims, memory_format: Option<i64>) -> Dims {
    match (memory_format, dims.len()) {
        (None | Some(0), _) | (Some(1), ..4 | 6..) => dims,
        (Some(2), 4) | (Some(3), 5) => dims.without(1).then([dims[1]]),
        (Some(1), _) => refuse!("`preserve_format` depends on strides; name the memory format"),
        (Some(_), rank) => refuse!("the memory format does not fit a tensor of rank {rank}"),
    }
}

/// The same bytes, little-endian, as another dtype. The last dimension absorbs a change of width.
pub(crate) fn reinterpreted(tensor: Tensor, dtype: DType) -> Tensor {
    if tensor.dtype() == dtype {
        return tensor;
    }
    if tensor.dtype().is_complex() {
        let pairs = tensor.interleaved();
        let parts = pairs.reshaped(merged(pairs.shape(), (tensor.rank() as i64 - 1).max(0), -1));
        let result = reinterpreted(parts, dtype);
        return if tensor.rank() == 0 {
            result.reshaped(Dims::scalar())
        } else {
            result
        };
    }
    if dtype.is_complex() {
        let parts = reinterpreted(at_least_rank(tensor, 1), dtype.part());
        let pairs = parts
            .reshaped(divided(parts.shape(), -1, [-1, 2].into()))
            .paired();
        return if tensor.rank() == 0 {
            pairs.reshaped(Dims::scalar())
        } else {
            pairs
        };
    }
    let (from, to) = (tensor.dtype().size(), dtype.size());
    if from == to {
        return tensor.map(|x| x.bitcast(dtype));
    }
    let unsigned = |bytes| match bytes {
        1 => DType::U8,
        2 => DType::U16,
        4 => DType::U32,
        _ => DType::U64,
    };
    let wide = unsigned(from.max(to));
    let word = |index: Dims| tensor.at(index).bitcast(unsigned(from)).to(wide);
    let shift = |bytes: SymInt| Element::from(bytes * 8).to(wide);
    let bytes = tensor.of_rank(1..=usize::MAX, "self").size(-1) * from;
    let length = whole_quotient(bytes, to.into(), "bytes");
    map(tensor.shape().with(-1, length), |index| {
        let last = index.at(-1);
        let bits = if from > to {
            word(index.with(-1, last / (from / to))) >> shift(last % (from / to) * to)
        } else {
            let part =
                |k: usize| word(index.with(-1, last * (to / from) + k)) << shift((k * from).into());
            (1..to / from).fold(part(0), |bits, k| bits | part(k))
        };
        bits.to(unsigned(to)).bitcast(dtype)
    })
}

/// How many tensors a list will have, which must be known when the model is compiled.
pub(crate) fn piece_count(count: SymInt) -> i64 {
    const MAX_PIECES: i64 = 1 << 20;
    match count.as_constant() {
        Some(count @ 0..=MAX_PIECES) => count,
        Some(_) => refuse!("cannot make a list of {count} tensors"),
        None => refuse!("the number of pieces, {count}, is known only at run time"),
    }
}

/// `count` lengths that add up to `size`, all but the last being `length`.
fn with_remainder(size: SymInt, length: SymInt, count: i64) -> Dims {
    let from = |piece: i64| {
        if piece + 1 < count {
            length
        } else {
            size - length * piece
        }
    };
    (0..count).map(from).collect()
}

/// The lengths for `split`.
pub(crate) fn equal_lengths(size: SymInt, length: SymInt) -> Dims {
    if size.is(0) && length.is_at_least(0) {
        return [size].into();
    }
    require(length.at_least(1), "the split size must be positive");
    let count = (size.exact_div(length)).unwrap_or_else(|| size.ceil_div(length));
    with_remainder(size, length, piece_count(count.max(1)))
}

/// The lengths for `chunk`, which gives fewer pieces than asked if the last would be empty.
pub(crate) fn chunk_lengths(size: SymInt, chunks: i64) -> Dims {
    require(chunks >= 1, "the number of chunks must be positive");
    let length = size.ceil_div(chunks);
    if size.as_constant().is_some_and(|size| size > 0) {
        return equal_lengths(size, length);
    }
    require(
        size.equals(0) | (length * (chunks - 1)).less(size),
        format!("a dimension of size {size} gives fewer than {chunks} chunks"),
    );
    with_remainder(size, length, piece_count(chunks.into()))
}

/// The lengths for `tensor_split`: the first pieces take one more each.
pub(crate) fn section_lengths(size: SymInt, sections: SymInt) -> Dims {
    let count = piece_count(sections);
    require(count >= 1, "the number of sections must be positive");
    (0..count)
        .map(|piece| (size - piece).ceil_div(count))
        .collect()
}

/// Consecutive pieces of the given `lengths`.
pub(crate) fn split_into(tensor: Tensor, dim: i64, lengths: Dims) -> Vec<Tensor> {
    let size = tensor.of_rank(1..=usize::MAX, "self").size(dim);
    let total: SymInt = lengths.into_iter().sum();
    require_equal(total, size, "the pieces' total and the dimension's size");
    for length in lengths {
        require(length.at_least(0), "a piece's size is negative");
    }
    let mut start = SymInt::from(0);
    let piece = |length: SymInt| {
        let piece = tensor.narrowed(dim, start, length);
        start = (start + length).abridged();
        piece
    };
    lengths.into_iter().map(piece).collect()
}

/// Pieces of one length, as `hsplit` makes.
pub(crate) fn split_evenly(tensor: Tensor, sections: i64, axis: usize) -> Vec<Tensor> {
    whole_quotient(tensor.size(axis), sections.into(), "elements");
    aten::tensor_split_sections(tensor, sections, axis)
}
