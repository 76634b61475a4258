# Branches, loops, recurrent layers, sequences and optionals.

If:
  body: control::choose(cond.scalar_of("cond"), then_branch, else_branch)
Loop:
  body: |
    control::Loop { body, limit: m, condition: cond, initial: v_initial }.run()
Scan:
  body: |
    let (inputs, results) = ([scan_input_axes, scan_input_directions], [scan_output_axes, scan_output_directions]);
    control::scan(body, &initial_state_and_scan_inputs, num_scan_inputs, inputs, results)

RNN:
  body: |
    let functions = recurrent::Functions::new(Some(activations), [activation_alpha, activation_beta], clip);
    let layer = recurrent::Layer { w, r, b, peepholes: None, lengths: sequence_lens, functions, hidden_size };
    layer.run(recurrent::Cell::Plain, x, &[initial_h], &direction, layout != 0)
GRU:
  body: |
    let functions = recurrent::Functions::new(activations, [activation_alpha, activation_beta], clip);
    let layer = recurrent::Layer { w, r, b, peepholes: None, lengths: sequence_lens, functions, hidden_size };
    layer.run(recurrent::Cell::Gru { resets_late: linear_before_reset != 0 }, x, &[initial_h], &direction, layout != 0)
LSTM:
  body: |
    let functions = recurrent::Functions::new(activations, [activation_alpha, activation_beta], clip);
    let layer = recurrent::Layer { w, r, b, peepholes: p, lengths: sequence_lens, functions, hidden_size };
    layer.run(recurrent::Cell::Lstm { is_coupled: input_forget != 0 }, x, &[initial_h, initial_c], &direction, layout != 0)

SequenceEmpty:
  ignores: [dtype]
  body: Operand::Sequence(Vec::new())
SequenceConstruct:
  body: Operand::Sequence(inputs)
SequenceLength:
  body: Tensor::from_values(&[], &[input_sequence.sequence().len() as i64])
SequenceAt:
  body: |
    let items = input_sequence.sequence();
    items[control::place(Some(position), items.len(), items.len())]
SequenceInsert:
  body: |
    let mut items = input_sequence.sequence();
    items.insert(control::place(position, items.len(), items.len() + 1), tensor);
    Operand::Sequence(items)
SequenceErase:
  body: |
    let mut items = input_sequence.sequence();
    items.remove(control::place(position, items.len(), items.len()));
    Operand::Sequence(items)
SequenceMap:
  body: control::map_sequence(body, input_sequence.sequence(), &additional_inputs, outputs.len())
SplitToSequence:
  body: Operand::Sequence(shapes::split_to_sequence(input, axis, split, keepdims != 0))
ConcatFromSequence:
  body: if new_axis != 0 { aten::stack(input_sequence.sequence(), axis) } else { aten::cat(input_sequence.sequence(), axis) }

Optional:
  ignores: [type]
  body: input.unwrap_or(Operand::Absent)
OptionalHasElement:
  body: Tensor::scalar(input.is_some(), DType::Bool)
OptionalGetElement:
  body: input
