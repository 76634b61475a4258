// RUN: --torch-refine-types

// Broadcasting and promotion, through a cast that only hides what is known.
func.func @forward(%x: !torch.vtensor<[?,1,3],si64>, %y: !torch.vtensor<[2,1],f16>) -> !torch.vtensor {
  %int1 = torch.constant.int 1
  %loose = torch.tensor_static_info_cast %x : !torch.vtensor<[?,1,3],si64> to !torch.vtensor
  %sum = torch.aten.add.Tensor %loose, %y, %int1 : !torch.vtensor, !torch.vtensor<[2,1],f16>, !torch.int -> !torch.vtensor
  return %sum : !torch.vtensor
}

// -----

// The -1 is 6 only if the dynamic size is known to be the same on both sides.
func.func @forward(%x: !torch.vtensor<[?,2,3],f32>) -> !torch.vtensor {
  %int0 = torch.constant.int 0
  %rest = torch.constant.int -1
  %rows = torch.aten.size.int %x, %int0 : !torch.vtensor<[?,2,3],f32>, !torch.int -> !torch.int
  %shape = torch.prim.ListConstruct %rows, %rest : (!torch.int, !torch.int) -> !torch.list<int>
  %flat = torch.aten.view %x, %shape : !torch.vtensor<[?,2,3],f32>, !torch.list<int> -> !torch.vtensor
  return %flat : !torch.vtensor
}

// -----

// A dtype without a rank and sizes without a dtype go as far as they can, and no further.
func.func @forward(%any_rank: !torch.vtensor<*,si32>, %any_dtype: !torch.vtensor<[4,2],unk>, %any: !torch.vtensor) -> (!torch.vtensor, !torch.vtensor, !torch.vtensor, !torch.vtensor, !torch.vtensor, !torch.vtensor) {
  %none = torch.constant.none
  %tanh = torch.aten.tanh %any_rank : !torch.vtensor<*,si32> -> !torch.vtensor
  %sum = torch.aten.sum %any_rank, %none : !torch.vtensor<*,si32>, !torch.none -> !torch.vtensor
  %squeezed = torch.aten.squeeze %any_rank : !torch.vtensor<*,si32> -> !torch.vtensor
  %turned = torch.aten.t %any_dtype : !torch.vtensor<[4,2],unk> -> !torch.vtensor
  %nan = torch.aten.isnan %any : !torch.vtensor -> !torch.vtensor
  %unknown = torch.operator "mine.op"(%tanh) : (!torch.vtensor) -> !torch.vtensor
  return %tanh, %sum, %squeezed, %turned, %nan, %unknown : !torch.vtensor, !torch.vtensor, !torch.vtensor, !torch.vtensor, !torch.vtensor, !torch.vtensor
}

// -----

// The first carried tensor grows, and the second takes the first's old value: a fixed point.
func.func @forward(%x: !torch.vtensor<[1,3],f32>, %n: !torch.int, %c: !torch.bool) -> (!torch.vtensor, !torch.vtensor) {
  %int0 = torch.constant.int 0
  %true = torch.constant.bool true
  %start = torch.tensor_static_info_cast %x : !torch.vtensor<[1,3],f32> to !torch.vtensor
  %r:2 = torch.prim.Loop %n, %true, init(%start, %start) {
  ^bb0(%i: !torch.int, %a: !torch.vtensor, %b: !torch.vtensor):
    %list = torch.prim.ListConstruct %a, %start : (!torch.vtensor, !torch.vtensor) -> !torch.list<vtensor>
    %longer = torch.aten.cat %list, %int0 : !torch.list<vtensor>, !torch.int -> !torch.vtensor
    torch.prim.Loop.condition %true, iter(%longer, %a : !torch.vtensor, !torch.vtensor)
  } : (!torch.int, !torch.bool, !torch.vtensor, !torch.vtensor) -> (!torch.vtensor, !torch.vtensor)
  %either = torch.prim.If %c -> (!torch.vtensor) {
    %nan = torch.aten.isnan %start : !torch.vtensor -> !torch.vtensor
    torch.prim.If.yield %nan : !torch.vtensor
  } else {
    torch.prim.If.yield %start : !torch.vtensor
  }
  return %r#1, %either : !torch.vtensor, !torch.vtensor
}

// -----

// `t_` gives the tensor another shape, so only its dtype is certain.
func.func @forward(%x: !torch.vtensor<[2,3],f32>) -> !torch.vtensor {
  %loose = torch.tensor_static_info_cast %x : !torch.vtensor<[2,3],f32> to !torch.vtensor
  %tensor = torch.copy.to_tensor %loose : !torch.tensor
  %same = torch.operator "torch.aten.t_"(%tensor) : (!torch.tensor) -> !torch.tensor
  %value = torch.copy.to_vtensor %tensor : !torch.vtensor
  return %value : !torch.vtensor
}
