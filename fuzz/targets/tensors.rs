//! Tensor files: safetensors, `.npy` and `.npz`.

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    opsmith_fuzz::with_file(bytes, |path| {
        for (_, tensor) in opsmith::files::read_tensors(path).unwrap_or_default() {
            let count =
                (tensor.shape().iter()).fold(1, |count: usize, &size| count.wrapping_mul(size));
            assert_eq!(tensor.bytes().len(), count * tensor.dtype().size());
        }
    });
});

fn main() {
    opsmith_fuzz::run();
}
