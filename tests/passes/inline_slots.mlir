// RUN: --torch-inline-global-slots

// Two slots hold one tensor, and a callee writes it: there must be one literal.
torch.global_slot "private" @a : !torch.tensor
torch.global_slot "private" @b : !torch.tensor
torch.global_slot.module_initializer {
  %t = torch.tensor.literal(dense<-1.0> : tensor<2xf32>) : !torch.tensor<[2],f32>
  torch.initialize.global_slots [
    @a(%t : !torch.tensor<[2],f32>)
    @b(%t : !torch.tensor<[2],f32>)
  ]
}
func.func private @clamp() {
  %a = torch.global_slot.get @a : !torch.tensor
  %w = torch.aten.relu_ %a : !torch.tensor -> !torch.tensor
  return
}
func.func @forward() -> !torch.tensor {
  call @clamp() : () -> ()
  %b = torch.global_slot.get @b : !torch.tensor
  return %b : !torch.tensor
}

// -----

// Slots that are assigned inside a loop and a branch become state.
torch.global_slot "private" @sum : !torch.tensor
torch.global_slot "private" @calls : !torch.int
torch.global_slot.module_initializer {
  %t = torch.tensor.literal(dense<0.0> : tensor<2xf32>) : !torch.tensor
  %n = torch.constant.int 0
  torch.initialize.global_slots [
    @sum(%t : !torch.tensor)
    @calls(%n : !torch.int)
  ]
}
func.func @forward(%x: !torch.tensor, %n: !torch.int, %c: !torch.bool) -> !torch.tensor {
  torch.prim.Loop %n, %c, init() {
  ^bb0(%i: !torch.int):
    %calls = torch.global_slot.get @calls : !torch.int
    %more = torch.aten.add.int %calls, %i : !torch.int, !torch.int -> !torch.int
    torch.global_slot.set @calls = %more : !torch.int
    torch.prim.If %c -> () {
      %sum = torch.global_slot.get @sum : !torch.tensor
      %new = torch.aten.add.Tensor %sum, %x, %more : !torch.tensor, !torch.tensor, !torch.int -> !torch.tensor
      torch.global_slot.set @sum = %new : !torch.tensor
      torch.prim.If.yield
    } else {
      torch.prim.If.yield
    }
    torch.prim.Loop.condition %c, iter()
  } : (!torch.int, !torch.bool) -> ()
  %sum = torch.global_slot.get @sum : !torch.tensor
  return %sum : !torch.tensor
}

// -----

torch.global_slot @cache : !torch.optional<tensor>
torch.global_slot.module_initializer {
  %none = torch.constant.none
  torch.initialize.global_slots [@cache(%none : !torch.none)]
}
func.func @forward(%x: !torch.tensor) -> !torch.optional<tensor> {
  %old = torch.global_slot.get @cache : !torch.optional<tensor>
  torch.global_slot.set @cache = %x : !torch.tensor // error: only a tensor, an int, a float or a bool can be state
  return %old : !torch.optional<tensor>
}

// -----

torch.global_slot @seen : !torch.list<int>
torch.global_slot.module_initializer {
  %list = torch.prim.ListConstruct : () -> !torch.list<int>
  torch.initialize.global_slots [@seen(%list : !torch.list<int>)]
}
func.func @forward(%n: !torch.int) {
  %seen = torch.global_slot.get @seen : !torch.list<int>
  %more = torch.aten.append.t %seen, %n : !torch.list<int>, !torch.int -> !torch.list<int> // error: may change the list or dict in a slot such as @seen
  return
}

// -----

// After one call both slots are one tensor, so the next call's write would show in both.
torch.global_slot @a : !torch.tensor
torch.global_slot @b : !torch.tensor
torch.global_slot.module_initializer {
  %a = torch.tensor.literal(dense<1.0> : tensor<f32>) : !torch.tensor
  %b = torch.tensor.literal(dense<2.0> : tensor<f32>) : !torch.tensor
  torch.initialize.global_slots [@a(%a : !torch.tensor) @b(%b : !torch.tensor)]
}
func.func @forward() -> !torch.tensor {
  %a = torch.global_slot.get @a : !torch.tensor
  %b = torch.global_slot.get @b : !torch.tensor
  %w = torch.aten.neg_ %a : !torch.tensor -> !torch.tensor
  torch.global_slot.set @b = %w : !torch.tensor // error: @b may share its tensor with another slot
  return %b : !torch.tensor
}
