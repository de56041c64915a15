//! Allocates through Rust's system allocator.

use std::hint::black_box;

#[inline(never)]
fn fill() -> Vec<u64> {
    let mut numbers = black_box(Vec::with_capacity(1000));
    numbers.reserve_exact(5000);
    black_box(numbers)
}

fn main() {
    std::mem::forget(fill());
}
