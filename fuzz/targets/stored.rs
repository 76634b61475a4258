//! What opsmith stores, chosen by the first byte: saved sessions, weights files and cache entries.
//!
//! For the first two, the input is a list of changes to an intact file. A library and the compiler's
//! own process read sessions with different code, so they must agree.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use opsmith::{CompiledModel, Emit, Model, Options};
use opsmith_fuzz::with_file;
use opsmith_runtime::LoadOptions;
use tempfile::TempDir;

struct Subject {
    compiled: CompiledModel,
    loaded: opsmith_runtime::Model,
    library: PathBuf,
    weights: Vec<u8>,
    _folder: TempDir,
}

static SUBJECT: LazyLock<Subject> = LazyLock::new(|| {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/pt2/mutation.pt2");
    let (model, folder) = (Model::load(file).unwrap(), TempDir::new().unwrap());
    let (library, options) = (folder.path().join("model.so"), Options::new().threads(1));
    let compiled = model.compile(&options).unwrap();
    (model.save(Emit::Shared, &library, &options.separate_weights(true))).unwrap();
    Subject {
        compiled,
        // SAFETY: opsmith has just written it.
        loaded: unsafe { opsmith_runtime::Model::load(&library, &LoadOptions::new()) }.unwrap(),
        weights: fs::read(library.with_extension("weights")).unwrap(),
        library,
        _folder: folder,
    }
});

/// `intact` after changes of three bytes each: a place, and a new byte or, for 255, the end.
fn changed(intact: &[u8], changes: &[u8]) -> Vec<u8> {
    let mut bytes = intact.to_vec();
    for &[low, high, new] in changes.as_chunks().0 {
        let place = usize::from(u16::from_le_bytes([low, high])) % (intact.len() + 64);
        bytes.resize(bytes.len().max(place + 1), 0);
        match new {
            u8::MAX => bytes.truncate(place),
            _ => bytes[place] = new,
        }
    }
    bytes
}

/// Gives a saved session the length and the checksum of its contents.
fn seal(saved: &mut [u8]) {
    let length = saved.len() as u64;
    if let Some((head, rest)) = saved.split_first_chunk_mut::<32>() {
        head[16..24].copy_from_slice(&length.to_le_bytes());
        head[24..].copy_from_slice(&opsmith_runtime::abi::mix(0, rest).to_le_bytes());
    }
}

fn session(is_sealed: bool, changes: &[u8]) {
    let sessions = [SUBJECT.compiled.session(), SUBJECT.loaded.session()].map(Result::unwrap);
    let mut saved = changed(&sessions[0].save().unwrap(), changes);
    if is_sealed {
        seal(&mut saved);
    }
    let [own, library] = sessions.map(|session| {
        let before = session.save().unwrap();
        let outcome = session.restore(&saved).map_err(|error| error.kind());
        assert!(outcome.is_ok() || session.save().unwrap() == before);
        outcome.map(|()| session.save().unwrap())
    });
    assert_eq!(own, library);
}

fn weights(changes: &[u8]) {
    let bytes = changed(&SUBJECT.weights, changes);
    let is_accepted = with_file(&bytes, |path| {
        let options = LoadOptions::new().threads(1).weights(path);
        // SAFETY: opsmith wrote the library, which checks its weights.
        unsafe { opsmith_runtime::Model::load(&SUBJECT.library, &options) }.is_ok()
    });
    assert_eq!(is_accepted, bytes == SUBJECT.weights);
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match bytes {
        [b's', flag, changes @ ..] => session(flag & 1 == 1, changes),
        [b'w', changes @ ..] => weights(changes),
        [b'c', body @ ..] => {
            opsmith::fuzzing::cache_entry(body, |bytes, read| with_file(bytes, read));
        }
        _ => {}
    }
});

fn main() {
    opsmith_fuzz::run();
}
