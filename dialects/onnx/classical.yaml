# The numeric ops of ai.onnx.ml, which the converters of scikit-learn, XGBoost and LightGBM write.

# Hit rates are hints for speed.
ai.onnx.ml.TreeEnsembleRegressor:
  ignores: [nodes_hitrates, nodes_hitrates_as_tensor]
  body: |
    let x = classical::rows(x);
    let forest = ensembles::ById {
        nodes: [nodes_treeids, nodes_nodeids, nodes_featureids, nodes_truenodeids, nodes_falsenodeids],
        modes: nodes_modes,
        thresholds: ensembles::numbers(nodes_values, nodes_values_as_tensor),
        missing_passes: nodes_missing_value_tracks_true,
        owners: [target_treeids, target_nodeids, target_ids],
        weights: ensembles::numbers(target_weights, target_weights_as_tensor),
    }.forest(x);
    let aggregate = ensembles::AGGREGATES[one_of(&aggregate_function, &["AVERAGE", "SUM", "MIN", "MAX"], "aggregate_function")];
    let scores = forest.scores(x, ensembles::target_count(&forest, n_targets), aggregate, false);
    let scores = ensembles::based(scores, &ensembles::numbers(base_values, base_values_as_tensor));
    classical::Transform::named(&post_transform).apply(scores).to(DType::F32)
ai.onnx.ml.TreeEnsembleClassifier:
  ignores: [nodes_hitrates, nodes_hitrates_as_tensor]
  body: |
    let (x, labels) = (classical::rows(x), classical::Labels(classlabels_int64s, classlabels_strings));
    let forest = ensembles::ById {
        nodes: [nodes_treeids, nodes_nodeids, nodes_featureids, nodes_truenodeids, nodes_falsenodeids],
        modes: nodes_modes,
        thresholds: ensembles::numbers(nodes_values, nodes_values_as_tensor),
        missing_passes: nodes_missing_value_tracks_true,
        owners: [class_treeids, class_nodeids, class_ids],
        weights: ensembles::numbers(class_weights, class_weights_as_tensor),
    }.forest(x);
    let (base, transform) = (ensembles::numbers(base_values, base_values_as_tensor), classical::Transform::named(&post_transform));
    labels.results(ensembles::classify(&forest, x, labels.count(), &base, transform), outputs)
ai.onnx.ml.TreeEnsemble:
  ignores: [nodes_hitrates]
  body: |
    let x = classical::rows(x);
    let forest = ensembles::ByPosition {
        roots: tree_roots,
        features: nodes_featureids,
        children: [[nodes_truenodeids, nodes_trueleafs], [nodes_falsenodeids, nodes_falseleafs]],
        modes: nodes_modes.stored_numbers("nodes_modes"),
        thresholds: nodes_splits.stored_numbers("nodes_splits"),
        members: ensembles::numbers(None, membership_values),
        missing_passes: nodes_missing_value_tracks_true,
        targets: leaf_targetids,
        weights: leaf_weights.stored_numbers("leaf_weights"),
    }.forest(x);
    let aggregate = ensembles::AGGREGATES.get(aggregate_function as usize);
    let aggregate = *aggregate.unwrap_or_else(|| refuse!("`aggregate_function` must be from 0 to 3, found {aggregate_function}"));
    classical::Transform::numbered(post_transform).apply(forest.scores(x, ensembles::target_count(&forest, n_targets), aggregate, false))

ai.onnx.ml.LinearRegressor:
  body: |
    let scores = classical::linear(x, &coefficients.unwrap_or_default(), targets as usize, intercepts);
    classical::Transform::named(&post_transform).apply(scores)
# `multi_class` only tells how the model was trained.
ai.onnx.ml.LinearClassifier:
  ignores: [multi_class]
  body: |
    let (labels, transform) = (classical::Labels(classlabels_ints, classlabels_strings), classical::Transform::named(&post_transform));
    let count = intercepts.as_ref().map_or(labels.count(), Vec::len);
    let scores = classical::linear(x, &coefficients, count, intercepts);
    let class = if count == 1 { scores.select(1, 0).greater(0).to(DType::I64) } else { aten::argmax(scores, 1, false) };
    let scores = if count == 1 && labels.count() == 2 { classical::two_scores(scores, true, transform) } else { transform.apply(scores) };
    labels.results([class, scores], outputs)

