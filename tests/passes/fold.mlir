// RUN: --canonicalize

// Static sizes, arithmetic on them, a dynamic size minus itself, and the branch that they decide.
func.func @forward(%x: !torch.vtensor<[?,4],f32>) -> (!torch.vtensor<[?,4],f32>, !torch.int, !torch.int) {
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %rows = torch.aten.size.int %x, %int0 : !torch.vtensor<[?,4],f32>, !torch.int -> !torch.int
  %columns = torch.aten.size.int %x, %int1 : !torch.vtensor<[?,4],f32>, !torch.int -> !torch.int
  %more = torch.aten.add.int %rows, %columns : !torch.int, !torch.int -> !torch.int
  %four = torch.aten.sub.int %more, %rows : !torch.int, !torch.int -> !torch.int
  %wide = torch.aten.gt.int %four, %int1 : !torch.int, !torch.int -> !torch.bool
  torch.runtime.assert %wide, "always holds"
  %tall = torch.aten.gt.int %rows, %int1 : !torch.int, !torch.int -> !torch.bool
  torch.runtime.assert %tall, "may fail"
  %y = torch.prim.If %wide -> (!torch.vtensor<[?,4],f32>) {
    %a = torch.aten.tanh %x : !torch.vtensor<[?,4],f32> -> !torch.vtensor<[?,4],f32>
    torch.prim.If.yield %a : !torch.vtensor<[?,4],f32>
  } else {
    torch.prim.If.yield %x : !torch.vtensor<[?,4],f32>
  }
  return %y, %four, %more : !torch.vtensor<[?,4],f32>, !torch.int, !torch.int
}

// -----

// An op that gives back its operand, an item of a list, and a loop that never runs.
func.func @forward(%x: !torch.vtensor<[2],f32>, %n: !torch.int) -> (!torch.vtensor<[2],f32>, !torch.int) {
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %float32 = torch.constant.int 6
  %true = torch.constant.bool true
  %false = torch.constant.bool false
  %none = torch.constant.none
  %same = torch.aten.to.dtype %x, %float32, %false, %false, %none : !torch.vtensor<[2],f32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[2],f32>
  %list = torch.prim.ListConstruct %int0, %n : (!torch.int, !torch.int) -> !torch.list<int>
  %item = torch.aten.__getitem__.t %list, %int1 : !torch.list<int>, !torch.int -> !torch.int
  %sum = torch.prim.Loop %int0, %true, init(%item) {
  ^bb0(%i: !torch.int, %total: !torch.int):
    %next = torch.aten.add.int %total, %i : !torch.int, !torch.int -> !torch.int
    torch.prim.Loop.condition %true, iter(%next : !torch.int)
  } : (!torch.int, !torch.bool, !torch.int) -> !torch.int
  return %same, %sum : !torch.vtensor<[2],f32>, !torch.int
}

// -----

// Nothing folds: the list grows, the tensor is written, and the carried number changes.
func.func @forward(%n: !torch.int) -> (!torch.int, !torch.int, !torch.int) {
  %int1 = torch.constant.int 1
  %true = torch.constant.bool true
  %list = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %grown = torch.aten.append.t %list, %n : !torch.list<int>, !torch.int -> !torch.list<int>
  %length = torch.aten.len.t %list : !torch.list<int> -> !torch.int
  %tensor = torch.tensor.literal(dense<3> : tensor<si64>) : !torch.tensor<[],si64>
  %negated = torch.aten.neg_ %tensor : !torch.tensor<[],si64> -> !torch.tensor<[],si64>
  %value = torch.aten.Int.Tensor %tensor : !torch.tensor<[],si64> -> !torch.int
  %power = torch.prim.Loop %n, %true, init(%int1) {
  ^bb0(%i: !torch.int, %running: !torch.int):
    %next = torch.aten.add.int %running, %running : !torch.int, !torch.int -> !torch.int
    torch.prim.Loop.condition %true, iter(%next : !torch.int)
  } : (!torch.int, !torch.bool, !torch.int) -> !torch.int
  return %length, %value, %power : !torch.int, !torch.int, !torch.int
}
