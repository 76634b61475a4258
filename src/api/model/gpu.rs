//! A model on a GPU: its kernels loaded, its weights uploaded, and the host's part of each call.

use std::mem::ManuallyDrop;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cranelift_entity::{EntityRef, PrimaryMap};
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Device, Emit, Lowered, Model, Options, Pipeline};
use crate::back::device::{Cuda, Gpu, Vulkan};
use crate::back::mlir::{self, Explainer, Explanations};
use crate::back::schedule::Place;
use crate::back::schedule::gpu::{self, Arithmetic, Command, GRID_WIDTH, LaunchPlan, THREADS};
use crate::error::{Error, Result, bail};
use crate::loops::interpret::Interpreter;
use crate::loops::{Element, Graph, Number, SymInt, Symbol, TensorId};
use crate::runtime::{Message, Piece, Seed, fork};
use crate::tensor::byte_count;
use crate::{DType, Signature, Tensor};

/// Vulkan promises a grid this high.
const MAX_GRID_HEIGHT: i64 = 65_535;

pub(super) struct GpuModel {
    pub signature: Signature,
    pub device_name: String,
    /// A graph with the model's inputs and outputs.
    interface: Graph,
    checks: Explanations,
    noted: IndexSet<Symbol>,
    plan: LaunchPlan,
    outputs: Vec<TensorId>,
    /// The kernel of each launch.
    kernels: Vec<usize>,
    /// Calls take turns.
    memory: ManuallyDrop<Mutex<Memory>>,
    /// The [`fork::generation`] that opened the device. A driver's threads do not survive a fork.
    generation: i64,
}

/// The device, and where on it each buffer is.
struct Memory {
    gpu: Box<dyn Gpu>,
    slots: PrimaryMap<TensorId, usize>,
    /// The bytes of each slot that has been allocated.
    capacities: FxHashMap<usize, usize>,
    /// Whether the state has yet to be given its first value.
    is_reset: bool,
    /// Whether the random ops with a seed of their own have yet to start again.
    is_seeded: bool,
    seed: Seed,
}

/// One call: the values of its symbols, and the outputs that it has made.
struct Call<'a> {
    model: &'a GpuModel,
    inputs: &'a [Tensor],
    memory: &'a mut Memory,
    sizes: Interpreter,
    reserved: FxHashSet<TensorId>,
}

impl Model {
    pub(super) fn gpu_graph(&self, options: &Options) -> Result<Graph> {
        if options.pipeline != Pipeline::Tuned {
            bail!("the reference pipeline is for the CPU alone");
        }
        match self.lower(options)? {
            Lowered::Loops(graph) => Ok(graph),
            Lowered::Linalg(function) => mlir::raise(&function),
        }
    }

    /// The gpu dialect with a host function called `name`, or PTX.
    pub(super) fn gpu_text(&self, kind: Emit, name: &str, options: &Options) -> Result<Vec<u8>> {
        let graph = self.gpu_graph(options)?;
        let plan = gpu::plan(&graph)?;
        let text = match kind {
            Emit::Ptx => mlir::gpu::ptx(&plan)?.code,
            _ => mlir::gpu::dialect_text(&plan, &graph, name),
        };
        Ok(text.into_bytes())
    }
}

/// Opens `device` with the kernels of `plan` on it. Also gives the kernel of each launch.
fn open(device: Device, plan: &LaunchPlan) -> Result<(Box<dyn Gpu>, Vec<usize>)> {
    if device == Device::Cuda {
        let mut cuda = Cuda::open(THREADS as u32)?;
        let kernels = mlir::gpu::ptx(plan)?;
        cuda.load(
            &kernels.code,
            kernels.numbers.iter().max().map_or(0, |last| last + 1),
        )?;
        return Ok((Box::new(cuda), kernels.numbers));
    }
    let mut vulkan = Vulkan::open(THREADS as u32)?;
    let arithmetic = if vulkan.has_doubles() {
        Arithmetic::Widened
    } else {
        Arithmetic::Native
    };
    let kernels = mlir::gpu::spirv(plan, arithmetic)?;
    let mut loaded = 0;
    for (launch, &number) in plan.launches.iter().zip(&kernels.numbers) {
        if number == loaded {
            let bindings = launch.buffers.len() + launch.symbols.len();
            // SAFETY: MLIR made the module, with a binding for each argument.
            unsafe { vulkan.load(&kernels.code[number], bindings) }
                .map_err(|cause| Error::new(launch.describe(&cause.to_string())))?;
            loaded += 1;
        }
    }
    Ok((Box::new(vulkan), kernels.numbers))
}

