# Written by `opsmith registry export`. Do not edit.
format: 1
pytorch: "2.16.0"
ops:
- {schema: "example::softcap(Tensor x, float cap=30.) -> Tensor"}
