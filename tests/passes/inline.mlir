// RUN: --inline

func.func @forward(%x: !torch.int, %c: !torch.bool) -> !torch.int {
  %f = constant @twice : (!torch.int) -> !torch.int
  %r = torch.prim.If %c -> (!torch.int) {
    %y = func.call_indirect %f(%x) : (!torch.int) -> !torch.int
    torch.prim.If.yield %y : !torch.int
  } else {
    %y = func.call @elsewhere(%x) : (!torch.int) -> !torch.int
    torch.prim.If.yield %y : !torch.int
  }
  return %r : !torch.int
}
func.func private @twice(%x: !torch.int) -> !torch.int {
  %a = call @negate(%x) : (!torch.int) -> !torch.int
  %b = call @negate(%a) : (!torch.int) -> !torch.int
  return %b : !torch.int
}
func.func private @negate(%x: !torch.int) -> !torch.int {
  %y = torch.aten.neg.int %x : !torch.int -> !torch.int
  return %y : !torch.int
}
func.func private @elsewhere(!torch.int) -> !torch.int

// -----

func.func @ping() {
  call @pong() : () -> ()
  return
}
func.func private @pong() {
  call @ping() : () -> () // error: @ping is recursive
  return
}
