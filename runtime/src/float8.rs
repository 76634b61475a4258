//! The 8-bit floats.

/// A sign, an exponent, and so many bits of `mantissa`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Float8 {
    pub mantissa: u32,
    pub bias: u32,
    /// The code of the greatest finite value.
    pub greatest: u8,
    /// Whether the code after that is infinity. Any other beyond it is NaN.
    pub has_infinity: bool,
    /// If not, the code of a negative zero is the one NaN.
    pub has_negative_zero: bool,
}

const SIGN: u8 = 0x80;

impl Float8 {
    pub(crate) const E4M3FN: Self = Self::new(3, 7, 0x7e, false);
    pub(crate) const E4M3FNUZ: Self = Self::new(3, 8, 0x7f, false);
    pub(crate) const E5M2: Self = Self::new(2, 15, 0x7b, true);
    pub(crate) const E5M2FNUZ: Self = Self::new(2, 16, 0x7f, false);

    const fn new(mantissa: u32, bias: u32, greatest: u8, has_infinity: bool) -> Self {
        Self {
            mantissa,
            bias,
            greatest,
            has_infinity,
            has_negative_zero: greatest != 0x7f,
        }
    }

    /// The least positive value, which is the distance between the subnormal ones.
    pub fn least(self) -> f32 {
        f32::from_bits((128 - self.bias - self.mantissa) << 23)
    }

    /// The code of a NaN, but for its sign.
    pub fn nan(self) -> u8 {
        if self.has_negative_zero { 0x7f } else { SIGN }
    }

    /// The code of what is too large, as PyTorch has it: infinity, else the greatest value, and NaN
    /// for the types with one zero.
    pub fn overflow(self) -> u8 {
        match self.has_negative_zero {
            true => self.greatest + u8::from(self.has_infinity),
            false => self.nan(),
        }
    }

    pub fn decode(self, code: u8) -> f32 {
        let magnitude = code & !SIGN;
        let value = match u32::from(magnitude) {
            _ if self.has_infinity && magnitude == self.greatest + 1 => f32::INFINITY,
            _ if magnitude > self.greatest || code == self.nan() => f32::NAN,
            small if small >> self.mantissa == 0 => small as f32 * self.least(),
            normal => f32::from_bits((normal << (23 - self.mantissa)) + ((127 - self.bias) << 23)),
        };
        if code & SIGN == 0 { value } else { -value }
    }

    /// Rounds to nearest, ties to even.
    pub fn encode(self, value: f32) -> u8 {
        let (units, dropped) = (value.abs() / self.least(), 23 - self.mantissa);
        let magnitude = if units < (1 << self.mantissa) as f32 {
            units.round_ties_even() as u32
        } else {
            let bits = value.abs().to_bits() - ((127 - self.bias) << 23);
            (bits + (1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped
        };
        let code = match magnitude > self.greatest.into() {
            true if value.is_nan() => self.nan(),
            true => self.overflow(),
            false => magnitude as u8,
        };
        let has_sign = value.is_sign_negative() && (code != 0 || self.has_negative_zero);
        if has_sign { code | SIGN } else { code }
    }
}

#[cfg(test)]
mod tests {
    use super::Float8;

    #[test]
    fn the_ranges_are_those_of_the_specification() {
        let formats = [
            (Float8::E4M3FN, 448.0, -9),
            (Float8::E4M3FNUZ, 240.0, -10),
            (Float8::E5M2, 57344.0, -16),
            (Float8::E5M2FNUZ, 57344.0, -17),
        ];
        for (format, greatest, least) in formats {
            assert_eq!(format.decode(format.greatest), greatest);
            assert_eq!(format.decode(1), 2f32.powi(least));
            for code in (0..=255).filter(|&code| !format.decode(code).is_nan()) {
                assert_eq!(format.encode(format.decode(code)), code);
            }
            // Halfway between two values, the even code wins.
            for code in 0..format.greatest {
                let middle = (format.decode(code) + format.decode(code + 1)) / 2.0;
                assert_eq!(format.encode(middle), code + code % 2);
            }
        }
    }
}
