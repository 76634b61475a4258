// RUN: --torch-reduce-op-variants --torch-maximize-value-semantics --canonicalize --dce

// A write through two views reaches the base.
func.func @chain(%input: !torch.vtensor<[2,3],f32>) -> !torch.vtensor<[2,3],f32> {
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %base = torch.copy.to_tensor %input : !torch.tensor<[2,3],f32>
  %turned = torch.aten.t %base : !torch.tensor<[2,3],f32> -> !torch.tensor<[3,2],f32>
  %row = torch.aten.select.int %turned, %int0, %int1 : !torch.tensor<[3,2],f32>, !torch.int, !torch.int -> !torch.tensor<[2],f32>
  %same = torch.aten.neg_ %row : !torch.tensor<[2],f32> -> !torch.tensor<[2],f32>
  %result = torch.copy.to_vtensor %base : !torch.vtensor<[2,3],f32>
  return %result : !torch.vtensor<[2,3],f32>
}

// -----

// What a branch writes becomes its result.
func.func @branch(%input: !torch.vtensor<[2],f32>, %flag: !torch.bool) -> !torch.vtensor<[2],f32> {
  %base = torch.copy.to_tensor %input : !torch.tensor<[2],f32>
  torch.prim.If %flag -> () {
    %same = torch.aten.relu_ %base : !torch.tensor<[2],f32> -> !torch.tensor<[2],f32>
    torch.prim.If.yield
  } else {
    torch.prim.If.yield
  }
  %result = torch.copy.to_vtensor %base : !torch.vtensor<[2],f32>
  return %result : !torch.vtensor<[2],f32>
}

// -----

func.func @overlap(%input: !torch.vtensor<[1],f32>, %other: !torch.tensor<[3],f32>) -> !torch.vtensor<[1],f32> {
  %base = torch.copy.to_tensor %input : !torch.tensor<[1],f32>
  %wide = torch.aten.expand_as %base, %other : !torch.tensor<[1],f32>, !torch.tensor<[3],f32> -> !torch.tensor<[3],f32>
  %same = torch.aten.neg_ %wide : !torch.tensor<[3],f32> -> !torch.tensor<[3],f32> // error: share one place in memory
  %result = torch.copy.to_vtensor %base : !torch.vtensor<[1],f32>
  return %result : !torch.vtensor<[1],f32>
}
