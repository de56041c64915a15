//! The one model that every producer in dwell writes and every view reads, and its file format.
//!
//! A [`Profile`] is a set of tables that refer to each other by typed ids, plus columns of samples.
//! Make one with a [`Builder`]; store and load it with [`mod@file`].

#![forbid(unsafe_code)]

mod builder;
mod code;
mod cycles;
pub mod file;
mod instruction;
mod lookup;
pub mod marker;
pub mod merge;
mod model;
mod run;
mod samples;
mod table;
mod validate;

pub use builder::{Builder, LastStack, StackTree};
pub use code::{
    Code, File, Frame, Function, Location, Module, SourceHash, SourceSpan, StackNode, Target, last_component,
};
pub use instruction::{Delay, Flow, Instruction};
pub use lookup::IdMap;
pub use model::{Arc, Jump, MemorySnapshot, Note, Profile, SizeClass, Total};
pub use run::{Activity, Exit, Metric, Process, Run, State, Thread, Unit};
pub use samples::{Sample, Samples};
pub use table::{
    FileId, FunctionId, Id, LocationId, MetricId, ModuleId, ProcessId, StackId, StateId, Table, ThreadId,
};
pub use validate::Invalid;
