// RUN: --torch-verify-backend-contract

// A written input is read whole and overwritten whole.
func.func @forward(%x: !torch.tensor<[2],f32>) {
  %old = torch.copy.to_vtensor %x : !torch.vtensor<[2],f32>
  %new = torch.aten.neg %old : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
  torch.overwrite.tensor.contents %new overwrites %x : !torch.vtensor<[2],f32>, !torch.tensor<[2],f32>
  return
}

// -----

func.func @forward(%x: !torch.vtensor<[2],f32>) {
  %tensor = torch.copy.to_tensor %x : !torch.tensor<[2],f32> // error: (value semantics)
  return
}

// -----

func.func @forward(%x: !torch.vtensor<*,f32>) { // error: (known rank): argument 0
  return
}

// -----

func.func @forward(%x: !torch.vtensor<[2],f32>) {
  %y = torch.aten.neg %x : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],unk> // error: aten.neg: breaks the backend contract (known dtype)
  return
}

// -----

func.func @forward(%x: !torch.vtensor<[2],f32>) {
  %y = torch.aten.square %x : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32> // error: (decomposition)
  return
}
