# Recurrent layers and their cells.

lstm.input:
  body: |
    let has_dropout = train && dropout != 0.0;
    let stack = recurrent::Stack { params, has_biases, num_layers, has_dropout, bidirectional, batch_first };
    let (output, state) = stack.run(recurrent::Kind::Lstm, input, &hx);
    (output, state[0], state[1])
lstm_cell:
  body: |
    let state = recurrent::Cell::new(recurrent::Kind::Lstm, [w_ih, w_hh], [b_ih, b_hh]).once(input, &hx);
    (state[0], state[1])

gru.input:
  body: |
    let has_dropout = train && dropout != 0.0;
    let stack = recurrent::Stack { params, has_biases, num_layers, has_dropout, bidirectional, batch_first };
    let (output, state) = stack.run(recurrent::Kind::Gru, input, &[hx]);
    (output, state[0])
gru_cell:
  body: recurrent::Cell::new(recurrent::Kind::Gru, [w_ih, w_hh], [b_ih, b_hh]).once(input, &[hx])[0]

rnn_tanh.input:
  body: |
    let has_dropout = train && dropout != 0.0;
    let stack = recurrent::Stack { params, has_biases, num_layers, has_dropout, bidirectional, batch_first };
    let (output, state) = stack.run(recurrent::Kind::Tanh, input, &[hx]);
    (output, state[0])
rnn_tanh_cell:
  body: recurrent::Cell::new(recurrent::Kind::Tanh, [w_ih, w_hh], [b_ih, b_hh]).once(input, &[hx])[0]

rnn_relu.input:
  body: |
    let has_dropout = train && dropout != 0.0;
    let stack = recurrent::Stack { params, has_biases, num_layers, has_dropout, bidirectional, batch_first };
    let (output, state) = stack.run(recurrent::Kind::Relu, input, &[hx]);
    (output, state[0])
rnn_relu_cell:
  body: recurrent::Cell::new(recurrent::Kind::Relu, [w_ih, w_hh], [b_ih, b_hh]).once(input, &[hx])[0]
