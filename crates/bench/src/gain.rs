//! The result of `dwell pgo`: how builds of one program compare, and which of them stays.

use std::io::{self, Write};

use serde_json::{Map, Value, json};

use crate::{Comparison, Verdict};

/// Two builds on one workload, in interleaved rounds.
#[derive(Clone, Debug)]
pub struct Contest {
    /// The holder and the challenger.
    pub names: [String; 2],
    /// The median of each, in seconds or in the workload's own figure.
    pub medians: [f64; 2],
    /// How often each ran.
    pub runs: usize,
    /// The challenger's cost over the holder's.
    pub comparison: Comparison,
}

impl Contest {
    /// The holder's cost over the challenger's, so that above 1 is faster.
    pub fn speedup(&self) -> Comparison {
        let Comparison { ratio, low, high } = self.comparison;
        Comparison { ratio: ratio.recip(), low: high.recip(), high: low.recip() }
    }

    fn json(&self) -> Value {
        let Comparison { ratio, low, high } = self.speedup();
        json!({
            "build": self.names[1], "against": self.names[0], "verdict": self.comparison.verdict().name(),
            "speedup": ratio, "low": low, "high": high,
            "before": self.medians[0], "after": self.medians[1], "runs": self.runs,
        })
    }
}

/// One build that was tried on the way to the best.
#[derive(Clone, Debug)]
pub struct Step {
    /// Such as `pgo+lto`.
    pub name: String,
    /// Its contest with the best build before it, or why it had none.
    pub outcome: Result<Contest, String>,
}

/// What a profile-guided build gained.
#[derive(Clone, Debug)]
pub struct Gain {
    /// The best optimized build against the baseline. `None` if there was no work to measure.
    pub overall: Option<Contest>,
    /// Empty unless candidates were tried.
    pub tried: Vec<Step>,
    /// The medians are a figure that the workload printed.
    pub by_figure: bool,
    /// The name of the build that is in place.
    pub kept: String,
    /// Where it is.
    pub artifacts: Vec<String>,
    /// The folder with the profile and the flags.
    pub profile: String,
    /// What the best optimized build added, under names such as `gcc compile`.
    pub flags: Vec<(String, String)>,
    /// How many functions the compiler said that it optimized with counts.
    pub functions_profiled: usize,
    /// How many it said do not match their counts.
    pub functions_mismatched: usize,
    /// What a reader of the result should know.
    pub notes: Vec<String>,
}

impl Gain {
    /// `None` if nothing was measured.
    pub fn verdict(&self) -> Option<Verdict> {
        self.overall.as_ref().map(|contest| contest.comparison.verdict())
    }

    /// Writes one line of JSON. `docs/pgo.md` describes the keys.
    pub fn write_json(&self, mut output: impl Write) -> io::Result<()> {
        let step = |Step { name, outcome }: &Step| {
            outcome.as_ref().map_or_else(|cause| json!({"build": name, "error": cause}), Contest::json)
        };
        let mut document = self.overall.as_ref().map_or(json!({"verdict": null}), Contest::json);
        document["unit"] = if self.by_figure { "figure" } else { "seconds" }.into();
        document["tried"] = self.tried.iter().map(step).collect();
        document["kept"] = json!(self.kept);
        document["artifacts"] = json!(self.artifacts);
        document["profile"] = json!(self.profile);
        document["flags"] =
            self.flags.iter().map(|(tool, flags)| (tool.clone(), json!(flags))).collect::<Map<_, _>>().into();
        document["functions_profiled"] = self.functions_profiled.into();
        document["functions_mismatched"] = self.functions_mismatched.into();
        document["notes"] = self.notes.iter().map(|text| json!({"text": text})).collect();
        writeln!(output, "{document}")
    }
}
