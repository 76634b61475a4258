//! Calls compiled code.
//!
//! # The rules of a call
//!
//! - A pool is shared by any number of contexts; a context serves one call at a time.
//! - Inputs are dense, row-major and aligned to their elements. The code checks the rest.
//! - An output's `shape` points to room for its rank. Its `data` is null, or memory of the shape
//!   given there. If the result does not fit, `data` comes back pointing into the context, where
//!   it stays valid until that context's next call.
//! - Status 0 is success. Inputs and state are written only then.
//! - A forked child revives the pool, and commits the context of a call that had the state.

use std::any::Any;
use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{mem, ptr, slice};

use super::dlpack::Descriptor;
use super::fork::Owner;
use super::{Message, RandomState, Seed, Signature};
use crate::error::{Error, Result, bail, error};
use crate::tensor::{Tensor, byte_count};

type Handle = *mut c_void;
type Table = *const *const u8;
type Run = unsafe extern "C" fn(Handle, *const Descriptor, *mut Descriptor) -> i32;
type CreatePool = unsafe extern "C" fn(i64, Handle, Handle) -> Handle;
type CreateContext = unsafe extern "C" fn(Handle, Table, Table) -> Handle;
type Notes = unsafe extern "C" fn(Handle) -> *const i64;
type Action = unsafe extern "C" fn(Handle);

/// The functions that a compiled model exports.
pub(crate) struct Functions {
    run: Run,
    create_pool: CreatePool,
    revive_pool: Action,
    destroy_pool: Action,
    create_context: CreateContext,
    commit: Action,
    notes: Notes,
    destroy_context: Action,
}

impl Functions {
    /// `address` finds the function whose name is the model's with the given suffix.
    pub(crate) fn find(address: impl Fn(&str) -> Result<*const ()>) -> Result<Self> {
        // SAFETY: each address is a function's, and calling one is itself unsafe.
        unsafe {
            let action = |suffix| address(suffix).map(|it| mem::transmute::<*const (), Action>(it));
            Ok(Self {
                run: mem::transmute::<*const (), Run>(address("")?),
                create_pool: mem::transmute::<*const (), CreatePool>(address("_create_pool")?),
                revive_pool: action("_revive_pool")?,
                destroy_pool: action("_destroy_pool")?,
                create_context: mem::transmute::<*const (), CreateContext>(address(
                    "_create_context",
                )?),
                commit: action("_commit")?,
                notes: mem::transmute::<*const (), Notes>(address("_notes")?),
                destroy_context: action("_destroy_context")?,
            })
        }
    }
}

/// Compiled code, and the data that it was compiled for.
pub(crate) struct Parts {
    pub signature: Signature,
    /// What statuses 1, 2 and so on mean.
    pub messages: Vec<Message>,
    pub weights: Vec<Tensor>,
    /// The first value of each buffer that the model writes to.
    pub state: Vec<Tensor>,
    pub random: RandomState,
    pub functions: Functions,
    /// Keeps the functions in memory. Only ever dropped.
    #[expect(dead_code)]
    pub code: Box<dyn Any + Send + Sync>,
}

/// A context, with the lists that a call through it fills in.
struct Context {
    handle: Handle,
    sizes: Vec<i64>,
    descriptors: Vec<Descriptor>,
}

pub(crate) struct Executable {
    parts: Parts,
    pool: Handle,
    /// The data of each weight, and then of each tensor in `state`.
    pointers: Vec<*const u8>,
    owner: Owner,
    /// A forked child replaces them, since a thread that it lacks may have held one.
    locks: UnsafeCell<Locks>,
    /// Calls that use it take turns.
    state: UnsafeCell<State>,
    /// What is being done to the state, for a forked child to finish: a call, or a reset.
    running: AtomicPtr<c_void>,
    is_resetting: AtomicBool,
}

#[derive(Default)]
struct Locks {
    turn: Mutex<()>,
    idle: Mutex<Vec<Context>>,
}

struct State {
    /// Never shared or resized, so that pointers to their data stay right.
    tensors: Vec<Tensor>,
    seed: Seed,
}

impl State {
    fn set_word(&mut self, position: usize, word: u64) {
        (self.tensors[position].bytes_mut()).copy_from_slice(&word.to_le_bytes());
    }

