//! Calls code that the compiler has linked into this process.
//!
//! # The rules of a call
//!
//! - A pool is shared by any number of contexts; a context serves one call at a time, with the
//!   state that was last attached to it. If the code says so, that may be any session's.
//! - Inputs are dense, row-major and aligned to their elements. The code checks the rest.
//! - An output's `shape` points to room for its rank. Its `data` is null, or memory of the shape
//!   given there. If the result does not fit, `data` comes back pointing into the context, where
//!   it stays valid until that context's next call.
//! - Status 0 is success. After any other, inputs and state are as they were.
//! - In a forked child the pool must be revived, and a call that was in progress must be settled.

use std::any::Any;
use std::cell::UnsafeCell;
use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{mem, ptr, slice};

use memmap2::MmapMut;

use super::fork::{Owner, Shelf, lock};
use super::outputs::{self, Frame};
use super::seed::Seed;
use super::{Engine, Inputs, pages};
use crate::abi::dlpack::Descriptor;
use crate::abi::{Behaviour, Image, StateLayout, Status};
use crate::error::{Error, Result};
use crate::signature::Signature;
use crate::tensor::{Tensor, byte_count};
use crate::{bail, error};

type Handle = *mut c_void;
type Table = *const *const u8;
type Run = unsafe extern "C" fn(Handle, i64, *const Descriptor, *mut Descriptor) -> i32;
type CreatePool = unsafe extern "C" fn(i64, Handle, Handle) -> Handle;
type CreateContext = unsafe extern "C" fn(Handle, Table) -> Handle;
type Attach = unsafe extern "C" fn(Handle, Table);
type Question = unsafe extern "C" fn() -> i32;
type Notes = unsafe extern "C" fn(Handle) -> *const i64;
type Action = unsafe extern "C" fn(Handle);
type Start = unsafe extern "C" fn(Handle, Table, Handle, *mut u8) -> i32;
type MoveState = unsafe extern "C" fn(Handle, Table, Move, *mut u8) -> i32;

/// What to do with the state that a GPU has. On the CPU there is none.
#[derive(Clone, Copy)]
#[repr(i64)]
enum Move {
    Fetch,
    /// If this fails, the next call sends it.
    Send,
    Free,
}

/// Calls a function that gives a status of the C API, and writes its cause to the room that it gets.
fn reported(call: impl FnOnce(*mut u8) -> i32) -> Result<()> {
    let mut text = [0; 1024];
    match call(text.as_mut_ptr()) {
        0 => Ok(()),
        status => {
            let cause = CStr::from_bytes_until_nul(&text).unwrap_or_default();
            Err(Error::new(cause.to_string_lossy().trim_end()).or_kind(Status::kind_of(status)))
        }
    }
}

/// The functions that a compiled model exports.
pub struct Functions {
    run: Run,
    create_pool: CreatePool,
    start: Start,
    move_state: MoveState,
    revive_pool: Action,
    destroy_pool: Action,
    create_context: CreateContext,
    attach: Attach,
    shares_contexts: Question,
    settle: Action,
    undo: Action,
    notes: Notes,
    destroy_context: Action,
}

impl Functions {
    /// `address` finds the function whose name is the model's with the given suffix.
    pub fn find(address: impl Fn(&str) -> Result<*const ()>) -> Result<Self> {
        // SAFETY: each address is a function's, and calling one is itself unsafe.
        unsafe {
            let action = |suffix| address(suffix).map(|it| mem::transmute::<*const (), Action>(it));
            Ok(Self {
                run: mem::transmute::<*const (), Run>(address("")?),
                create_pool: mem::transmute::<*const (), CreatePool>(address("_create_pool")?),
                start: mem::transmute::<*const (), Start>(address("_start")?),
                move_state: mem::transmute::<*const (), MoveState>(address("_move_state")?),
                revive_pool: action("_revive_pool")?,
                destroy_pool: action("_destroy_pool")?,
                create_context: mem::transmute::<*const (), CreateContext>(address(
                    "_create_context",
                )?),
                attach: mem::transmute::<*const (), Attach>(address("_attach")?),
                shares_contexts: mem::transmute::<*const (), Question>(address(
                    "_shares_contexts",
                )?),
                settle: action("_settle")?,
                undo: action("_undo")?,
                notes: mem::transmute::<*const (), Notes>(address("_notes")?),
                destroy_context: action("_destroy_context")?,
            })
        }
    }
}

