// RUN: --torch-globalize-object-graph

// Two instances of one class, one shared by two slots, and a free function that takes objects.
torch.class_type @Leaf {
  torch.attr "bias" : !torch.int
  torch.method private "get", @Leaf.get
}
torch.class_type @Tree {
  torch.attr private "left" : !torch.nn.Module<"Leaf">
  torch.attr private "right" : !torch.nn.Module<"Leaf">
  torch.attr private "tied" : !torch.nn.Module<"Leaf">
  torch.attr private "last" : !torch.optional<int>
  torch.method "forward", @forward
}
func.func private @Leaf.get(%self: !torch.nn.Module<"Leaf">) -> !torch.int {
  %bias = torch.prim.GetAttr %self["bias"] : !torch.nn.Module<"Leaf"> -> !torch.int
  return %bias : !torch.int
}
func.func private @difference(%a: !torch.nn.Module<"Leaf">, %b: !torch.nn.Module<"Leaf">) -> !torch.int {
  %x = torch.prim.CallMethod %a["get"] () : !torch.nn.Module<"Leaf">, () -> !torch.int
  %y = torch.prim.CallMethod %b["get"] () : !torch.nn.Module<"Leaf">, () -> !torch.int
  %z = torch.aten.sub.int %x, %y : !torch.int, !torch.int -> !torch.int
  return %z : !torch.int
}
func.func private @forward(%self: !torch.nn.Module<"Tree">) -> !torch.int {
  %left = torch.prim.GetAttr %self["left"] : !torch.nn.Module<"Tree"> -> !torch.nn.Module<"Leaf">
  %right = torch.prim.GetAttr %self["right"] : !torch.nn.Module<"Tree"> -> !torch.nn.Module<"Leaf">
  %tied = torch.prim.GetAttr %self["tied"] : !torch.nn.Module<"Tree"> -> !torch.nn.Module<"Leaf">
  %a = call @difference(%left, %right) : (!torch.nn.Module<"Leaf">, !torch.nn.Module<"Leaf">) -> !torch.int
  %b = call @difference(%right, %tied) : (!torch.nn.Module<"Leaf">, !torch.nn.Module<"Leaf">) -> !torch.int
  torch.prim.SetAttr %self["last"] = %a : !torch.nn.Module<"Tree">, !torch.int
  return %b : !torch.int
}
%one = torch.constant.int 1
%two = torch.constant.int 2
%none = torch.constant.none
%left = torch.nn_module {
  torch.slot "bias", %one : !torch.int
} : !torch.nn.Module<"Leaf">
%right = torch.nn_module {
  torch.slot "bias", %two : !torch.int
} : !torch.nn.Module<"Leaf">
%tree = torch.nn_module {
  torch.slot "left", %left : !torch.nn.Module<"Leaf">
  torch.slot "right", %right : !torch.nn.Module<"Leaf">
  torch.slot "tied", %left : !torch.nn.Module<"Leaf">
  torch.slot "last", %none : !torch.none
} : !torch.nn.Module<"Tree">

// -----

torch.class_type @C {}
%a = torch.nn_module {} : !torch.nn.Module<"C">
%b = torch.nn_module {} : !torch.nn.Module<"C"> // error: cannot flatten two root objects

// -----

torch.class_type @C {}
%a = torch.nn_module {} : !torch.nn.Module<"C">
%list = torch.prim.ListConstruct %a : (!torch.nn.Module<"C">) -> !torch.list<nn.Module<"C">> // error: held by anything but a slot

// -----

torch.class_type @C {
  torch.method "forward", @f
}
func.func private @f(%self: !torch.nn.Module<"C">) -> !torch.nn.Module<"C"> {
  return %self : !torch.nn.Module<"C"> // error: cannot flatten this use of an object
}
%a = torch.nn_module {} : !torch.nn.Module<"C">

// -----

torch.class_type @C {
  torch.method "forward", @f
}
func.func private @f(%self: !torch.nn.Module<"C">, %other: !torch.nn.Module<"C">) { // error: which object argument 1 is cannot be known
  return
}
%a = torch.nn_module {} : !torch.nn.Module<"C">

// -----

torch.class_type @C {
  torch.method "forward", @f
}
func.func private @f(%self: !torch.nn.Module<"C">) {
  %x = torch.prim.GetAttr %self["x"] : !torch.nn.Module<"C"> -> !torch.int // error: the object has no attribute `x`
  return
}
%a = torch.nn_module {} : !torch.nn.Module<"C">

// -----

torch.class_type @Child {}
torch.class_type @C {
  torch.attr "child" : !torch.nn.Module<"Child">
  torch.method "forward", @f
}
func.func private @f(%self: !torch.nn.Module<"C">) {
  %x = torch.prim.GetAttr %self["child"] : !torch.nn.Module<"C"> -> !torch.nn.Module<"Child">
  torch.prim.SetAttr %self["child"] = %x : !torch.nn.Module<"C">, !torch.nn.Module<"Child"> // error: replaces the submodule `child`
  return
}
%child = torch.nn_module {} : !torch.nn.Module<"Child">
%a = torch.nn_module {
  torch.slot "child", %child : !torch.nn.Module<"Child">
} : !torch.nn.Module<"C">
