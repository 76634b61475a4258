# Branches, loops, recurrent layers, sequences and optionals.

If:
  body: control::choose(cond, then_branch, else_branch)
Loop:
  body: |
    control::Loop { body, limit: m, condition: cond, initial: v_initial, outputs: outputs.len() }.run()
Scan:
  body: |
    let (inputs, results) = ([scan_input_axes, scan_input_directions], [scan_output_axes, scan_output_directions]);
    match opset {
        8 => control::scan_batch(body, &initial_state_and_scan_inputs, num_scan_inputs, sequence_lens, directions),
        _ => control::scan(body, &initial_state_and_scan_inputs, num_scan_inputs, inputs, results),
    }

RNN:
  ignores: [output_sequence]
  body: |
    let functions = recurrent::Functions::new(Some(activations), [activation_alpha, activation_beta], clip);
    let layer = recurrent::Layer { w, r, b, peepholes: None, lengths: sequence_lens, functions, hidden_size };
    layer.run(recurrent::Cell::Plain, x, &[initial_h], &direction, layout != 0)
GRU:
  ignores: [output_sequence]
  body: |
    let functions = recurrent::Functions::new(activations, [activation_alpha, activation_beta], clip);
    let layer = recurrent::Layer { w, r, b, peepholes: None, lengths: sequence_lens, functions, hidden_size };
    layer.run(recurrent::Cell::Gru { resets_late: linear_before_reset != 0 }, x, &[initial_h], &direction, layout != 0)
LSTM:
  ignores: [output_sequence]
  body: |
    let functions = recurrent::Functions::new(activations, [activation_alpha, activation_beta], clip);
    let layer = recurrent::Layer { w, r, b, peepholes: p, lengths: sequence_lens, functions, hidden_size };
    layer.run(recurrent::Cell::Lstm { is_coupled: input_forget != 0 }, x, &[initial_h, initial_c], &direction, layout != 0)

SequenceEmpty:
  ignores: [dtype]
  body: Sequence::default()
SequenceConstruct:
  body: Sequence::from(inputs)
SequenceLength:
  body: Tensor::from_sizes([input_sequence.sequence().length()]).reshape(Dims::scalar())
SequenceAt:
  body: sequences::at(&input_sequence.sequence(), position)
SequenceInsert:
  body: sequences::insert(input_sequence.sequence(), position, tensor)
SequenceErase:
  body: sequences::erase(input_sequence.sequence(), position)
SequenceMap:
  body: sequences::map(body, &input_sequence.sequence(), &additional_inputs, outputs.len())
SplitToSequence:
  body: sequences::split(input, axis, split, keepdims != 0)
ConcatFromSequence:
  body: sequences::concat(input_sequence.sequence(), axis, new_axis != 0)

Optional:
  ignores: [type]
  body: input.unwrap_or(Operand::Absent)
OptionalHasElement:
  body: Tensor::scalar(input.is_some(), DType::Bool)
OptionalGetElement:
  body: input
