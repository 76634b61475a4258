//! A shared library that `compile` wrote, called through its C API.

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, ptr, slice};

use super::outputs::{self, Frame};
use super::{Engine, Inputs};
use crate::abi::dlpack::Descriptor;
use crate::abi::{Description, Status};
use crate::error::{Error, ErrorKind, Result};
use crate::signature::{Entry, Signature};
use crate::tensor::{Backing, Tensor, byte_count};
use crate::{bail, error};

type Handle = *mut c_void;
type Text = unsafe extern "C" fn() -> *const c_char;
type Action = unsafe extern "C" fn(Handle);
type Make = unsafe extern "C" fn(Handle, *mut Handle) -> i32;
type Transfer = unsafe extern "C" fn(Handle, *mut u8, i64) -> i32;

/// `opsmith_options`.
#[repr(C)]
struct Options {
    threads: i64,
    host: [usize; 2],
    weights: *const c_char,
}

/// The `NAME_session_` functions, which a library of release 1 lacks.
struct Sessions {
    create: Make,
    copy: Make,
    run: unsafe extern "C" fn(Handle, i64, *const Descriptor, *mut Descriptor) -> i32,
    seed: unsafe extern "C" fn(Handle, u64),
    reset: Action,
    release: Action,
    size: unsafe extern "C" fn() -> i64,
    save: Transfer,
    restore: Transfer,
    destroy: Action,
    default: unsafe extern "C" fn(Handle) -> Handle,
}

/// A library's exported functions.
struct Symbols {
    library: libloading::Library,
    prefix: String,
}

/// The library, and the model that it made.
struct Loaded {
    model: Handle,
    run: unsafe extern "C" fn(Handle, *const Descriptor, *mut Descriptor) -> i32,
    destroy: Action,
    last_error: Text,
    sessions: Option<Sessions>,
    /// Keeps the functions in memory.
    _symbols: Symbols,
}

struct Session {
    loaded: Arc<Loaded>,
    /// `None` for the model's default session, which is the model's to destroy.
    own: Option<Handle>,
}

// SAFETY: the C API lets any thread use or destroy a model or a session, and has its own locks.
unsafe impl Send for Loaded {}
// SAFETY: as above.
unsafe impl Sync for Loaded {}
// SAFETY: as above.
unsafe impl Send for Session {}
// SAFETY: as above.
unsafe impl Sync for Session {}

/// A spelling of `path` that no other file has had. The loader knows a library by its spelling, so
/// for a path that has been compiled again it would give the old one, if that is still loaded.
fn distinct_spelling(path: &Path) -> std::io::Result<PathBuf> {
    let (real, inode) = (fs::canonicalize(path)?, fs::metadata(path)?.ino());
    let digit = |bit: u32| if inode >> bit & 1 == 1 { "/." } else { "//" };
    let mut spelling = std::ffi::OsString::from((0..u64::BITS).map(digit).collect::<String>());
    spelling.push(real);
    Ok(spelling.into())
}

impl Symbols {
    /// # Safety
    /// `T` must be the type of the function `PREFIX_suffix`.
    unsafe fn find<T: Copy>(&self, suffix: &str) -> Result<T> {
        let name = format!("{}_{suffix}", self.prefix);
        // SAFETY: by the caller's promise.
        let symbol = unsafe { self.library.get::<T>(name.as_bytes()) };
        symbol.map(|symbol| *symbol).map_err(|_| {
            error!(InvalidFile; "the library has no `{name}`: opsmith did not write it, or with another `--func-name` or `--abi`")
        })
    }

    /// # Safety
    /// The library must be opsmith's.
    unsafe fn sessions(&self) -> Result<Sessions> {
        // SAFETY: the fields have the header's types.
        unsafe {
            Ok(Sessions {
                create: self.find("session_create")?,
                copy: self.find("session_copy")?,
                run: self.find("session_run")?,
                seed: self.find("session_seed")?,
                reset: self.find("session_reset")?,
                release: self.find("session_release")?,
                size: self.find("session_size")?,
                save: self.find("session_save")?,
                restore: self.find("session_restore")?,
                destroy: self.find("session_destroy")?,
                default: self.find("default_session")?,
            })
        }
    }
}