impl GpuModel {
    pub(super) fn new(graph: Graph, device: Device) -> Result<Self> {
        let plan = gpu::plan(&graph)?;
        let (gpu, kernels) = open(device, &plan)?;
        let mut memory = Memory {
            gpu,
            slots: plan
                .buffers
                .keys()
                .map(|id| plan.slots + id.index())
                .collect(),
            capacities: FxHashMap::default(),
            is_reset: true,
            is_seeded: false,
            seed: Seed::default(),
        };
        for (buffer, data) in plan.weights() {
            memory.upload(buffer, data)?;
            data.release_pages();
        }
        memory.gpu.finish()?;
        Ok(Self {
            signature: mlir::signature(&graph),
            device_name: memory.gpu.name(),
            checks: Explainer::new(&graph).checks(),
            noted: mlir::noted_symbols(&graph),
            interface: Graph {
                nodes: Vec::new(),
                ..graph
            },
            outputs: plan.outputs(),
            plan,
            kernels,
            memory: ManuallyDrop::new(Mutex::new(memory)),
            generation: fork::generation(),
        })
    }

    fn lock(&self) -> Result<MutexGuard<'_, Memory>> {
        if self.generation != fork::generation() {
            bail!("a model on a GPU cannot run in a forked child: fork before any GPU is opened");
        }
        Ok(self.memory.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn reset(&self) {
        if let Ok(mut memory) = self.lock() {
            memory.is_reset = true;
            memory.seed.restart();
        }
    }

    pub(super) fn seed(&self, seed: u64) {
        if let Ok(mut memory) = self.lock() {
            (memory.is_seeded, memory.seed) = (true, Seed::given(seed));
        }
    }

    /// Uploads the words that random ops start from, where that is due.
    fn start_streams(&self, memory: &mut Memory) -> Result<()> {
        let (interface, mut seed) = (&self.interface, memory.seed);
        let stream = match interface.random_stream {
            Some(input) => seed.take()?.map(|word| (input, word)),
            None => None,
        };
        let calls = interface.random_calls.filter(|_| memory.is_seeded);
        for (input, word) in stream.into_iter().chain(calls.map(|input| (input, 0))) {
            let word = Tensor::from_bytes(DType::U64, &[], &word.to_le_bytes())?;
            memory.upload(interface.inputs[input].tensor, &word)?;
        }
        (memory.is_seeded, memory.seed) = (false, seed);
        Ok(())
    }

    pub(super) fn run(&self, inputs: &mut [Tensor], outputs: &mut Vec<Tensor>) -> Result<()> {
        let (sizes, memory) = (self.accept(inputs)?, &mut *self.lock()?);
        for (position, input) in self.interface.inputs.iter().enumerate() {
            if let Some(data) = inputs
                .get(position)
                .or(input.initial.as_ref().filter(|_| memory.is_reset))
            {
                memory.upload(input.tensor, data)?;
            }
        }
        memory.is_reset = false;
        self.start_streams(memory)?;
        let mut call = Call {
            model: self,
            inputs,
            memory,
            sizes,
            reserved: FxHashSet::default(),
        };
        call.block(&self.plan.commands)?;

        let mut spare = std::mem::take(outputs).into_iter();
        let (mut written, mut state) = (Vec::new(), Vec::new());
        for (output, &buffer) in self.interface.outputs.iter().zip(&self.outputs) {
            match output.writes {
                None => outputs.push(call.download(buffer, spare.next())?),
                Some(input) if input < inputs.len() => {
                    written.push((input, call.download(buffer, None)?))
                }
                Some(input) => state.push((self.interface.inputs[input].tensor, buffer)),
            }
        }
        call.memory.gpu.finish()?;
        // Nothing can fail from here on. New state stays on the device, and takes the old one's place.
        for (old, new) in state
            .into_iter()
            .filter(|(_, new)| call.reserved.contains(new))
        {
            let slots = &mut call.memory.slots;
            (slots[old], slots[new]) = (slots[new], slots[old]);
        }
        for (input, data) in written {
            inputs[input] = data;
        }
        Ok(())
    }

    /// Checks the inputs against the signature, and solves the symbols from their sizes.
    fn accept(&self, inputs: &[Tensor]) -> Result<Interpreter> {
        self.signature.check_count(inputs.len())?;
        let explainer = || Explainer::new(&self.interface);
        let error = |message: Message| message.error(inputs, |_| Message::UNKNOWN);
        let refusal = |input: usize, rule: String| {
            let mut message = explainer().refusal(input, &format!("{rule}, but it is "));
            message.0.push(Piece::Input(input));
            error(message)
        };
        for (input, (given, spec)) in inputs.iter().zip(&self.signature.inputs).enumerate() {
            if given.dtype() != spec.dtype {
                return Err(refusal(input, format!("must be {}", spec.dtype)));
            } else if given.shape().len() != spec.shape.len() {
                return Err(refusal(
                    input,
                    format!("must have rank {}", spec.shape.len()),
                ));
            }
        }
        let mut sizes = Interpreter::default();
        for source in &self.interface.symbols {
            let size = inputs[source.input].shape()[source.axis] as i64;
            let value = size.saturating_sub(source.offset) / source.scale;
            if !(source.symbol.min..=source.symbol.max).contains(&value) {
                return Err(error(explainer().range(source)));
            }
            sizes.symbols.insert(source.symbol, value);
        }
        for (input, given) in inputs.iter().enumerate() {
            let shape = self.interface.tensors[self.interface.inputs[input].tensor].shape;
            let differs = |&axis: &usize| sizes.integer(shape[axis]) != given.shape()[axis] as i64;
            if let Some(axis) = (0..shape.len()).find(differs) {
                return Err(error(explainer().size(input, axis)));
            }
        }
        Ok(sizes)
    }
}

impl Drop for GpuModel {
    fn drop(&mut self) {
        if self.generation == fork::generation() {
            // SAFETY: nothing uses the field after this.
            unsafe { ManuallyDrop::drop(&mut self.memory) }
        }
    }
}

impl Memory {
    /// Makes the slot of `buffer` hold at least `bytes`. If it has to grow, its contents are lost.
    fn reserve(&mut self, buffer: TensorId, bytes: usize) -> Result<usize> {
        let (slot, bytes) = (self.slots[buffer], bytes.max(8));
        if self
            .capacities
            .get(&slot)
            .is_none_or(|&capacity| capacity < bytes)
        {
            self.capacities.remove(&slot);
            self.gpu.allocate(slot, bytes)?;
            self.capacities.insert(slot, bytes);
        }
        Ok(slot)
    }

