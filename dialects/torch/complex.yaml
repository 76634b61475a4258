# Making complex numbers and taking them apart. Their arithmetic is that of every other entry.

Complex.float_float:
  body: Element::complex(x, y).into_value()
  runtime: [x, y]
complex:
  body: |
    let [real, imag] = math::broadcast([real, imag], math::part_dtype(&[real, imag]));
    Tensor::complex(real, imag)
polar:
  body: |
    let [size, angle] = math::broadcast([abs, angle], math::part_dtype(&[abs, angle]));
    map(size.shape(), |i| size.at(i) * angle.at(i).turn())

real, prims::real:
  view: self.real()
  inverse: complex(new, imag(self))
imag, prims::imag:
  view: math::complex_operand(self).imaginary()
  inverse: complex(real(self), new)
view_as_real:
  view: math::complex_operand(self).interleaved()
  inverse: view_as_complex(new)
view_as_complex:
  view: self.to(math::part_dtype(&[self])).paired()
  inverse: view_as_real(new)

conj, _conj, conj_physical:
  view: self.conjugate()
  inverse: conj(new)
prims::conj:
  same_as: conj
_conj_physical, prims::conj_physical:
  body: self.conjugate()
_neg_view:
  view: aten::neg(self)
  inverse: neg(new)
