//! What comes with a release: `cargo dwell`, completions, manual pages, the tutorial and stored files.

mod cargo;
mod docs;
#[path = "../record/lab.rs"]
#[allow(dead_code, reason = "other tests use the rest")]
mod lab;
mod manual;
mod mistakes;
mod recording;
mod stored;
