//! Whole numbers in text that has not been checked to be UTF-8.

/// A number in decimal, without a sign.
#[inline]
pub fn decimal(digits: &[u8]) -> Option<u64> {
    number(digits, 10)
}

/// A number in hexadecimal, without `0x`.
#[inline]
pub fn hex(digits: &[u8]) -> Option<u64> {
    number(digits, 16)
}

#[inline]
fn number(digits: &[u8], radix: u32) -> Option<u64> {
    let push = |number: u64, &digit| {
        number.checked_mul(radix.into())?.checked_add(char::from(digit).to_digit(radix)?.into())
    };
    digits.iter().try_fold(0, push).filter(|_| !digits.is_empty())
}
