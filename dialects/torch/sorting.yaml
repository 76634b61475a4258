# Sorting, order statistics and searching. Every sort is stable. See helpers/ordering.rs, sorting.rs and selection.rs.

"sort, sort.stable":
  body: sorted_along(self, dim, descending)
  ignores: [stable]
"argsort, argsort.stable":
  body: aten::sort(self, dim, descending).1
  ignores: [stable]
msort:
  body: aten::sort(self, 0, false).0
topk:
  body: first_sorted(self, dim, largest, k)
  ignores: [sorted]

# Order statistics

kthvalue:
  body: |
    let length = self.size(dim);
    require((k - 1).within(length), format!("k is {k}, out of range for a dimension of size {length}"));
    of_rank_along(self, dim, keepdim, &|_| (k - 1).into())
median:
  body: median_of_all(self, false)
nanmedian:
  body: median_of_all(self, true)
median.dim:
  body: median_along(self, dim, keepdim, false)
nanmedian.dim:
  body: median_along(self, dim, keepdim, true)
mode:
  body: mode_along(self, dim, keepdim)
quantile:
  body: quantiles(self, q, dim, keepdim, &interpolation, false)
nanquantile:
  body: quantiles(self, q, dim, keepdim, &interpolation, true)
quantile.scalar:
  runtime: [q]
  body: aten::quantile(self, full(Dims::scalar(), q, self.dtype()), dim, keepdim, interpolation)
nanquantile.scalar:
  runtime: [q]
  body: aten::nanquantile(self, full(Dims::scalar(), q, self.dtype()), dim, keepdim, interpolation)

# Searching

searchsorted.Tensor:
  body: |
    let right = match side.as_deref() {
        None => right,
        Some("right") => true,
        Some("left") if !right => false,
        Some(other) => refuse!("`side` is {other:?} and `right` is {right}"),
    };
    let sorted = sorter.map_or(sorted_sequence, |sorter| {
        require_same_shape(sorted_sequence.shape(), sorter.shape(), "the sequence and its sorter");
        aten::gather(sorted_sequence, -1, sorter, false)
    });
    insertion_points(sorted, self, right).to(if out_int32 { DType::I32 } else { DType::I64 })
searchsorted.Scalar:
  body: aten::searchsorted_tensor(sorted_sequence, self, out_int32, right, side, sorter)
"bucketize.Tensor, bucketize.Scalar":
  body: aten::searchsorted_tensor(boundaries.of_rank(1..=1, "boundaries"), self, out_int32, right, None, None)
isin.Tensor_Tensor:
  body: is_among(elements, test_elements).map(|is_found| is_found ^ invert)
  ignores: [assume_unique]
isin.Tensor_Scalar:
  body: aten::isin_tensor_tensor(elements, test_element, assume_unique, invert)
isin.Scalar_Tensor:
  body: aten::isin_tensor_tensor(element, test_elements, assume_unique, invert)
