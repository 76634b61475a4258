//! LLVM modules, and the target machine that turns them into object files.

use std::ffi::{CStr, c_void};
use std::{ptr, slice};

use opsmith_runtime::{Result, bail};

use super::{c_string, consume, ffi, initialize_targets, take_message};

const WHOLE_FUNCTION: ffi::LLVMAttributeIndex = ffi::LLVMAttributeFunctionIndex as _;

/// A machine, in LLVM's words.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Processor {
    pub triple: String,
    pub cpu: String,
    /// Features switched on or off beside those that the CPU implies: `+avx2,-avx512f`.
    pub switches: String,
    pub vector_bits: usize,
}

/// How hard LLVM works on a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effort {
    /// No optimisation, which compiles several times faster: for code that runs briefly.
    Minimal,
    /// The full code generator alone: for long, straight kernels, in which clean-up finds nothing.
    Unrolled,
    /// Light clean-up and the full code generator: for kernels that are already scheduled.
    Scheduled,
    /// Outlining and loop passes too: for one long function of plain loop nests.
    Loops,
}

/// LLVM IR, with the context that owns it.
pub(crate) struct LlvmModule {
    context: ffi::LLVMContextRef,
    raw: ffi::LLVMModuleRef,
}

/// The module whose text or bitcode is in `buffer`, or null.
///
/// # Safety
/// The context must be live, and the buffer is freed here.
unsafe fn read(
    context: ffi::LLVMContextRef,
    buffer: ffi::LLVMMemoryBufferRef,
) -> ffi::LLVMModuleRef {
    let (mut module, mut message) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: by the caller's promise. The message is null unless the reading fails.
    unsafe {
        ffi::LLVMParseIRInContext2(context, buffer, &mut module, &mut message);
        ffi::LLVMDisposeMessage(message);
        ffi::LLVMDisposeMemoryBuffer(buffer);
    }
    module
}

impl LlvmModule {
    /// The module that `make` builds in the `LLVMContextRef` that it is given.
    ///
    /// # Safety
    /// `make` must give null, or a module in that context which nothing else owns.
    pub(crate) unsafe fn made_by(make: impl FnOnce(*mut c_void) -> *mut c_void) -> Option<Self> {
        // SAFETY: the context is new, and is disposed of here or by the result.
        unsafe {
            let context = ffi::LLVMContextCreate();
            let raw = make(context.cast());
            if raw.is_null() {
                ffi::LLVMContextDispose(context);
                return None;
            }
            let raw = raw.cast();
            Some(Self { context, raw })
        }
    }

