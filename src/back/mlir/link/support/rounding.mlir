// What the code generator calls on a CPU with no instruction for it, and only glibc has.

llvm.func weak @roundevenf(%x: f32) -> f32 {
  %rounded = llvm.intr.rint(%x) : (f32) -> f32
  llvm.return %rounded : f32
}

llvm.func weak @roundeven(%x: f64) -> f64 {
  %rounded = llvm.intr.rint(%x) : (f64) -> f64
  llvm.return %rounded : f64
}
