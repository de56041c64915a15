//! What is missing from a profile, and how much of it that affects.

use dwell_profile::marker;

use crate::filter::stacks_holding;
use crate::{Measure, Weight};

/// Fewer observations than this say little about where time goes.
const FEW_OBSERVATIONS: u64 = 20;
/// A marker on less than this share of the total is not worth a reader's attention.
const NOTABLE_SHARE: f64 = 0.005;

/// Something that a reader of the figures should know.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    /// The marker that stands for it in stacks, and the share of the total that carries the marker.
    pub marker: Option<(String, f64)>,
    /// The cause and the remedy.
    pub text: String,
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
        let mut gaps = Vec::new();
        if profile.run.lost > 0 {
            let text =
                format!("{} samples were lost because dwell fell behind; try a lower -F.", profile.run.lost);
            gaps.push(Gap { marker: None, text });
        }
        if !self.metric().exact && self.total.observations < FEW_OBSERVATIONS {
            let text =
                "Too few samples to trust: run the program longer or in a loop, or raise -F.".to_owned();
            gaps.push(Gap { marker: None, text });
        }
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
}
