//! `dwell doctor`.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use dwell_analysis::Check;

use super::{BOLD, WARNING};
use crate::names::printable;

const GOOD: Style = AnsiColor::Green.on_default();

/// Writes the checks under their headings.
pub fn doctor(checks: &[Check], width: usize, output: &mut impl Write) -> io::Result<()> {
    let names = checks.iter().map(|check| check.name.len()).max().unwrap_or(0);
    let indent = names + "  yes    ".len();
    for group in checks.chunk_by(|a, b| a.group == b.group) {
        writeln!(output, "{BOLD}{}{BOLD:#}", group[0].group)?;
        for Check { name, outcome, .. } in group {
            let (style, verdict) = if outcome.is_ok() { (GOOD, "yes") } else { (WARNING, "no ") };
            let (Ok(text) | Err(text)) = outcome;
            let room = width.saturating_sub(indent).clamp(20, u16::MAX.into());
            let text = textwrap::wrap(&printable(text), room).join(&format!("\n{:indent$}", ""));
            writeln!(output, "  {style}{verdict}{style:#}  {}", format!("{name:names$}  {text}").trim_end())?;
        }
    }
    Ok(())
}
