//! Shows the results of `dwell-analysis`. Text and JSON render the same data.

#![forbid(unsafe_code)]

pub mod json;
pub mod names;
pub mod numbers;
pub mod text;
