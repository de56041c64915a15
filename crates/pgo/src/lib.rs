//! Profile-guided builds with their gain measured.
//!
//! ```text
//! baseline build ───────────────────────────────────────────────┐
//! instrumented build ─ training ─▶ profile ─▶ optimized build ─ check ─ contest ─▶ the best stays
//! ```
//!
//! The user's own build command makes every build. A preloaded hook hands each compiler call to the [`shim`],
//! which adds flags and logs what the compiler did. What a build leaves is copied aside, so that builds can
//! be swapped for measuring and the tree can be put back. `watcher.c` gets the counts out of running programs.
//! With `--via count`, `dwell count` takes the place of the instrumented build.

mod bolt;
mod build;
mod cargo;
mod choice;
mod contest;
mod count;
pub mod doctor;
mod process;
mod profile;
mod recipe;
mod session;
mod settings;
pub mod shim;
mod spool;
mod state;
mod steps;
mod tools;
mod training;
mod tree;
mod workload;

pub use process::Interrupted;
pub use settings::Settings;
pub use steps::{dump, instrument, merge, optimize, reset, use_profile};

/// Receives a line about each step, for the user to read.
pub type Say = fn(&str);
