//! What is directly above and below one function or line.

use std::cmp::Reverse;

use dwell_profile::{FileId, Frame, FunctionId};
use rustc_hash::FxHashMap;

use crate::calls::{Call, CallCost};
use crate::focus::Focus;
use crate::report::{Row, Subject};
use crate::{Error, Gap, Measure, Share, Weight};

/// A line from which calls are made.
#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    /// The source file.
    pub file: FileId,
    /// The line.
    pub line: u32,
    /// The samples on which this line makes the call, each counted once.
    pub inclusive: Weight,
    /// The share of `inclusive` in the total.
    pub share: Share,
    /// How many calls it made, where the profile counts them.
    pub calls: Option<u64>,
}

/// A caller or a callee of the focus.
#[derive(Clone, Debug, PartialEq)]
pub struct Neighbour {
    /// The function, and the samples on which the call is under way. `own` holds those on which the
    /// called side is innermost. The subject's file and line are those of the heaviest call site.
    pub row: Row,
    /// Every one of these calls is inlined.
    pub inlined: bool,
    /// The lines that make the calls, heaviest first.
    pub sites: Vec<Site>,
}

/// The answer of `dwell butterfly`.
#[derive(Clone, Debug, PartialEq)]
pub struct Butterfly {
    /// The function or line.
    pub focus: Row,
    /// What leads to it, heaviest first.
    pub callers: Vec<Neighbour>,
    /// What it leads to, heaviest first.
    pub callees: Vec<Neighbour>,
    /// What is missing, and why.
    pub gaps: Vec<Gap>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Side {
    Above,
    Below,
}

impl Butterfly {
    /// Finds the neighbours of `focus`.
    pub fn new(measure: &Measure, focus: &Focus) -> Result<Self, Error> {
        let profile = measure.profile;
        let row = match focus {
            Focus::Function(id) => Row::of_function(measure, *id),
            Focus::Line(files, line) => {
                let costs = measure.residency(|_, frame| focus.holds(frame));
                let cost = costs.iter().find(|(held, _)| *held).map(|&(_, cost)| cost).unwrap_or_default();
                let mut frames = profile.locations.iter().flat_map(|location| &location.frames);
                let frame = frames.find(|&&frame| focus.holds(frame));
                let frame = frame.ok_or_else(|| Error::Unsampled(format!("line {line}")))?;
                cost.row(measure, Subject::line(profile, frame.function, files[0], *line))
            }
        };
        let [callers, callees] = [Side::Above, Side::Below].map(|side| neighbours(measure, focus, side));
        let mut gaps = measure.gaps();
        if matches!(focus, Focus::Line(..)) && !measure.has_stacks() {
            gaps.push(Gap::general(
                "Calls do not tell which callers lead to a line; ask about its function.",
            ));
        }
        Ok(Self { focus: row, callers, callees, gaps })
    }

    /// The source file of each call site.
    pub fn files(&self) -> impl Iterator<Item = FileId> {
        self.callers.iter().chain(&self.callees).flat_map(|neighbour| &neighbour.sites).map(|site| site.file)
    }
}

fn neighbours(measure: &Measure, focus: &Focus, side: Side) -> Vec<Neighbour> {
    let neighbour = |call: Call| -> Option<(FunctionId, Frame)> {
        let caller = call.caller?;
        let (near, far) = if side == Side::Above { (call.callee, caller) } else { (caller, call.callee) };
        focus.holds(near).then_some((far.function, caller))
    };
    let at_site = |call| neighbour(call).and_then(|(id, site)| Some((id, site.file?, site.line)));
    let mut sites = FxHashMap::<FunctionId, Vec<Site>>::default();
    for ((id, file, line), group) in measure.calls(at_site) {
        let (inclusive, calls) = (group.cost.inclusive, group.count);
        sites.entry(id).or_default().push(Site {
            file,
            line,
            inclusive,
            share: measure.share(inclusive),
            calls,
        });
    }
    // Under recursion one sample can pass several sites, so a function's cost is not their sum.
    let mut groups = measure.calls(|call| neighbour(call).map(|(id, _)| id));
    groups.sort_by_key(|&(id, group)| (Reverse(group.cost.inclusive.value), id));
    let describe = |(id, group): (FunctionId, CallCost)| {
        let mut sites = sites.remove(&id).unwrap_or_default();
        sites.retain(|site| site.line > 0);
        sites.sort_by_key(|site| (Reverse(site.inclusive.value), site.line, site.file));
        let (file, line) =
            sites.first().map(|site| (measure.profile.files[site.file].path.clone(), site.line)).unzip();
        let subject = Subject { file, line, ..Subject::function(measure.profile, id) };
        Neighbour {
            row: Row { calls: group.count, ..group.cost.row(measure, subject) },
            inlined: !group.out_of_line,
            sites,
        }
    };
    groups.into_iter().map(describe).collect()
}