    /// Reads LLVM IR.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (start, length) = (text.as_ptr().cast(), text.len());
        // SAFETY: the buffer is a new copy of the text.
        unsafe {
            let buffer =
                ffi::LLVMCreateMemoryBufferWithMemoryRangeCopy(start, length, c"".as_ptr());
            Self::made_by(|context| read(context.cast(), buffer).cast())
        }
    }

    /// Adds a copy of all that `other` has. Local symbols that clash are renamed.
    pub(crate) fn absorb(&mut self, other: &Self) -> Result<()> {
        // SAFETY: both modules are live. The copy is in this one's context, and linking consumes it.
        let failed = unsafe {
            let copy = read(self.context, ffi::LLVMWriteBitcodeToMemoryBuffer(other.raw));
            copy.is_null() || ffi::LLVMLinkModules2(self.raw, copy) != 0
        };
        if failed {
            bail!(Internal; "LLVM cannot join two modules");
        }
        Ok(())
    }

    /// Hides the chosen functions from other objects.
    pub(crate) fn make_local(&mut self, is_chosen: impl Fn(&str) -> bool) {
        for (function, _) in self.definitions().into_iter().filter(|it| is_chosen(&it.1)) {
            // SAFETY: the function is live.
            unsafe { ffi::LLVMSetLinkage(function, ffi::LLVMInternalLinkage) }
        }
    }

    /// The functions that have a body here, with their names.
    fn definitions(&self) -> Vec<(ffi::LLVMValueRef, String)> {
        let mut functions = Vec::new();
        // SAFETY: this walks the live module's own list, and each name has `length` bytes.
        unsafe {
            let mut function = ffi::LLVMGetFirstFunction(self.raw);
            while !function.is_null() {
                if ffi::LLVMIsDeclaration(function) == 0 {
                    let mut length = 0;
                    let name = ffi::LLVMGetValueName2(function, &mut length);
                    let name = slice::from_raw_parts(name.cast(), length);
                    functions.push((function, String::from_utf8_lossy(name).into_owned()));
                }
                function = ffi::LLVMGetNextFunction(function);
            }
        }
        functions
    }

    /// Gives an attribute to the functions that `is_chosen` accepts and that lack it so far.
    fn add_attribute(&mut self, key: &str, value: &str, is_chosen: impl Fn(&str) -> bool) {
        let (key, length) = (key.as_ptr().cast(), key.len() as u32);
        // SAFETY: LLVM copies both strings, whose lengths are given, and the functions are live.
        unsafe {
            let (text, bytes) = (value.as_ptr().cast(), value.len() as u32);
            let attribute = ffi::LLVMCreateStringAttribute(self.context, key, length, text, bytes);
            for (function, name) in self.definitions() {
                let old = ffi::LLVMGetStringAttributeAtIndex(function, WHOLE_FUNCTION, key, length);
                if old.is_null() && is_chosen(&name) {
                    ffi::LLVMAddAttributeAtIndex(function, WHOLE_FUNCTION, attribute);
                }
            }
        }
    }

    /// Makes the chosen functions run on `cpu`, whatever the target has besides.
    pub(crate) fn keep_to_baseline(&mut self, cpu: &str, is_chosen: impl Fn(&str) -> bool) {
        self.add_attribute("target-cpu", cpu, &is_chosen);
        self.add_attribute("target-features", "", &is_chosen);
    }

    /// Compiles the chosen functions as [`Effort::Minimal`] would.
    pub(crate) fn leave_unoptimized(&mut self, is_chosen: impl Fn(&str) -> bool) {
        for (function, _) in self.definitions().into_iter().filter(|it| is_chosen(&it.1)) {
            for word in ["optnone", "noinline"] {
                // SAFETY: the word's length is given, and the function is live.
                unsafe {
                    let kind =
                        ffi::LLVMGetEnumAttributeKindForName(word.as_ptr().cast(), word.len());
                    let attribute = ffi::LLVMCreateEnumAttribute(self.context, kind, 0);
                    ffi::LLVMAddAttributeAtIndex(function, WHOLE_FUNCTION, attribute);
                }
            }
        }
    }

    /// Gives private contents to a global that is declared as an array of that many bytes.
    pub(crate) fn define_constant(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let text = c_string(name)?;
        // SAFETY: the module is live, and LLVM copies the bytes.
        unsafe {
            let global = ffi::LLVMGetNamedGlobal(self.raw, text.as_ptr());
            if global.is_null() {
                bail!("internal error: the module has no global `{name}`");
            }
            let (start, length) = (bytes.as_ptr().cast(), bytes.len());
            let value = ffi::LLVMConstStringInContext2(self.context, start, length, 1);
            ffi::LLVMSetInitializer(global, value);
            ffi::LLVMSetLinkage(global, ffi::LLVMPrivateLinkage);
        }
        Ok(())
    }

    pub(crate) fn text(&self) -> String {
        // SAFETY: the module is live, and the result is a fresh message.
        unsafe { take_message(ffi::LLVMPrintModuleToString(self.raw)) }
    }
}

impl Drop for LlvmModule {
    fn drop(&mut self) {
        // SAFETY: both are owned here, and the module goes before its context.
        unsafe {
            ffi::LLVMDisposeModule(self.raw);
            ffi::LLVMContextDispose(self.context);
        }
    }
}

/// A code generator for one target. Its objects are position-independent.
pub(crate) struct Machine<'a> {
    raw: ffi::LLVMTargetMachineRef,
    target: &'a Processor,
    effort: Effort,
}

impl<'a> Machine<'a> {
    pub(crate) fn new(target: &'a Processor, effort: Effort) -> Result<Self> {
        initialize_targets();
        let triple = c_string(&target.triple)?;
        let (cpu, features) = (c_string(&target.cpu)?, c_string(&target.switches)?);
        let level = match effort {
            Effort::Minimal => ffi::LLVMCodeGenLevelNone,
            _ => ffi::LLVMCodeGenLevelDefault,
        };
        let (mut kind, mut message) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: every string is a live C string, and `message` is set only on failure.
        let raw = unsafe {
            if ffi::LLVMGetTargetFromTriple(triple.as_ptr(), &mut kind, &mut message) != 0 {
                bail!("target {}: {}", target.triple, take_message(message));
            }
            ffi::LLVMCreateTargetMachine(
                kind,
                triple.as_ptr(),
                cpu.as_ptr(),
                features.as_ptr(),
                level,
                ffi::LLVMRelocPIC,
                ffi::LLVMCodeModelDefault,
            )
        };
        if raw.is_null() {
            bail!("LLVM has no code generator for {}", target.triple);
        }
        Ok(Self {
            raw,
            target,
            effort,
        })
    }

