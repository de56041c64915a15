//! Folded stacks: one line a stack, the frames joined by `;` from the root, then a space and the value.

mod read;
mod write;

pub use read::{read, recognise};
pub use write::write;