/// What all sessions share.
struct Linked {
    functions: Functions,
    behaviours: Vec<Behaviour>,
    state: StateLayout,
    weights: Vec<Tensor>,
    /// The data of each weight.
    pointers: Vec<*const u8>,
    pool: Handle,
    owner: Owner,
    /// For all sessions, so that each costs only its state. `None` on a GPU.
    shelf: Option<Shelf<Context>>,
    /// Keeps the functions in memory.
    _code: Box<dyn Any + Send + Sync>,
    device: Box<dyn Any + Send + Sync>,
}

/// A context, with the lists that a call through it fills in.
struct Context {
    handle: Handle,
    frame: Frame,
}

struct Session {
    linked: Arc<Linked>,
    owner: Owner,
    /// A forked child replaces it, since a thread that it lacks may have held it.
    turn: UnsafeCell<Mutex<()>>,
    /// Used if the model has none.
    shelf: Shelf<Context>,
    /// Calls that use it take turns.
    state: UnsafeCell<State>,
    /// The data of each buffer in the state's memory, and then the code's own word for each.
    buffers: Vec<AtomicPtr<u8>>,
    /// What is being done to the state, for a forked child to finish: a call, or a change.
    running: AtomicPtr<c_void>,
    changing: AtomicPtr<Change>,
}

struct State {
    /// Pages that nothing has written cost no memory, so an empty cache is free.
    memory: MmapMut,
    seed: Seed,
}

/// What replaces the whole state. Doing it twice is the same as doing it once.
enum Change {
    Reset,
    Load {
        bytes: *const [u8],
        seed: Option<u64>,
    },
}

// SAFETY: the pool is made for sharing, and the weights are only read.
unsafe impl Send for Linked {}
// SAFETY: as above.
unsafe impl Sync for Linked {}
// SAFETY: a context is used only by the call that took it, and the state only during a turn.
unsafe impl Send for Session {}
// SAFETY: as above.
unsafe impl Sync for Session {}

/// The default session of `image`, whose objects `code` has loaded.
///
/// # Safety
/// The functions must be the image's, and stay valid while `code` lives. `device` must be what
/// they expect to start from.
pub unsafe fn link(
    mut image: Image,
    functions: Functions,
    code: Box<dyn Any + Send + Sync>,
    threads: usize,
    device: Box<dyn Any + Send + Sync>,
) -> Result<Box<dyn Engine>> {
    // SAFETY: by the caller's promise.
    let is_on_cpu = unsafe { (functions.shares_contexts)() } != 0;
    if is_on_cpu {
        pages::gather(&mut image.weights)?;
    }
    let no_host = ptr::null_mut();
    // SAFETY: by the caller's promise.
    let pool = unsafe { (functions.create_pool)(threads as i64, no_host, no_host) };
    if pool.is_null() {
        bail!(OutOfMemory; "cannot allocate a pool of {threads} threads");
    }
    let linked = Linked {
        functions,
        behaviours: image.behaviours,
        state: image.state,
        pointers: image.weights.iter().map(|it| it.bytes().as_ptr()).collect(),
        weights: image.weights,
        pool,
        owner: Owner::new(),
        shelf: is_on_cpu.then(Shelf::new),
        _code: code,
        device,
    };
    let (weights, device) = (linked.pointers.as_ptr(), ptr::from_ref(&*linked.device));
    // SAFETY: by the caller's promise, and the pool is destroyed before the device is dropped.
    reported(|text| unsafe {
        (linked.functions.start)(pool, weights, device.cast_mut().cast(), text)
    })?;
    Ok(Box::new(Session::new(Arc::new(linked))?))
}

impl Linked {
    /// The pool, once it is fit for this process.
    fn pool(&self) -> Handle {
        // SAFETY: every use of the pool starts here, so no thread of this process is in it yet.
        self.owner
            .adopt(|| unsafe { (self.functions.revive_pool)(self.pool) });
        self.pool
    }