    /// Ties `module` to this target, but for the functions that name a CPU of their own.
    fn adopt(&self, module: &mut LlvmModule) -> Result<()> {
        let triple = c_string(&self.target.triple)?;
        // SAFETY: the module and the machine are live, and the module copies the layout.
        unsafe {
            ffi::LLVMSetTarget(module.raw, triple.as_ptr());
            let layout = ffi::LLVMCreateTargetDataLayout(self.raw);
            ffi::LLVMSetModuleDataLayout(module.raw, layout);
            ffi::LLVMDisposeTargetData(layout);
        }
        module.add_attribute("target-cpu", &self.target.cpu, |_| true);
        if !self.target.switches.is_empty() {
            module.add_attribute("target-features", &self.target.switches, |_| true);
        }
        // Intel's CPUs are tuned to prefer 256 bits, which would split every 512-bit vector.
        let bits = self.target.vector_bits.to_string();
        module.add_attribute("prefer-vector-width", &bits, |_| true);
        module.add_attribute("min-legal-vector-width", &bits, |_| true);

        Ok(())
    }

    /// The functions of `module` that remain once all that can be has been inlined.
    pub(crate) fn left_after_inlining(&self, module: &mut LlvmModule) -> Result<Vec<String>> {
        self.adopt(module)?;
        self.run_passes(module, c"cgscc(inline),globaldce")?;
        Ok(module.definitions().into_iter().map(|it| it.1).collect())
    }

    /// Ties `module` to this target and runs the middle-end passes that the effort asks for.
    pub(crate) fn optimize(&self, module: &mut LlvmModule) -> Result<()> {
        self.adopt(module)?;
        let passes: &CStr = match self.effort {
            Effort::Minimal => return Ok(()),
            Effort::Unrolled => c"always-inline,globaldce,function(simplifycfg)",
            Effort::Scheduled => {
                c"always-inline,globaldce,function(sroa,early-cse,simplifycfg,\
                  loop-mssa(loop-rotate,licm),instcombine<no-verify-fixpoint>,simplifycfg)"
            }
            // LLVM's time grows faster than a function does, so each loop nest gets its own. The
            // repeated layers of a model then merge.
            Effort::Loops => {
                c"globaldce,function(sroa,early-cse,simplifycfg,loop-simplify),loop-extract,\
                  mergefunc,function(simplifycfg,loop-mssa(loop-rotate,licm),gvn,\
                  instcombine<no-verify-fixpoint>,simplifycfg)"
            }
        };
        self.run_passes(module, passes)
    }

    fn run_passes(&self, module: &mut LlvmModule, passes: &CStr) -> Result<()> {
        // SAFETY: the module, the machine and the options are live for the call.
        unsafe {
            let options = ffi::LLVMCreatePassBuilderOptions();
            ffi::LLVMPassBuilderOptionsSetLoopUnrolling(options, 0);
            let verdict = ffi::LLVMRunPasses(module.raw, passes.as_ptr(), self.raw, options);
            ffi::LLVMDisposePassBuilderOptions(options);
            consume(verdict, "optimise the code")
        }
    }

    /// The object file of a module that `optimize` has seen.
    pub(crate) fn object(&self, module: LlvmModule) -> Result<Vec<u8>> {
        self.generate(module, ffi::LLVMObjectFile)
    }

    #[cfg(test)]
    pub(crate) fn assembly(&self, module: LlvmModule) -> Result<String> {
        let bytes = self.generate(module, ffi::LLVMAssemblyFile)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn generate(&self, module: LlvmModule, kind: ffi::LLVMCodeGenFileType) -> Result<Vec<u8>> {
        let (mut message, mut buffer) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: exactly one of `message` and `buffer` is set, and each is copied, then freed.
        unsafe {
            let failed = ffi::LLVMTargetMachineEmitToMemoryBuffer(
                self.raw,
                module.raw,
                kind,
                &mut message,
                &mut buffer,
            );
            if failed != 0 {
                bail!("LLVM cannot generate code: {}", take_message(message));
            }
            let start = ffi::LLVMGetBufferStart(buffer).cast::<u8>();
            let bytes = slice::from_raw_parts(start, ffi::LLVMGetBufferSize(buffer)).to_vec();
            ffi::LLVMDisposeMemoryBuffer(buffer);
            Ok(bytes)
        }
    }
}

impl Drop for Machine<'_> {
    fn drop(&mut self) {
        // SAFETY: the machine is owned here.
        unsafe { ffi::LLVMDisposeTargetMachine(self.raw) }
    }
}