    fn upload(&mut self, buffer: TensorId, data: &Tensor) -> Result<()> {
        let slot = self.reserve(buffer, data.bytes().len())?;
        // SAFETY: the slot was just made large enough.
        unsafe { self.gpu.write(slot, data.bytes()) }
    }
}

impl Call<'_> {
    fn failure(&self, text: &str) -> Error {
        let note = |position| self.sizes.symbols.get(&self.model.noted[position]).copied();
        (self.model.checks.of(text)).error(self.inputs, |it| note(it).unwrap_or(Message::UNKNOWN))
    }

    /// A buffer's sizes, if they and their product are those of a tensor that could exist.
    fn shape(&self, buffer: TensorId) -> Result<Vec<usize>> {
        let buffer = &self.model.plan.buffers[buffer];
        let size = |size: SymInt| usize::try_from(self.sizes.integer(size)).ok();
        let shape: Option<Vec<_>> = buffer.shape.into_iter().map(size).collect();
        let fits =
            |shape: &Vec<_>| byte_count(buffer.dtype, shape).is_ok_and(|bytes| bytes < 1 << 48);
        (shape.filter(fits)).ok_or_else(|| {
            self.failure(
                "cannot allocate a tensor: it is too large for memory, or has a negative size",
            )
        })
    }

