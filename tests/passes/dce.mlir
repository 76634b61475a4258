// RUN: --dce --symbol-dce

// Only the write, the assertion, the unknown op and the branch's second result are needed.
func.func @forward(%x: !torch.tensor, %c: !torch.bool, %n: !torch.int) -> !torch.int {
  %a = torch.aten.tanh %x : !torch.tensor -> !torch.tensor
  %b = torch.aten.t %a : !torch.tensor -> !torch.tensor
  %w = torch.aten.relu_ %x : !torch.tensor -> !torch.tensor
  torch.runtime.assert %c, "must hold"
  %u = torch.operator "mine.log"(%n) : (!torch.int) -> !torch.int
  %r:2 = torch.prim.If %c -> (!torch.tensor, !torch.int) {
    %e = torch.aten.exp %b : !torch.tensor -> !torch.tensor
    torch.prim.If.yield %e, %n : !torch.tensor, !torch.int
  } else {
    torch.prim.If.yield %b, %u : !torch.tensor, !torch.int
  }
  %l:2 = torch.prim.Loop %n, %c, init(%a, %r#1) {
  ^bb0(%i: !torch.int, %idle: !torch.tensor, %sum: !torch.int):
    %next = torch.aten.add.int %sum, %i : !torch.int, !torch.int -> !torch.int
    torch.prim.Loop.condition %c, iter(%idle, %next : !torch.tensor, !torch.int)
  } : (!torch.int, !torch.bool, !torch.tensor, !torch.int) -> (!torch.tensor, !torch.int)
  call @used() : () -> ()
  return %l#1 : !torch.int
}
func.func private @used() {
  return
}
func.func private @unused() {
  call @unused() : () -> ()
  return
}

// -----

// In training, batch_norm updates its statistics although its schema does not say so.
func.func @statistics(%x: !torch.tensor, %m: !torch.tensor, %f: !torch.float) {
  %none = torch.constant.none
  %on = torch.constant.bool true
  %off = torch.constant.bool false
  %a = torch.aten.batch_norm %x, %none, %none, %m, %m, %on, %f, %f, %on : !torch.tensor, !torch.none, !torch.none, !torch.tensor, !torch.tensor, !torch.bool, !torch.float, !torch.float, !torch.bool -> !torch.tensor
  %b = torch.aten.batch_norm %x, %none, %none, %m, %m, %off, %f, %f, %on : !torch.tensor, !torch.none, !torch.none, !torch.tensor, !torch.tensor, !torch.bool, !torch.float, !torch.float, !torch.bool -> !torch.tensor
  return
}
