# Reductions, running sums and orderings.

ReduceSum:
  body: reduce::over(data, axes, keepdims, noop_with_empty_axes, |x, axes, keep| x.sum(axes, keep))
ReduceMean:
  body: reduce::over(data, axes, keepdims, noop_with_empty_axes, reduce::mean_or_zero)
ReduceProd:
  body: reduce::over(data, axes, keepdims, noop_with_empty_axes, reduce::product)
ReduceMax:
  body: reduce::over(data, axes, keepdims, noop_with_empty_axes, |x, axes, keep| reduce::extreme(x, axes, keep, true))
ReduceMin:
  body: reduce::over(data, axes, keepdims, noop_with_empty_axes, |x, axes, keep| reduce::extreme(x, axes, keep, false))
ReduceL1:
  body: reduce::over(data, axes, keepdims, noop_with_empty_axes, |x, axes, keep| aten::abs(x).sum(axes, keep))
ReduceL2:
  body: reduce::over(data, axes, keepdims, noop_with_empty_axes, |x, axes, keep| aten::linalg_vector_norm(reduce::real(x), 2, axes, keep, None))
ReduceSumSquare:
  body: reduce::over(data, axes, keepdims, noop_with_empty_axes, |x, axes, keep| aten::square(x).sum(axes, keep))
ReduceLogSum:
  body: reduce::over(data, axes, keepdims, noop_with_empty_axes, |x, axes, keep| aten::log(reduce::real(x).sum(axes, keep)))
ReduceLogSumExp:
  body: reduce::over(data, axes, keepdims, noop_with_empty_axes, |x, axes, keep| aten::logsumexp(reduce::real(x), axes, keep))

ArgMax:
  body: reduce::position(data, axis, select_last_index, |x| aten::argmax(x, axis, keepdims != 0))
ArgMin:
  body: reduce::position(data, axis, select_last_index, |x| aten::argmin(x, axis, keepdims != 0))
TopK:
  widens: false
  ignores: [sorted]
  body: |
    let (values, indices) = aten::topk(x, k.count("K"), axis, largest != 0, true);
    vec![values, indices]
Unique:
  widens: false
  body: indexing::unique(x, axis, sorted != 0)

CumSum:
  body: reduce::running(x, axis, [exclusive, reverse], 0, |x, axis| aten::cumsum(x, axis, x.dtype()))
CumProd:
  body: reduce::running(x, axis, [exclusive, reverse], 1, |x, axis| aten::cumprod(x, axis, x.dtype()))
LogCumSumExp:
  body: aten::logcumsumexp(x, axis)

NegativeLogLikelihoodLoss:
  body: reduce::likelihood_loss(input, target, weight, &reduction, ignore_index)
SoftmaxCrossEntropyLoss:
  body: |
    let logarithms = reduce::log_softmax(scores, 1);
    vec![reduce::likelihood_loss(logarithms, labels, weights, &reduction, ignore_index), logarithms]