    fn reset(&mut self, first: &[Tensor]) {
        self.seed.restart();
        for (current, first) in self.tensors.iter_mut().zip(first) {
            current.bytes_mut().copy_from_slice(first.bytes());
        }
    }
}

// SAFETY: the pool is made for sharing, a context is used only by the call that took it from
// `idle`, the weights are only read, and the state is touched only during a turn.
unsafe impl Send for Executable {}
// SAFETY: as above.
unsafe impl Sync for Executable {}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Executable {
    /// # Safety
    /// The functions must follow the rules above for this signature, these weights and this state.
    pub(crate) unsafe fn new(parts: Parts, threads: usize) -> Result<Self> {
        let mut state = parts.state.clone();
        let mut pointers: Vec<_> = parts
            .weights
            .iter()
            .map(|data| data.bytes().as_ptr())
            .collect();
        pointers.extend(
            state
                .iter_mut()
                .map(|data| data.bytes_mut().as_mut_ptr().cast_const()),
        );
        let no_host = ptr::null_mut();
        // SAFETY: by the caller's promise.
        let pool = unsafe { (parts.functions.create_pool)(threads as i64, no_host, no_host) };
        if pool.is_null() {
            bail!("cannot allocate a pool of {threads} threads");
        }
        Ok(Self {
            parts,
            pool,
            pointers,
            owner: Owner::new(),
            locks: UnsafeCell::default(),
            state: UnsafeCell::new(State {
                tensors: state,
                seed: Seed::default(),
            }),
            running: AtomicPtr::default(),
            is_resetting: AtomicBool::default(),
        })
    }

    pub(crate) fn signature(&self) -> &Signature {
        &self.parts.signature
    }

    /// The locks, once everything is fit for this process.
    fn locks(&self) -> &Locks {
        // SAFETY: every use of the locks, the pool and the state starts here, so no thread of this
        // process has one while the repair runs. A call that was running belongs to no thread now.
        unsafe {
            self.owner.adopt(|| {
                // The old ones may be half changed, so they are not dropped.
                self.locks.get().write(Locks::default());
                (self.parts.functions.revive_pool)(self.pool);
                let running = self.running.load(Ordering::SeqCst);
                if !running.is_null() {
                    (self.parts.functions.commit)(running);
                }
                if self.is_resetting.load(Ordering::SeqCst) {
                    (*self.state.get()).reset(&self.parts.state);
                }
                self.running.store(ptr::null_mut(), Ordering::SeqCst);
                self.is_resetting.store(false, Ordering::SeqCst);
            });
            &*self.locks.get()
        }
    }