    /// Writes the first values that are not zero.
    fn initialise(&self, memory: &mut [u8]) {
        for first in &self.state.first {
            let weight = &self.weights[first.weight];
            memory[first.offset..][..first.bytes].copy_from_slice(weight.bytes());
            weight.release_pages();
        }
    }

    fn free_contexts(&self, shelf: &Shelf<Context>) {
        for context in shelf.take_all() {
            // SAFETY: the context was idle, and nothing else has it now.
            unsafe { (self.functions.destroy_context)(context.handle) };
        }
    }
}

impl Drop for Linked {
    fn drop(&mut self) {
        self.shelf.iter().for_each(|it| self.free_contexts(it));
        // SAFETY: no session is left. The code goes after its threads.
        unsafe { (self.functions.destroy_pool)(self.pool()) }
    }
}

impl State {
    fn set_word(&mut self, linked: &Linked, buffer: usize, word: u64) {
        let offset = linked.state.buffers[buffer].offset;
        self.memory[offset..][..8].copy_from_slice(&word.to_le_bytes());
    }

    /// Gives the stream its first word, if that is due.
    fn start_stream(&mut self, linked: &Linked) -> Result<()> {
        if let Some(stream) = linked.state.random.stream
            && let Some(word) = self.seed.take()?
        {
            self.set_word(linked, stream, word);
        }
        Ok(())
    }

    /// # Safety
    /// The bytes of a `Load` must be live, and as many as the state has.
    unsafe fn change(&mut self, linked: &Linked, change: &Change) {
        match *change {
            Change::Reset => {
                let (start, length) = (self.memory.as_mut_ptr().cast(), self.memory.len());
                let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
                // SAFETY: fresh pages of zeros take the place of this mapping's own.
                let fresh = unsafe {
                    libc::mmap(
                        start,
                        length,
                        libc::PROT_READ | libc::PROT_WRITE,
                        flags,
                        -1,
                        0,
                    )
                };
                if fresh == libc::MAP_FAILED {
                    self.memory.fill(0);
                }
                linked.initialise(&mut self.memory);
                self.seed.restart();
            }
            Change::Load { bytes, seed } => {
                // SAFETY: by the caller's promise.
                pages::copy_changes(&mut self.memory, unsafe { &*bytes });
                self.seed = Seed::resumed(seed);
            }
        }
    }
}

impl Session {
    fn new(linked: Arc<Linked>) -> Result<Self> {
        let layout = &linked.state;
        let mut memory = MmapMut::map_anon(layout.bytes).map_err(
            |_| error!(OutOfMemory; "cannot allocate {} bytes for a session", layout.bytes),
        )?;
        linked.initialise(&mut memory);
        let start = memory.as_mut_ptr();
        let here = layout
            .buffers
            .iter()
            .map(|it| start.wrapping_add(it.offset));
        let there = layout.buffers.iter().map(|_| ptr::null_mut());
        Ok(Self {
            buffers: here.chain(there).map(AtomicPtr::new).collect(),
            state: UnsafeCell::new(State {
                memory,
                seed: Seed::default(),
            }),
            owner: Owner::new(),
            turn: UnsafeCell::default(),
            shelf: Shelf::new(),
            running: AtomicPtr::default(),
            changing: AtomicPtr::default(),
            linked,
        })
    }

    fn shelf(&self) -> &Shelf<Context> {
        self.linked.shelf.as_ref().unwrap_or(&self.shelf)
    }

    /// The lock for turns, once everything is fit for this process.
    fn turn(&self) -> &Mutex<()> {
        // SAFETY: every use of the lock and the state starts here, so no thread of this process
        // has one while the repair runs. What was in progress belongs to no thread now, and the
        // memory that it used is still there.
        unsafe {
            self.owner.adopt(|| {
                self.turn.get().write(Mutex::default());
                let running = self.running.load(Ordering::SeqCst);
                if !running.is_null() {
                    (self.linked.functions.settle)(running);
                }
                if let Some(change) = self.changing.load(Ordering::SeqCst).as_ref() {
                    (*self.state.get()).change(&self.linked, change);
                }
                self.running.store(ptr::null_mut(), Ordering::SeqCst);
                self.changing.store(ptr::null_mut(), Ordering::SeqCst);
            });
            &*self.turn.get()
        }
    }

