//! A function's cost by source line.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use dwell_profile::{FileId, FunctionId, LocationId, Table};

use super::fold::{self, Stretch};
use super::{Annotation, Counts, from_function};
use crate::{Measure, Weight};

/// Lines further apart than this are never joined, whatever a profile says about where a function starts.
const LONGEST_FUNCTION: usize = 100_000;

/// What one line costs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SourceLine {
    /// The samples on which it is innermost.
    pub own: Weight,
    /// The samples on which it appears, each counted once.
    pub inclusive: Weight,
    /// The events of the instructions on which it is innermost, in a counted profile.
    pub counts: Counts,
}

/// The lines of one function in one file.
#[derive(Clone, Debug, PartialEq)]
pub struct Section {
    /// The annotated function, or one that is inlined into it.
    pub function: FunctionId,
    /// The file.
    pub file: FileId,
    /// The line on which the function is defined, if that is in this file, or else the first with a cost.
    pub first: u32,
    /// The lines that have a cost, by number.
    pub lines: BTreeMap<u32, SourceLine>,
}

pub(super) fn sections(
    measure: &Measure,
    function: FunctionId,
    counted: Option<&Table<LocationId, Counts>>,
) -> Vec<Section> {
    let costs = measure.residency(|location, frame| {
        let counts = frame.line > 0 && from_function(&location.frames, function).contains(&frame);
        frame.file.filter(|_| counts).map(|file| (frame.function, file, frame.line))
    });
    let mut sections = BTreeMap::<_, Section>::new();
    for ((function, file, line), cost) in costs.into_iter().filter_map(|(key, cost)| Some((key?, cost))) {
        let defined = &measure.profile.functions[function];
        let first = if defined.file == Some(file) && defined.line > 0 { defined.line } else { line };
        let section = sections.entry((function, file)).or_insert(Section {
            function,
            file,
            first,
            lines: BTreeMap::new(),
        });
        section.first = section.first.min(line);
        section
            .lines
            .insert(line, SourceLine { own: cost.own, inclusive: cost.inclusive, counts: Counts::default() });
    }
    for (id, &counts) in counted.into_iter().flat_map(Table::entries) {
        let Some(frame) = from_function(&measure.profile.locations[id].frames, function).last() else {
            continue;
        };
        let section = frame.file.and_then(|file| sections.get_mut(&(frame.function, file)));
        if let Some(line) = section.and_then(|section| section.lines.get_mut(&frame.line)) {
            line.counts += counts;
        }
    }
    let mut sections: Vec<_> = sections.into_values().collect();
    let heaviest = |section: &Section| section.lines.values().map(|line| line.inclusive.value).max();
    sections.sort_by_cached_key(|section| (section.function != function, Reverse(heaviest(section))));
    sections
}

impl Annotation {
    /// For each section, the line numbers to show: the `room` costliest lines of all, with their neighbours.
    pub fn fold_source(&self, room: Option<usize>) -> Vec<Vec<Stretch>> {
        let worth = |line: &SourceLine| {
            line.own.fraction_of(self.row.own) + line.inclusive.fraction_of(self.row.inclusive)
        };
        let mut ranked: Vec<_> = self
            .sections
            .iter()
            .enumerate()
            .flat_map(|(index, section)| {
                section.lines.iter().map(move |(&number, line)| (worth(line), index, number as usize))
            })
            .collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut shown = vec![BTreeSet::new(); self.sections.len()];
        for (_, index, number) in ranked.into_iter().take(room.unwrap_or(usize::MAX)) {
            shown[index].extend(fold::around(number));
        }
        let fold = |(section, shown): (&Section, BTreeSet<usize>)| {
            let (Some(&last), false) = (section.lines.keys().next_back(), shown.is_empty()) else {
                return Vec::new();
            };
            let end = fold::around(last as usize).end;
            let first = (section.first as usize).max(end.saturating_sub(LONGEST_FUNCTION));
            let whole = room.is_none_or(|room| end - first <= room);
            fold::stretches(first..end, |number| whole || number == first || shown.contains(&number))
        };
        self.sections.iter().zip(shown).map(fold).collect()
    }
}
