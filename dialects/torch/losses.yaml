# Losses and distances. They compute in f32 or wider, and round once at the end.

# One loss for each element

l1_loss:
  body: loss::elementwise([self, target], reduction, |[x, y]| (x - y).abs())
mse_loss:
  body: loss::elementwise([self, target], reduction, |[x, y]| (x - y) * (x - y))
smooth_l1_loss:
  body: |
    require(beta >= 0.0, "`beta` must not be negative");
    loss::elementwise([self, target], reduction, |[x, y]| {
        let gap = (x - y).abs();
        gap.less(beta).select(0.5 * gap * gap / beta, gap - 0.5 * beta)
    })
huber_loss:
  body: |
    require(delta > 0.0, "`delta` must be positive");
    loss::elementwise([self, target], reduction, |[x, y]| {
        let gap = (x - y).abs();
        gap.less(delta).select(0.5 * gap * gap, delta * (gap - 0.5 * delta))
    })
soft_margin_loss:
  body: loss::elementwise([self, target], reduction, |[x, y]| (-x * y).exp().log1p())
kl_div:
  body: |
    loss::elementwise([self, target], reduction, |[x, y]| match log_target {
        true => y.exp() * (y - x),
        false => y.equals(0).select(0, y * y.log()) - y * x,
    })
binary_cross_entropy:
  body: |
    loss::elementwise([self, target, loss::or_one(weight)], reduction, |[x, y, weight]| {
        require(x.minimum(y).at_least(0) & x.maximum(y).at_most(1), "the input and the target must lie between 0 and 1");
        weight * ((y - 1) * (-x).log1p().maximum(-100) - y * x.log().maximum(-100))
    })
binary_cross_entropy_with_logits:
  body: |
    let operands = [self, target, loss::or_one(weight), loss::or_one(pos_weight)];
    let losses = loss::elementwise(operands, reduction, |[x, y, weight, positive]| {
        let log_sigmoid = x.minimum(0) - (-x.abs()).exp().log1p();
        weight * ((1.0 - y) * x - pos_weight.map_or(log_sigmoid, |_| log_sigmoid * ((positive - 1) * y + 1)))
    });
    losses.to(result_type(&[target.into_value(), 1.0.into_value()]))
poisson_nll_loss:
  body: |
    loss::elementwise([loss::floating(input), target], reduction, |[x, y]| {
        let loss = if log_input { x.exp() - y * x } else { x - y * (x + eps).log() };
        let stirling = y * y.log() - y + 0.5 * (std::f64::consts::TAU * y).log();
        (y.at_most(1) | !full).select(loss, loss + stirling)
    })
hinge_embedding_loss:
  body: |
    let x = loss::floating(self);
    loss::elementwise([x, target.to(x.dtype())], reduction, |[x, y]| {
        y.differs(1).select((margin - x).maximum(0), 0) + y.differs(-1).select(x, 0)
    })
margin_ranking_loss:
  body: |
    let target = if input1.dtype().is_float() || input2.dtype().is_float() { target } else { loss::floating(target) };
    loss::elementwise([input1, input2, target], reduction, |[a, b, y]| (margin - y * (a - b)).maximum(0))

# Classification

nll_loss_forward, nll_loss2d_forward:
  body: loss::negative_log_likelihood(self, target, weight, reduction, ignore_index, 0.0, self.dtype())
nll_loss, nll_loss2d, nll_loss_nd:
  body: aten::nll_loss_forward(self, target, weight, reduction, ignore_index).0
cross_entropy_loss:
  body: |
    require((0.0..=1.0).contains(&label_smoothing), "`label_smoothing` must lie between 0 and 1");
    let scores = aten::_log_softmax(self.to_opmath(), loss::class_axis(self), false);
    if target.dtype().is_float() {
        let dtype = result_type(&[self.into_value(), target.into_value(), weight.into_value()]);
        return loss::soft_cross_entropy(scores, target, weight, reduction, label_smoothing, dtype);
    }
    loss::negative_log_likelihood(scores, target, weight, reduction, ignore_index, label_smoothing, self.dtype()).0
multi_margin_loss:
  body: loss::multi_margin(self, target, p, margin, weight, reduction)
multilabel_margin_loss_forward:
  body: loss::multilabel_margin(self, target, reduction)
multilabel_margin_loss:
  body: aten::multilabel_margin_loss_forward(self, target, reduction).0

# Distances

dist:
  body: |
    let ([a, b], dtype) = loss::widened([self, other]);
    distance::norm(Dims::scalar(), a.shape(), f64::bind(&p.into_value(), "p"), |_, i| a.at(i) - b.at(i)).to(dtype.part())
pairwise_distance:
  body: |
    let (pair, dtype) = loss::widened([x1, x2]);
    distance::pairwise(pair, p, eps, keepdim).to(dtype.or_float().part())
cdist, _cdist_forward:
  body: distance::all_pairs(x1, x2, p)
  ignores: [compute_mode]
_euclidean_dist:
  body: distance::all_pairs(x1, x2, 2.0)
pdist, _pdist_forward:
  body: distance::upper_pairs(self, p)
cosine_similarity:
  body: |
    let ([a, b], dtype) = loss::widened([x1, x2]);
    let rows = Reduction::new(a.shape(), &[dim], false);
    let [product, first, second] = distance::products(&rows, a, b);
    map(rows.shape(), |i| (product.at(i) / (first.at(i).sqrt().maximum(eps) * second.at(i).sqrt().maximum(eps))).to(dtype))
cosine_embedding_loss:
  body: |
    let ([a, b], dtype) = loss::widened([loss::floating(input1), input2]);
    let rank = target.of_rank(0..=1, "target").rank() + 1;
    let [product, first, second] = distance::products(&Reduction::new(a.of_rank(rank..=rank, "input1").shape(), &[-1], false), a, b);
    let losses = loss::elementwise([product, first, second, target.to(product.dtype())], reduction, |[product, first, second, y]| {
        let cosine = product / ((first + 1e-12) * (second + 1e-12)).sqrt();
        y.equals(1).select(1.0 - cosine, y.equals(-1).select((cosine - margin).maximum(0), 0))
    });
    losses.to(dtype)
triplet_margin_loss:
  body: |
    let dtype = result_type(&[anchor, positive, negative].map(Value::Tensor));
    let between = |a, b| distance::pairwise(loss::widened([a, b]).0, p, eps, false);
    let far = if swap { aten::minimum(between(anchor, negative), between(positive, negative)) } else { between(anchor, negative) };
    loss::elementwise([between(anchor, positive), far], reduction, |[near, far]| (margin + near - far).maximum(0)).to(dtype.or_float().part())
