// What the definitions in TorchOps.td refer to. Written by `opsmith ops --emit ods`.
//
// The C++ types and traits carry torch-mlir's names; a dialect built from these files supplies them.

#ifndef TORCH_BASE
#define TORCH_BASE

include "mlir/IR/OpBase.td"

def Torch_Dialect : Dialect {
  let name = "torch";
  let cppNamespace = "::mlir::torch::Torch";
}

class Torch_Op<string mnemonic, list<Trait> traits = []> : Op<Torch_Dialect, mnemonic, traits>;

class Torch_Trait<string name> : NativeOpTrait<name> {
  let cppNamespace = "::mlir::torch::Torch::OpTrait";
}

// Operand and result types may be replaced by more precise ones.
def AllowsTypeRefinement : Torch_Trait<"AllowsTypeRefinement">;
// The op neither writes its operands nor returns aliases of them.
def HasValueSemantics : Torch_Trait<"HasValueSemantics">;
// The op writes none of its operands.
def ReadOnly : Torch_Trait<"ReadOnly">;

class Torch_Is<string cppClass, string summary>
    : Type<CPred<"::llvm::isa<::mlir::torch::Torch::" # cppClass # ">($_self)">, summary>;

class Torch_Holding<string cppClass, Type item, string summary>
    : ContainerType<item, Torch_Is<cppClass, summary>.predicate,
                    "::llvm::cast<::mlir::torch::Torch::" # cppClass # ">($_self).getContainedType()",
                    summary>;

def AnyTorchType : Type<CPred<"$_self.getDialect().getNamespace() == \"torch\"">, "any torch type">;
def AnyTorchTensorType : Torch_Is<"BaseTensorType", "tensor">;
def AnyTorchListType : Torch_Is<"ListType", "list">;
def Torch_BoolType : Torch_Is<"BoolType", "bool">;
def Torch_DeviceType : Torch_Is<"DeviceType", "device">;
def Torch_DictType : Torch_Is<"DictType", "dictionary">;
def Torch_FloatType : Torch_Is<"FloatType", "float">;
def Torch_GeneratorType : Torch_Is<"GeneratorType", "generator">;
def Torch_IntType : Torch_Is<"IntType", "int">;
def Torch_NoneType : Torch_Is<"NoneType", "None">;
def Torch_NumberType : Torch_Is<"NumberType", "number">;
def Torch_StringType : Torch_Is<"StringType", "string">;
def Torch_TupleType : Torch_Is<"TupleType", "tuple">;
def AnyTorchScalarType
    : AnyTypeOf<[Torch_IntType, Torch_FloatType, Torch_BoolType, Torch_NumberType], "scalar">;

class Torch_ListOf<Type item> : Torch_Holding<"ListType", item, "list">;
class Torch_OptionalOf<Type item>
    : AnyTypeOf<[item, Torch_NoneType, Torch_Holding<"OptionalType", item, "optional">]>;

def AnyTorchOptionalBoolType : Torch_OptionalOf<Torch_BoolType>;
def AnyTorchOptionalDeviceType : Torch_OptionalOf<Torch_DeviceType>;
def AnyTorchOptionalFloatType : Torch_OptionalOf<Torch_FloatType>;
def AnyTorchOptionalGeneratorType : Torch_OptionalOf<Torch_GeneratorType>;
def AnyTorchOptionalIntType : Torch_OptionalOf<Torch_IntType>;
def AnyTorchOptionalScalarType : Torch_OptionalOf<AnyTorchScalarType>;
def AnyTorchOptionalStringType : Torch_OptionalOf<Torch_StringType>;
def AnyTorchOptionalTensorType : Torch_OptionalOf<AnyTorchTensorType>;

def AnyTorchListOfOptionalTensorType : Torch_ListOf<AnyTorchOptionalTensorType>;
def AnyTorchListOfTensorType : Torch_ListOf<AnyTorchTensorType>;
def AnyTorchListOfTorchBoolType : Torch_ListOf<Torch_BoolType>;
def AnyTorchListOfTorchFloatType : Torch_ListOf<Torch_FloatType>;
def AnyTorchListOfTorchIntType : Torch_ListOf<Torch_IntType>;
def AnyTorchListOfTorchStringType : Torch_ListOf<Torch_StringType>;

def AnyTorchOptionalListOfTorchFloatType : Torch_OptionalOf<AnyTorchListOfTorchFloatType>;
def AnyTorchOptionalListOfTorchIntType : Torch_OptionalOf<AnyTorchListOfTorchIntType>;

#endif // TORCH_BASE
