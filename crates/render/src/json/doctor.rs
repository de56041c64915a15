//! `dwell doctor --json`.

use std::io::{self, Write};

use dwell_analysis::Check;
use serde_json::json;

/// Writes the checks as one line of JSON.
pub fn doctor(checks: &[Check], output: impl Write) -> io::Result<()> {
    let entry = |Check { group, name, outcome }: &Check| {
        let (Ok(text) | Err(text)) = outcome;
        json!({"group": group, "name": name, "works": outcome.is_ok(), "text": text})
    };
    super::write(&json!({"checks": checks.iter().map(entry).collect::<Vec<_>>()}), output)
}