    fn in_turn<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let _turn = lock(self.turn());
        // SAFETY: the state is this thread's for the turn.
        work(unsafe { &mut *self.state.get() })
    }

    /// Call it during a turn, or when no other thread has the session.
    fn move_state(&self, action: Move) -> Result<()> {
        let (linked, state) = (&self.linked, self.buffers.as_ptr().cast());
        // SAFETY: the pool and the table are live, and nothing else is using the state.
        reported(|text| unsafe { (linked.functions.move_state)(linked.pool, state, action, text) })
    }

    /// Replaces the state with `bytes` and the seed that they go on from, or else resets it.
    fn change(&self, loaded: Option<(&[u8], Option<u64>)>) {
        // On the heap, since a forked child reuses the stacks of the threads that it lacks.
        let change =
            Box::new(loaded.map_or(Change::Reset, |(bytes, seed)| Change::Load { bytes, seed }));
        self.in_turn(|state| {
            self.changing
                .store(ptr::from_ref(&*change).cast_mut(), Ordering::SeqCst);
            // SAFETY: the bytes are borrowed, and a difference in length only panics.
            unsafe { state.change(&self.linked, &change) };
            _ = self.move_state(Move::Send);
            self.changing.store(ptr::null_mut(), Ordering::SeqCst);
        });
    }

    /// What `work` makes of the state's bytes, and of the seed if the caller gave one.
    fn read<T>(&self, work: impl FnOnce(&[u8], Option<u64>) -> T) -> Result<T> {
        self.in_turn(|state| {
            state.start_stream(&self.linked)?;
            self.move_state(Move::Fetch)?;
            Ok(work(&state.memory, state.seed.given))
        })
    }

    fn take_context(&self) -> Result<Context> {
        let (linked, pool) = (&self.linked, self.linked.pool());
        let create = || {
            // SAFETY: the pool and the table outlive every context.
            let handle =
                unsafe { (linked.functions.create_context)(pool, linked.pointers.as_ptr()) };
            let frame = Frame::default();
            (!handle.is_null()).then_some(Context { handle, frame })
        };
        let Some(context) = self.shelf().take().or_else(create) else {
            bail!(OutOfMemory; "cannot allocate a context for the call");
        };
        // SAFETY: the context is this call's, and the table outlives the call.
        unsafe { (linked.functions.attach)(context.handle, self.buffers.as_ptr().cast()) };
        Ok(context)
    }

    fn call_in(
        &self,
        Context { handle, frame }: &mut Context,
        (entry, signature): (usize, &Signature),
        inputs: &mut dyn Inputs,
        outputs: &mut [Tensor],
    ) -> Result<()> {
        let (given, results) = frame.describe(signature, inputs, outputs);
        // SAFETY: there is a description for each input and output, of memory that is borrowed for
        // the call, and is unshared wherever the code writes. The context is this call's alone.
        let mut run = || unsafe {
            (self.linked.functions.run)(*handle, entry as i64, given.as_ptr(), results.as_mut_ptr())
        };
        let status = match self.buffers.is_empty() {
            true => run(),
            false => self.in_turn(|state| -> Result<i32> {
                state.start_stream(&self.linked)?;
                self.running.store(*handle, Ordering::SeqCst);
                let status = run();
                self.running.store(ptr::null_mut(), Ordering::SeqCst);
                Ok(status)
            })?,
        };
        if status != 0 {
            return Err(self.failure(entry, status, inputs, *handle));
        }
        for (position, (result, output)) in results.iter().zip(outputs).enumerate() {
            // SAFETY: the frame is as the call left it.
            let shape = unsafe { outputs::shape_of(result) };
            let host = outputs::host(signature, inputs, position);
            let room = host.map_or(output.shape(), |input| inputs.view(input).shape);
            if shape.clone().eq(room.iter().copied()) {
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

    fn failure(&self, entry: usize, status: i32, inputs: &dyn Inputs, context: Handle) -> Error {
        let index = usize::try_from(status - 1).ok();
        let Some(message) =
            index.and_then(|index| self.linked.behaviours[entry].messages.get(index))
        else {
            return error!(Internal; "the model failed with the unknown status {status}");
        };
        // SAFETY: the context is still this call's, and has each note that the code's messages name.
        let note = |position| unsafe { *(self.linked.functions.notes)(context).add(position) };
        // SAFETY: such a note points to a C string in the context.
        let cause = |at| unsafe {
            CStr::from_ptr(ptr::with_exposed_provenance::<c_char>(note(at) as usize))
        };
        message.error(inputs, note, |position| {
            cause(position).to_string_lossy().into_owned()
        })
    }
}

impl Engine for Session {
    fn call(
        &self,
        entry: usize,
        signature: &Signature,
        inputs: &mut dyn Inputs,
        outputs: &mut Vec<Tensor>,
    ) -> Result<()> {
        outputs::prepare(signature, inputs, outputs)?;
        let mut context = self.take_context()?;
        let result = self.call_in(&mut context, (entry, signature), inputs, outputs);
        self.shelf().put(context);
        result
    }

    fn rehearse(
        &self,
        signature: &Signature,
        mut inputs: &mut [Tensor],
        outputs: &mut Vec<Tensor>,
    ) -> Result<Duration> {
        let (behaviour, layout) = (&self.linked.behaviours[0], &self.linked.state);
        let ranges = || {
            behaviour
                .replaced_buffers
                .iter()
                .map(|&it| layout.buffers[it].range())
        };
        let old_state: Vec<_> =
            self.read(|bytes, _| ranges().map(|it| bytes[it].to_vec()).collect())?;
        let old_inputs = behaviour
            .replaced_inputs
            .iter()
            .map(|&it| (it, inputs[it].bytes().to_vec()));
        let old_inputs: Vec<_> = old_inputs.collect();

        let start = Instant::now();
        outputs::prepare(signature, &inputs, outputs)?;
        let mut context = self.take_context()?;
        let result = self.call_in(&mut context, (0, signature), &mut inputs, outputs);
        let elapsed = start.elapsed();

        self.in_turn(|state| {
            if result.is_ok() {
                // SAFETY: the log is that of the call just made, whose inputs are still borrowed.
                unsafe { (self.linked.functions.undo)(context.handle) };
            }
            ranges()
                .zip(old_state)
                .for_each(|(range, old)| state.memory[range].copy_from_slice(&old));
            _ = self.move_state(Move::Send);
        });
        for (input, old) in old_inputs {
            inputs[input].bytes_mut().copy_from_slice(&old);
        }
        self.shelf().put(context);
        result.map(|()| elapsed)
    }

    fn seed(&self, seed: u64) -> Result<()> {
        self.in_turn(|state| {
            state.seed = Seed::given(seed);
            if let Some(calls) = self.linked.state.random.calls {
                state.set_word(&self.linked, calls, 0);
            }
        });
        Ok(())
    }

    fn reset(&self) -> Result<()> {
        self.change(None);
        Ok(())
    }

    fn start(&self) -> Result<Box<dyn Engine>> {
        Ok(Box::new(Self::new(self.linked.clone())?))
    }

    fn copy(&self) -> Result<Box<dyn Engine>> {
        let copy = Self::new(self.linked.clone())?;
        self.read(|bytes, seed| copy.change(Some((bytes, seed))))?;
        Ok(Box::new(copy))
    }

    fn save(&self) -> Result<Vec<u8>> {
        self.read(|bytes, seed| self.linked.state.save(bytes, seed))
    }

    fn restore(&self, saved: &[u8]) -> Result<()> {
        self.change(Some(self.linked.state.open(saved)?));
        Ok(())
    }

    fn release_workspace(&self) -> Result<()> {
        self.linked.free_contexts(self.shelf());
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // No call is running, so every context is idle.
        self.linked.free_contexts(&self.shelf);
        _ = self.move_state(Move::Free);
    }
}
