//! What is missing from a profile, and how much of it that affects.

use dwell_profile::{Metric, marker};

use crate::filter::stacks_holding;
use crate::{Measure, Weight, names};

/// Fewer observations than this say little about where time goes.
const FEW_OBSERVATIONS: u64 = 20;
/// A marker on less than this share of the total is not worth a reader's attention.
const NOTABLE_SHARE: f64 = 0.005;

const SAMPLED_STACKS: &str = "Counts have no whole stacks, so these figures are `sampled-instructions`: stacks \
                              taken at intervals, with each function's self cost on its first line.";

/// Something that a reader of the figures should know.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    /// The marker that stands for it in stacks, and the share of the total that carries the marker.
    pub marker: Option<(String, f64)>,
    /// The cause and the remedy.
    pub text: String,
}

impl Gap {
    /// A gap that no marker stands for.
    pub fn general(text: impl Into<String>) -> Self {
        Self { marker: None, text: text.into() }
    }
}

impl Measure<'_> {
    /// The samples whose stack does not reach its root.
    pub fn truncated(&self) -> Weight {
        let profile = self.profile;
        let cut =
            stacks_holding(profile, &profile.functions.map(|function| function.name == marker::TRUNCATED));
        profile.stacks.ids().filter(|&id| cut[id]).map(|id| self.own[id]).sum()
    }

    /// The gaps that matter: those of the whole profile first, then markers by falling share.
    pub fn gaps(&self) -> Vec<Gap> {
        let profile = self.profile;
        let mut marked = profile.locations.map(|_| 0.0);
        for (id, node) in profile.stacks.entries() {
            marked[node.location] += self.under[id].fraction_of(self.total);
        }
        let mut gaps = self.general_gaps();
        gaps.extend(profile.notes.iter().map(|note| {
            let marker = note.about.map(|location| {
                let name = &profile.functions[profile.locations[location].innermost().function].name;
                (name.clone(), f64::min(marked[location], 1.0))
            });
            Gap { marker, text: note.text.clone() }
        }));
        let rank = |gap: &Gap| gap.marker.as_ref().map_or(f64::INFINITY, |&(_, share)| share);
        gaps.retain(|gap| rank(gap) >= NOTABLE_SHARE);
        gaps.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
        gaps
    }

    /// What to tell a reader if the metric is a sample that stands in for exact counts.
    pub fn stand_in(&self) -> Option<&'static str> {
        (self.metric().name == Metric::SAMPLED_INSTRUCTIONS).then_some(SAMPLED_STACKS)
    }

    /// What follows from the way in which the data was collected.
    fn general_gaps(&self) -> Vec<Gap> {
        let (run, metric) = (&self.profile.run, self.metric());
        let mut texts = Vec::new();
        if run.lost > 0 {
            texts.push(format!(
                "{} samples were lost because the recorder fell behind; try a lower -F.",
                run.lost
            ));
        }
        texts.extend(self.stand_in().map(str::to_owned));
        if !metric.exact && self.total.observations < FEW_OBSERVATIONS {
            let faster = if run.frequency > 0 { ", or raise -F" } else { "" };
            texts.push(format!("Too few samples to trust: run the program longer or in a loop{faster}."));
        }
        let notable = NOTABLE_SHARE * self.total.value as f64;
        let bounded = self.arcs().and_then(|arcs| arcs.bounded.iter().max());
        if let Some(&(_, id)) = bounded.filter(|(total, _)| *total as f64 > notable) {
            let name = names::without_parameters(&self.profile.functions[id].name);
            texts.push(format!(
                "Totals are upper bounds for functions that call each other, such as `{name}`."
            ));
        }
        texts.into_iter().map(Gap::general).collect()
    }
}
