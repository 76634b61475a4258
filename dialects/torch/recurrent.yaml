# Recurrent layers and their cells.

lstm.input:
  body: |
    let dropout = if train { dropout } else { 0.0 };
    let stack = recurrent::Stack { params, has_biases, num_layers, dropout, bidirectional, batch_first };
    let (output, state) = stack.run(recurrent::Kind::Lstm, input, &hx);
    (output, state[0], state[1])
lstm_cell:
  body: |
    let state = recurrent::Cell::new(recurrent::Kind::Lstm, [w_ih, w_hh], [b_ih, b_hh]).once(input, &hx);
    (state[0], state[1])

# One direction of one layer, as PyTorch's CPU kernel is traced in training. Its input is time first.
mkldnn_rnn_layer:
  body: |
    require(mode == 2 && batch_sizes.is_empty(), "only an LSTM over sequences of one length is supported");
    let cell = recurrent::Cell::new(recurrent::Kind::Lstm, [weight0, weight1], [weight2, weight3].map(|bias| has_biases.then_some(bias)));
    let (output, state) = cell.along(input, &[hx_, cx_].map(|state| state.reshaped(state.shape().tail(2))), reverse);
    (output, state[0].reshaped(hx_.shape()), state[1].reshaped(cx_.shape()), full([0], 0, DType::U8))
  ignores: [hidden_size, num_layers, bidirectional, batch_first, train]

gru.input:
  body: |
    let dropout = if train { dropout } else { 0.0 };
    let stack = recurrent::Stack { params, has_biases, num_layers, dropout, bidirectional, batch_first };
    let (output, state) = stack.run(recurrent::Kind::Gru, input, &[hx]);
    (output, state[0])
gru_cell:
  body: recurrent::Cell::new(recurrent::Kind::Gru, [w_ih, w_hh], [b_ih, b_hh]).once(input, &[hx])[0]

rnn_tanh.input:
  body: |
    let dropout = if train { dropout } else { 0.0 };
    let stack = recurrent::Stack { params, has_biases, num_layers, dropout, bidirectional, batch_first };
    let (output, state) = stack.run(recurrent::Kind::Tanh, input, &[hx]);
    (output, state[0])
rnn_tanh_cell:
  body: recurrent::Cell::new(recurrent::Kind::Tanh, [w_ih, w_hh], [b_ih, b_hh]).once(input, &[hx])[0]

rnn_relu.input:
  body: |
    let dropout = if train { dropout } else { 0.0 };
    let stack = recurrent::Stack { params, has_biases, num_layers, dropout, bidirectional, batch_first };
    let (output, state) = stack.run(recurrent::Kind::Relu, input, &[hx]);
    (output, state[0])
rnn_relu_cell:
  body: recurrent::Cell::new(recurrent::Kind::Relu, [w_ih, w_hh], [b_ih, b_hh]).once(input, &[hx])[0]
