//! speedscope's own JSON, as its `file-format-schema.json` gives it.

mod read;
mod write;

pub(crate) use read::read;
pub use write::write;