/// The entries of the library at `path`, and its default session.
///
/// # Safety
/// The library and its weights must be opsmith's.
pub(crate) unsafe fn load(
    path: &Path,
    name: &str,
    threads: usize,
    weights: Option<&Path>,
) -> Result<(Vec<Entry>, Box<dyn Engine>)> {
    let spelling =
        distinct_spelling(path).map_err(|cause| error!(Io; "cannot read the file: {cause}"))?;
    // SAFETY: the library runs nothing as it loads, and its functions have the header's types.
    unsafe {
        let library = libloading::Library::new(&spelling).map_err(|cause| {
            let cause = cause
                .to_string()
                .replace(&format!("{}: ", spelling.display()), "");
            error!(InvalidFile; "this is not a library for this machine: {cause}")
        })?;
        let symbols = Symbols {
            library,
            prefix: name.to_owned(),
        };
        let json = CStr::from_ptr(symbols.find::<Text>("signature")?());
        let entries = Description::read(json.to_bytes())?;
        let create: unsafe extern "C" fn(*const Options, *mut Handle) -> i32 =
            symbols.find("create")?;
        let mut loaded = Loaded {
            model: ptr::null_mut(),
            run: symbols.find("run")?,
            destroy: symbols.find("destroy")?,
            last_error: symbols.find("last_error")?,
            sessions: symbols.sessions().ok(),
            _symbols: symbols,
        };
        let mut create = |weights: Option<&Path>| -> Result<()> {
            let path = weights.map(|path| CString::new(path.as_os_str().as_encoded_bytes()));
            let path = path
                .transpose()
                .map_err(|cause| error!("the weights' path: {cause}"))?;
            let options = Options {
                threads: threads.try_into().unwrap_or(i64::MAX),
                host: [0; 2],
                weights: path.as_deref().map_or(ptr::null(), CStr::as_ptr),
            };
            let status = create(&options, &mut loaded.model);
            loaded.check(status)
        };
        match create(weights) {
            // That is how a library says that its weights are not embedded.
            Err(error) if error.kind() == ErrorKind::BadWeights && weights.is_none() => {
                create(Some(&path.with_extension("weights")))
            }
            outcome => outcome,
        }?;
        let (loaded, own) = (Arc::new(loaded), None);
        Ok((entries, Box::new(Session { loaded, own })))
    }
}

impl Loaded {
    fn check(&self, status: i32) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the message is a C string that lasts until this thread's next call.
        let message = unsafe { CStr::from_ptr((self.last_error)()) };
        Err(Error::new(message.to_string_lossy()).or_kind(Status::kind_of(status)))
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: no session is left to use the model, and a null one is ignored.
        unsafe { (self.destroy)(self.model) }
    }
}

/// A result that the library allocated.
struct Allocated(*mut u8, usize);

// SAFETY: the memory is owned, and only read.
unsafe impl Send for Allocated {}
// SAFETY: as above.
unsafe impl Sync for Allocated {}

impl Backing for Allocated {
    fn bytes(&self) -> &[u8] {
        // SAFETY: the call wrote that many bytes there.
        unsafe { slice::from_raw_parts(self.0, self.1) }
    }
}

impl Drop for Allocated {
    fn drop(&mut self) {
        // SAFETY: the C API hands the memory over for this.
        unsafe { libc::free(self.0.cast()) }
    }
}

impl Session {
    /// The functions for sessions, and this one's handle.
    fn parts(&self) -> Result<(&Sessions, Handle)> {
        let Some(sessions) = &self.loaded.sessions else {
            bail!(Unsupported; "this library was compiled before there were sessions: compile the model again");
        };
        // SAFETY: the model is live.
        let default = || unsafe { (sessions.default)(self.loaded.model) };
        Ok((sessions, self.own.unwrap_or_else(default)))
    }

