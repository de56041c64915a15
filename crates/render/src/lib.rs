//! Shows the results of `dwell-analysis`. Text, JSON and pictures render the same data.

#![forbid(unsafe_code)]

pub mod flame;
pub mod graph;
pub mod json;
pub mod names;
pub mod numbers;
pub mod page;
pub mod sheet;
mod svg;
pub mod text;