    /// An output, in `old` if that has its type.
    fn download(&mut self, buffer: TensorId, old: Option<Tensor>) -> Result<Tensor> {
        let (dtype, shape) = (self.model.plan.buffers[buffer].dtype, self.shape(buffer)?);
        let old = old.filter(|old| old.dtype() == dtype && old.shape() == shape);
        let mut tensor = old.map_or_else(|| Tensor::zeros(dtype, &shape), Ok)?;
        if !tensor.bytes().is_empty() {
            let slot = self.memory.reserve(buffer, tensor.bytes().len())?;
            // SAFETY: the slot is large enough.
            unsafe { self.memory.gpu.read(slot, tensor.bytes_mut()) }?;
        }
        Ok(tensor)
    }

    /// The value of an integer or a bool. Reading one from the device waits for all kernels so far.
    fn scalar(&mut self, element: Element) -> Result<i64> {
        let Some(load) = element.as_load() else {
            return Ok(self.sizes.integer(element.to_index()));
        };
        let mut bytes = [0; 8];
        let slot = self.memory.slots[load.tensor];
        // SAFETY: no slot has fewer than eight bytes.
        unsafe { self.memory.gpu.read(slot, &mut bytes[..load.dtype.size()]) }?;
        Ok(Number::from_bits(load.dtype, u64::from_le_bytes(bytes)).integer())
    }

    fn block(&mut self, commands: &[Command]) -> Result<()> {
        commands
            .iter()
            .try_for_each(|command| self.command(command))
    }

    fn command(&mut self, command: &Command) -> Result<()> {
        match command {
            &Command::Reserve { buffer: id, slot } => {
                let buffer = &self.model.plan.buffers[id];
                if !matches!(buffer.place, Place::Output(_)) {
                    self.memory.slots[id] = slot;
                }
                self.shape(id)?;
                let length = self.sizes.integer(buffer.strides().1) as usize;
                self.memory
                    .reserve(id, length.saturating_mul(buffer.dtype.size()))?;
                self.reserved.insert(id);
            }
            &Command::Launch(position) => {
                let describe =
                    |cause: Error| self.model.plan.launches[position].describe(&cause.to_string());
                self.launch(position)
                    .map_err(|cause| Error::new(describe(cause)))?;
            }
            &Command::Bind { symbol, value } => {
                let value = self.scalar(value)?;
                self.sizes.symbols.insert(symbol, value);
            }
            Command::Check { condition, message } => {
                if self.scalar(*condition)? == 0 {
                    return Err(self.failure(message));
                }
            }
            Command::If {
                condition,
                then,
                otherwise,
            } => {
                let taken = if self.scalar(*condition)? != 0 {
                    then
                } else {
                    otherwise
                };
                self.block(taken)?;
            }
            Command::Loop {
                counter,
                count,
                proceed,
                body,
            } => {
                for trip in 0..self.sizes.integer(*count) {
                    self.sizes.symbols.insert(*counter, trip);
                    if self.scalar(*proceed)? == 0 {
                        break;
                    }
                    self.block(body)?;
                }
            }
        }
        Ok(())
    }

    fn launch(&mut self, position: usize) -> Result<()> {
        let (model, memory) = (self.model, &mut *self.memory);
        let launch = &model.plan.launches[position];
        let groups = self.sizes.integer(launch.groups);
        if groups == 0 {
            return Ok(());
        } else if !(1..=GRID_WIDTH * MAX_GRID_HEIGHT).contains(&groups) {
            bail!("a kernel needs more workgroups than a grid holds");
        }
        if let Some(most) = memory.gpu.max_trips()
            && self.sizes.integer(launch.trips) > most
        {
            bail!(
                "a sum is too long for the device ({}), which stops after {most} loop trips",
                model.device_name
            );
        }
        let grid = [groups.min(GRID_WIDTH), (groups - 1) / GRID_WIDTH + 1].map(|size| size as u32);
        let slots: Vec<_> = launch
            .buffers
            .iter()
            .map(|&buffer| memory.slots[buffer])
            .collect();
        let sizes: Vec<_> = launch
            .symbols
            .iter()
            .map(|symbol| self.sizes.symbols[symbol])
            .collect();
        // SAFETY: the kernel was printed from this launch, the plan has reserved its buffers for
        // these sizes, and the checks before it keep its indices in bounds.
        unsafe {
            memory
                .gpu
                .launch(model.kernels[position], grid, &slots, &sizes)
        }
    }
}
