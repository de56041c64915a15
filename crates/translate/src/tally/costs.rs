//! The costs of a thread, a call or a function, as vectors.
//!
//! They are added and subtracted at every call and return. Each is only ever written as a whole vector,
//! since a processor stalls on loading one that it has just stored in parts.

use std::arch::x86_64::{__m128i, _mm_add_epi64, _mm_sub_epi64};
use std::ops::{Add, Sub};

use super::Cost;

/// A value for each of the first `2 * P` [costs](Cost). All sums wrap.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Costs<const P: usize>([__m128i; P]);

impl<const P: usize> Costs<P> {
    /// These values, from the cost with the index `first` on, and zeros for the rest.
    #[inline(always)]
    pub fn of<const N: usize>(first: usize, values: [u64; N]) -> Self {
        let value = |index: usize| values.get(index.wrapping_sub(first)).copied().unwrap_or(0);
        Self(std::array::from_fn(|pair| bytemuck::cast([value(2 * pair), value(2 * pair + 1)])))
    }

    pub fn values(&self) -> &[u64] {
        bytemuck::cast_slice(&self.0)
    }

    #[inline(always)]
    pub fn get(self, cost: Cost) -> u64 {
        bytemuck::cast::<_, [u64; 2]>(self.0[cost as usize / 2])[cost as usize % 2]
    }
}

impl<const P: usize> Add for Costs<P> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        // SAFETY: every x86-64 processor has SSE2.
        Self(std::array::from_fn(|pair| unsafe { _mm_add_epi64(self.0[pair], other.0[pair]) }))
    }
}

impl<const P: usize> Sub for Costs<P> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        // SAFETY: as above.
        Self(std::array::from_fn(|pair| unsafe { _mm_sub_epi64(self.0[pair], other.0[pair]) }))
    }
}
