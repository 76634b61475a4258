//! A model on a GPU: its kernels loaded, its weights uploaded, and the host's part of each call.

use std::mem::ManuallyDrop;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cranelift_entity::{EntityRef, PrimaryMap};
use indexmap::IndexSet;
use opsmith_runtime::abi::{Message, Piece, Status};
use opsmith_runtime::engine::seed::Seed;
use opsmith_runtime::engine::{Engine, Inputs, fork};
use opsmith_runtime::{Error, ErrorKind, Result, Signature, Tensor, bail, byte_count, error};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Gpu;
use super::cuda::Cuda;
use super::vulkan::Vulkan;
use crate::back::mlir::{self, Explainer, Explanations};
use crate::back::schedule::Place;
use crate::back::schedule::gpu::{self, Arithmetic, Command, GRID_WIDTH, LaunchPlan, THREADS};
use crate::loops::interpret::Interpreter;
use crate::loops::{Element, Graph, Number, SymInt, Symbol, TensorId};

/// Vulkan promises a grid this high.
const MAX_GRID_HEIGHT: i64 = 65_535;

pub(crate) struct GpuModel {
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
    inputs: &'a dyn Inputs,
    memory: &'a mut Memory,
    sizes: Interpreter,
    reserved: FxHashSet<TensorId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Driver {
    Cuda,
    Vulkan,
}

/// Opens a device with the kernels of `plan` on it. Also gives the kernel of each launch.
fn open(driver: Driver, plan: &LaunchPlan) -> Result<(Box<dyn Gpu>, Vec<usize>)> {
    if driver == Driver::Cuda {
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
    pub(crate) fn new(graph: Graph, driver: Driver) -> Result<Self> {
        let plan = gpu::plan(&graph)?;
        let (gpu, kernels) = open(driver, &plan).map_err(of_device)?;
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
            memory.upload(buffer, data.bytes()).map_err(of_device)?;
            data.release_pages();
        }
        memory.gpu.finish().map_err(of_device)?;
        Ok(Self {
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
            bail!(Unsupported; "a model on a GPU cannot run in a forked child: fork before any GPU is opened");
        }
        Ok(self.memory.lock().unwrap_or_else(PoisonError::into_inner))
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
            memory.upload(interface.inputs[input].tensor, &word.to_le_bytes())?;
        }
        (memory.is_seeded, memory.seed) = (false, seed);
        Ok(())
    }

    fn run(
        &self,
        signature: &Signature,
        inputs: &mut dyn Inputs,
        outputs: &mut Vec<Tensor>,
    ) -> Result<()> {
        let (sizes, memory) = (self.accept(signature, inputs)?, &mut *self.lock()?);
        for (position, input) in self.interface.inputs.iter().enumerate() {
            match &input.initial {
                None => memory.upload(input.tensor, inputs.view(position).bytes)?,
                Some(first) if memory.is_reset => memory.upload(input.tensor, first.bytes())?,
                Some(_) => {}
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
                Some(input) if input < inputs.count() => {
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
            inputs
                .bytes_mut(input)
                .expect("the session checked it")
                .copy_from_slice(data.bytes());
        }
        Ok(())
    }

    /// Checks the inputs against the signature, and solves the symbols from their sizes.
    fn accept(&self, signature: &Signature, inputs: &dyn Inputs) -> Result<Interpreter> {
        let explainer = || Explainer::new(&self.interface);
        let error = |message: Message| {
            Message {
                status: Status::InvalidArgument,
                ..message
            }
            .error(inputs, |_| Message::UNKNOWN)
        };
        let refusal = |input: usize, rule: String| {
            let mut message = explainer().refusal(input, &format!("{rule}, but it is "));
            message.pieces.push(Piece::Input(input));
            error(message)
        };
        for (input, spec) in signature.inputs.iter().enumerate() {
            let given = inputs.view(input);
            if given.dtype != spec.dtype {
                return Err(refusal(input, format!("must be {}", spec.dtype)));
            } else if given.shape.len() != spec.shape.len() {
                return Err(refusal(
                    input,
                    format!("must have rank {}", spec.shape.len()),
                ));
            }
        }
        let mut sizes = Interpreter::default();
        for source in &self.interface.symbols {
            let size = inputs.view(source.input).shape[source.axis] as i64;
            let value = size.saturating_sub(source.offset) / source.scale;
            if !(source.symbol.min..=source.symbol.max).contains(&value) {
                return Err(error(explainer().range(source)));
            }
            sizes.symbols.insert(source.symbol, value);
        }
        for input in 0..inputs.count() {
            let given = inputs.view(input);
            let shape = self.interface.tensors[self.interface.inputs[input].tensor].shape;
            let differs = |&axis: &usize| sizes.integer(shape[axis]) != given.shape[axis] as i64;
            if let Some(axis) = (0..shape.len()).find(differs) {
                return Err(error(explainer().size(input, axis)));
            }
        }
        Ok(sizes)
    }
}

fn of_device(error: Error) -> Error {
    error.or_kind(ErrorKind::Device)
}

fn one_session<T>() -> Result<T> {
    Err(
        error!(Unsupported; "a model on a GPU has its default session alone, which cannot be copied or saved"),
    )
}

impl Engine for GpuModel {
    fn call(
        &self,
        _: usize,
        signature: &Signature,
        inputs: &mut dyn Inputs,
        outputs: &mut Vec<Tensor>,
    ) -> Result<()> {
        self.run(signature, inputs, outputs).map_err(of_device)
    }

    fn seed(&self, seed: u64) -> Result<()> {
        let mut memory = self.lock()?;
        (memory.is_seeded, memory.seed) = (true, Seed::given(seed));
        Ok(())
    }

    fn reset(&self) -> Result<()> {
        let mut memory = self.lock()?;
        memory.is_reset = true;
        memory.seed.restart();
        Ok(())
    }

    fn start(&self) -> Result<Box<dyn Engine>> {
        one_session()
    }

    fn copy(&self) -> Result<Box<dyn Engine>> {
        one_session()
    }

    fn save(&self) -> Result<Vec<u8>> {
        one_session()
    }

    fn restore(&self, _: &[u8]) -> Result<()> {
        one_session()
    }

    fn release_workspace(&self) -> Result<()> {
        Err(error!(Unsupported; "a model on a GPU keeps its workspace until it is dropped"))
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

    fn upload(&mut self, buffer: TensorId, data: &[u8]) -> Result<()> {
        let slot = self.reserve(buffer, data.len())?;
        // SAFETY: the slot was just made large enough.
        unsafe { self.gpu.write(slot, data) }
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
