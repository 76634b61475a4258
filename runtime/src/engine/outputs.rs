//! The tensors of a call as compiled code takes them.

use std::slice;

use crate::abi::dlpack::Descriptor;
use crate::error::Result;
use crate::input::Inputs;
use crate::signature::Signature;
use crate::tensor::Tensor;

/// The lists that a call fills in. A later call reuses their memory.
#[derive(Default)]
pub(super) struct Frame {
    sizes: Vec<i64>,
    descriptors: Vec<Descriptor>,
}

/// The input whose memory the output at `position` is to have.
pub(super) fn host(signature: &Signature, inputs: &dyn Inputs, position: usize) -> Option<usize> {
    let pair = signature.continued.iter().find(|pair| pair.0 == position)?;
    inputs.is_in_place(pair.1).then_some(pair.1)
}

/// Leaves a tensor of the right dtype and rank for each output, and of the right shape if it is
/// fixed. One that has a [`host`] is empty.
pub(super) fn prepare(
    signature: &Signature,
    inputs: &dyn Inputs,
    outputs: &mut Vec<Tensor>,
) -> Result<()> {
    outputs.truncate(signature.outputs.len());
    for (position, spec) in signature.outputs.iter().enumerate() {
        let is_hosted = host(signature, inputs, position).is_some();
        if is_hosted || !outputs.get(position).is_some_and(|old| spec.admits(old)) {
            let shape = (spec.fixed_shape().filter(|_| !is_hosted))
                .unwrap_or_else(|| vec![0; spec.shape.len()]);
            let new = Tensor::zeros(spec.dtype, &shape).map_err(|error| error.at(&spec.name))?;
            outputs.splice(position..outputs.len().min(position + 1), [new]);
        }
    }
    Ok(())
}

impl Frame {
    /// Describes the inputs and the outputs. The descriptions point into them, and into this frame.
    pub(super) fn describe(
        &mut self,
        signature: &Signature,
        inputs: &mut dyn Inputs,
        outputs: &mut [Tensor],
    ) -> (&[Descriptor], &mut [Descriptor]) {
        let count = inputs.count();
        let shapes = (0..count).map(|position| inputs.view(position).shape);
        let rooms = (outputs.iter().enumerate()).map(|(position, output)| {
            host(signature, inputs, position)
                .map_or(output.shape(), |input| inputs.view(input).shape)
        });
        let shapes = shapes.chain(rooms);
        self.sizes.clear();
        self.sizes.extend(shapes.flatten().map(|&size| size as i64));
        self.descriptors.clear();
        let mut room = &mut self.sizes[..];
        let mut describe = |data, dtype, rank| {
            let shape = room.split_off_mut(..rank).expect("every size is listed");
            Descriptor::dense(data, dtype, shape)
        };
        for position in 0..count {
            let view = inputs.view(position);
            let (dtype, rank, mut data) =
                (view.dtype, view.shape.len(), view.bytes.as_ptr().cast_mut());
            if signature.written.contains(&position) || inputs.is_in_place(position) {
                data = inputs
                    .bytes_mut(position)
                    .expect("the session checked it")
                    .as_mut_ptr();
            }
            self.descriptors.push(describe(data, dtype, rank));
        }
        for (position, output) in outputs.iter_mut().enumerate() {
            let (data, rank) = match host(signature, inputs, position) {
                Some(input) => (self.descriptors[input].data, inputs.view(input).shape.len()),
                None => (output.bytes_mut().as_mut_ptr(), output.shape().len()),
            };
            self.descriptors.push(describe(data, output.dtype(), rank));
        }
        let (given, results) = self.descriptors.split_at_mut(count);
        (given, results)
    }
}

/// The sizes that a call gave `result`.
///
/// # Safety
/// `result` must come from [`Frame::describe`], whose frame has not been used since the call.
pub(super) unsafe fn shape_of(result: &Descriptor) -> impl Iterator<Item = usize> + Clone {
    // SAFETY: `shape` still points to this output's part of the frame.
    let sizes = unsafe { slice::from_raw_parts(result.shape, result.rank as usize) };
    sizes.iter().map(|&size| size as usize)
}
