//! What all readers share.

pub mod bytes;
pub mod digits;
pub mod draft;
pub mod error;
pub mod executed;
pub mod input;
pub mod limits;
pub mod lines;
pub mod symbols;
pub mod timeline;
pub mod weights;