    fn in_turn<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let _turn = lock(&self.locks().turn);
        // SAFETY: the state is this thread's for the turn.
        work(unsafe { &mut *self.state.get() })
    }

    /// Gives the state its first value again.
    pub(crate) fn reset(&self) {
        self.in_turn(|state| {
            self.is_resetting.store(true, Ordering::SeqCst);
            state.reset(&self.parts.state);
            self.is_resetting.store(false, Ordering::SeqCst);
        });
    }

    pub(crate) fn seed(&self, seed: u64) {
        self.in_turn(|state| {
            state.seed = Seed::given(seed);
            if let Some(calls) = self.parts.random.calls {
                state.set_word(calls, 0);
            }
        });
    }

    fn take_context(&self) -> Result<Context> {
        if let Some(context) = lock(&self.locks().idle).pop() {
            return Ok(context);
        }
        let (weights, state) = self.pointers.split_at(self.parts.weights.len());
        let create = self.parts.functions.create_context;
        // SAFETY: the pool and both tables outlive every context.
        let handle = unsafe { create(self.pool, weights.as_ptr(), state.as_ptr()) };
        if handle.is_null() {
            bail!("cannot allocate a context for the call");
        }
        Ok(Context {
            handle,
            sizes: Vec::new(),
            descriptors: Vec::new(),
        })
    }

    /// Runs the model. The tensors in `outputs` are reused where they fit, and else replaced.
    pub(crate) fn run(&self, inputs: &mut [Tensor], outputs: &mut Vec<Tensor>) -> Result<()> {
        let signature = self.signature();
        signature.check_count(inputs.len())?;
        outputs.truncate(signature.outputs.len());
        for (position, spec) in signature.outputs.iter().enumerate() {
            let fits =
                |old: &Tensor| (old.dtype(), old.shape().len()) == (spec.dtype, spec.shape.len());
            if !outputs.get(position).is_some_and(fits) {
                let shape = spec
                    .fixed_shape()
                    .unwrap_or_else(|| vec![0; spec.shape.len()]);
                let new =
                    Tensor::zeros(spec.dtype, &shape).map_err(|error| error.at(&spec.name))?;
                outputs.splice(position..outputs.len().min(position + 1), [new]);
            }
        }
        let mut context = self.take_context()?;
        let result = self.call(&mut context, inputs, outputs);
        lock(&self.locks().idle).push(context);
        result
    }

    fn call(
        &self,
        context: &mut Context,
        inputs: &mut [Tensor],
        outputs: &mut [Tensor],
    ) -> Result<()> {
        let Context {
            handle,
            sizes,
            descriptors,
        } = context;
        let count = inputs.len();
        sizes.clear();
        let shapes = inputs.iter().chain(&*outputs).flat_map(Tensor::shape);
        sizes.extend(shapes.map(|&size| size as i64));
        descriptors.clear();
        let mut room = &mut sizes[..];
        for (position, tensor) in inputs.iter_mut().chain(&mut *outputs).enumerate() {
            let data = match position >= count || self.signature().written.contains(&position) {
                true => tensor.bytes_mut().as_mut_ptr(),
                false => tensor.bytes().as_ptr().cast_mut(),
            };
            let (shape, rest) = room.split_at_mut(tensor.shape().len());
            descriptors.push(Descriptor::dense(data, tensor.dtype(), shape));
            room = rest;
        }

        let (given, results) = descriptors.split_at_mut(count);
        // SAFETY: there is a description for each input and output, of memory that is borrowed for
        // the call, and is unshared wherever the code writes. The context is this call's alone.
        let mut run =
            || unsafe { (self.parts.functions.run)(*handle, given.as_ptr(), results.as_mut_ptr()) };
        let status = match self.parts.state.is_empty() {
            true => run(),
            false => self.in_turn(|state| -> Result<i32> {
                if let Some(stream) = self.parts.random.stream
                    && let Some(word) = state.seed.take()?
                {
                    state.set_word(stream, word);
                }
                self.running.store(*handle, Ordering::SeqCst);
                let status = run();
                self.running.store(ptr::null_mut(), Ordering::SeqCst);
                Ok(status)
            })?,
        };
        if status != 0 {
            return Err(self.failure(status, inputs, *handle));
        }
        for (result, output) in results.iter().zip(outputs) {
            // SAFETY: `shape` still points to this output's part of `sizes`.
            let shape = unsafe { slice::from_raw_parts(result.shape, output.shape().len()) };
            let shape = shape.iter().map(|&size| size as usize);
            if shape.clone().eq(output.shape().iter().copied()) {
                continue;
            }
            let shape: Vec<_> = shape.collect();
            let bytes = byte_count(output.dtype(), &shape)?;
            // SAFETY: the code wrote that many bytes there: in the old tensor, which lives until
            // the copy is done, or in the context.
            let data = unsafe { slice::from_raw_parts(result.data, bytes) };
            *output = Tensor::from_bytes(output.dtype(), &shape, data)?;
        }
        Ok(())
    }

    fn failure(&self, status: i32, inputs: &[Tensor], context: Handle) -> Error {
        let message = usize::try_from(status - 1)
            .ok()
            .and_then(|index| self.parts.messages.get(index));
        let Some(message) = message else {
            return error!("the model failed with the unknown status {status}");
        };
        // SAFETY: the context is still this call's, and has each note that the code's messages name.
        let note = |position| unsafe { *(self.parts.functions.notes)(context).add(position) };
        message.error(inputs, note)
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        let functions = &self.parts.functions;
        // SAFETY: no call is running, so every context is idle. The code goes after its threads.
        unsafe {
            for context in lock(&self.locks().idle).drain(..) {
                (functions.destroy_context)(context.handle);
            }
            (functions.destroy_pool)(self.pool);
        }
    }
}