    /// # Safety
    /// `source` must be what `make` takes.
    unsafe fn make(&self, make: Make, source: Handle) -> Result<Box<dyn Engine>> {
        let mut own = ptr::null_mut();
        // SAFETY: by the caller's promise.
        self.loaded.check(unsafe { make(source, &mut own) })?;
        let (loaded, own) = (self.loaded.clone(), Some(own));
        Ok(Box::new(Self { loaded, own }))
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
        let mut frame = Frame::default();
        let (given, results) = frame.describe(signature, inputs, outputs);
        // A result that does not fit fails the call, so the library allocates those that may not.
        let is_dynamic = |&position: &usize| signature.outputs[position].fixed_shape().is_none();
        let (hosted, mut dynamic): (Vec<usize>, _) = ((0..results.len()).filter(is_dynamic))
            .partition(|&position| outputs::host(signature, inputs, position).is_some());
        let session = (self.loaded.sessions.is_some().then(|| self.parts())).transpose()?;
        let mut run = |allocated: &[usize]| {
            (allocated.iter()).for_each(|&it| results[it].data = ptr::null_mut());
            let (given, results) = (given.as_ptr(), results.as_mut_ptr());
            // SAFETY: there is a description for each input and output, of memory that is borrowed
            // for the call, and is unshared wherever the code writes.
            unsafe {
                match session {
                    Some((all, own)) => (all.run)(own, entry as i64, given, results),
                    None => (self.loaded.run)(self.loaded.model, given, results),
                }
            }
        };
        let mut status = run(&dynamic);
        // The call has changed nothing.
        if status == Status::OutputTooSmall as i32 {
            dynamic.extend(hosted);
            status = run(&dynamic);
        }
        self.loaded.check(status)?;
        for position in dynamic {
            let (result, dtype) = (&results[position], outputs[position].dtype());
            // SAFETY: the frame is as the call left it.
            let shape: Vec<usize> = unsafe { outputs::shape_of(result) }.collect();
            let bytes = byte_count(dtype, &shape)?;
            let memory = Arc::new(Allocated(result.data, bytes));
            outputs[position] = match bytes {
                0 => Tensor::zeros(dtype, &shape)?,
                _ => Tensor::mapped(dtype, &shape, &memory, 0..bytes)?,
            };
        }
        Ok(())
    }

    fn seed(&self, seed: u64) -> Result<()> {
        // SAFETY: the session is live, here and in the methods below.
        self.parts()
            .map(|(all, own)| unsafe { (all.seed)(own, seed) })
    }

    fn reset(&self) -> Result<()> {
        // SAFETY: as above.
        self.parts().map(|(all, own)| unsafe { (all.reset)(own) })
    }

    fn start(&self) -> Result<Box<dyn Engine>> {
        // SAFETY: `create` takes the model.
        unsafe { self.make(self.parts()?.0.create, self.loaded.model) }
    }

    fn copy(&self) -> Result<Box<dyn Engine>> {
        let (all, own) = self.parts()?;
        // SAFETY: `copy` takes a session.
        unsafe { self.make(all.copy, own) }
    }

    fn save(&self) -> Result<Vec<u8>> {
        let (all, own) = self.parts()?;
        // SAFETY: the library writes no more than the size that it is given.
        unsafe {
            let mut saved = vec![0; (all.size)() as usize];
            self.loaded
                .check((all.save)(own, saved.as_mut_ptr(), saved.len() as i64))?;
            Ok(saved)
        }
    }

    fn restore(&self, saved: &[u8]) -> Result<()> {
        let (all, own) = self.parts()?;
        // SAFETY: the library only reads the bytes, and no more than there are.
        self.loaded
            .check(unsafe { (all.restore)(own, saved.as_ptr().cast_mut(), saved.len() as i64) })
    }

    fn release_workspace(&self) -> Result<()> {
        // SAFETY: the session is live.
        self.parts().map(|(all, own)| unsafe { (all.release)(own) })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let (Some(own), Some(all)) = (self.own, &self.loaded.sessions) {
            // SAFETY: the session is owned here, so no call is using it.
            unsafe { (all.destroy)(own) }
        }
    }
}