# ONNX Runtime does not apply this op's transform.
ai.onnx.ml.SVMRegressor:
  ignores: [post_transform]
  body: |
    let kernel = svm::Kernel { kind: kernel_type, parameters: kernel_params, vectors: support_vectors };
    let features = if n_supports > 0 { kernel.apply(x, n_supports as usize) } else { x };
    let y = classical::linear(features, &coefficients.unwrap_or_default(), 1, rho.map(|all| all.into_iter().take(1).collect()));
    if one_class != 0 { y.greater(0).to(DType::F32) * 2 - 1 } else { y }
ai.onnx.ml.SVMClassifier:
  body: |
    let labels = classical::Labels(classlabels_ints, classlabels_strings);
    let classifier = svm::Classifier {
        kernel: svm::Kernel { kind: kernel_type, parameters: kernel_params, vectors: support_vectors },
        counts: vectors_per_class.unwrap_or_default(),
        coefficients: coefficients.unwrap_or_default(),
        intercepts: rho.unwrap_or_default(),
        calibration: [prob_a, prob_b],
    };
    labels.results(classifier.classify(x, labels.count(), classical::Transform::named(&post_transform)), outputs)

# The maps' values, with a column for each key in order.
ai.onnx.ml.ZipMap:
  ignores: [classlabels_int64s, classlabels_strings]
  body: classical::rows(x)

ai.onnx.ml.Scaler:
  body: |
    let [offset, scale] = [(offset, 0.0), (scale, 1.0)].map(|(all, plain)| Tensor::from_floats(&all.unwrap_or(vec![plain])));
    ((x - offset) * scale).to(DType::F32).reshape(x.shape())
ai.onnx.ml.Normalizer:
  body: |
    let x = x.of_rank(1..=2, "X").to(DType::F32);
    let size = match one_of(&norm, &["MAX", "L1", "L2"], "norm") {
        0 => reduce::extreme(x, &[-1], true, true),
        power => aten::linalg_vector_norm(x, power as i64, [-1], true, None),
    };
    size.equals(0).choose(x, x / size)
ai.onnx.ml.Binarizer:
  body: x.greater(threshold).to(x.dtype())
ai.onnx.ml.Imputer:
  body: |
    let values = classical::listed(None, imputed_value_int64s, imputed_value_floats, "imputed values").to(x.dtype());
    let replaced = if x.dtype().is_float() { Element::from(replaced_value_float) } else { replaced_value_int64.into() };
    classical::is_same(x, Tensor::scalar(replaced, x.dtype())).choose(values, x)
ai.onnx.ml.OneHotEncoder:
  body: |
    classical::refuse_strings(&[&cats_strings]);
    let is_own = x.to(DType::I64).unsqueeze(-1).equals(classical::listed(None, cats_int64s, None, "categories"));
    if zeros == 0 {
        require_all(aten::any_dim(is_own, -1, false), "a value is in no category");
    }
    is_own.to(DType::F32)
ai.onnx.ml.LabelEncoder:
  ignores: [default_string]
  body: |
    classical::refuse_strings(&[&classes_strings, &keys_strings, &values_strings]);
    let keys = classical::listed(keys_tensor, keys_int64s, keys_floats, "keys");
    let values = classical::listed(values_tensor, values_int64s, values_floats, "values");
    let plain = if values.dtype().is_float() { Element::from(default_float) } else { default_int64.into() };
    let default = default_tensor.map_or_else(|| Tensor::scalar(plain, values.dtype()), |one| one.scalar_of("default_tensor")).to(values.dtype());
    // In ONNX Runtime, a NaN finds its key only from opset 4 on.
    let encoded = classical::encode(x, [keys, values], default);
    if opset < 4 { x.differs(x).choose(default, encoded) } else { encoded }
ai.onnx.ml.FeatureVectorizer:
  body: classical::side_by_side(&x, with_length(inputdimensions.unwrap_or_default(), x.len(), "inputdimensions"))

TfIdfVectorizer:
  body: |
    classical::refuse_strings(&[&pool_strings]);
    let mode = one_of(&mode, &["TF", "IDF", "TFIDF"], "mode");
    let (pool, weights) = (pool_int64s.unwrap_or_default(), weights.filter(|_| mode > 0));
    let vocabulary = ngrams::Vocabulary { pool, starts: ngram_counts, columns: ngram_indexes, weights, counts_once: mode == 1 };
    let y = vocabulary.count(classical::rows(x), min_gram_length..=max_gram_length, max_skip_count);
    if x.rank() == 1 { y.select(0, 0) } else { y }
