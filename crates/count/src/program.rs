//! The definitions of one program, from its `exec` or `fork` to its end.

use std::io;

use dwell_binary::unwind::Mapping;
use dwell_profile::LocationId;
use dwell_translate::board::{Block, Board, Counter, Definition, Label, Place, Slot};

use crate::places::{Origin, Places};

pub struct Program {
    slot: Slot,
    pub label: Label,
    /// The bytes of its log that have been read.
    read: u64,
    modules: Vec<Origin>,
    /// Each counter, with the number of its first instruction.
    pub counters: Vec<(Counter, usize)>,
    instructions: usize,
    pub functions: Vec<Option<Place>>,
    /// The site and the target of each arc.
    pub arcs: Vec<(Option<Place>, Place)>,
}

impl Program {
    pub fn new(slot: Slot, label: Label) -> Self {
        let (read, modules, counters, instructions, functions, arcs) = Default::default();
        Self { slot, label, read, modules, counters, instructions, functions, arcs }
    }

    /// Reads the new definitions. Binaries are opened at once, since the program may soon delete them.
    pub fn update(&mut self, board: &Board, places: &mut Places) -> io::Result<()> {
        for definition in board.definitions(self.slot, &mut self.read)? {
            match definition {
                Definition::Module { path, inode, mapped: (start, end) } => {
                    let mapping = Mapping { start, end, offset: 0, inode, path: path.into() };
                    self.modules.push(places.open(self.label.pid, &mapping));
                }
                Definition::Counter(counter) => {
                    let first = self.instructions;
                    if let Counter::Block(block) | Counter::Iterations(block) = &counter {
                        self.instructions += block.lengths.len();
                    }
                    self.counters.push((counter, first));
                }
                Definition::Function(start) => self.functions.push(start),
                Definition::Arc { site, target } => self.arcs.push((site, target)),
            }
        }
        Ok(())
    }

    /// Frees the definitions. The next update reads them anew.
    pub fn unload(&mut self) {
        *self = Self::new(self.slot, self.label);
    }

    /// The instructions that one count of each counter stands for.
    pub fn lengths(&self) -> impl Iterator<Item = u64> {
        self.counters.iter().map(|(counter, _)| match counter {
            Counter::Block(block) | Counter::Iterations(block) => block.lengths.len() as u64,
            Counter::Prefix { instructions, .. } => (*instructions).into(),
            Counter::Edge(..) => 0,
        })
    }

    /// The block with this counter.
    pub fn block(&self, counter: u32) -> Option<&Block> {
        match &self.counters.get(counter as usize)?.0 {
            Counter::Block(block) => Some(block),
            _ => None,
        }
    }

    pub fn location(&self, place: Place, places: &mut Places) -> LocationId {
        let origin = place.module.and_then(|module| self.modules.get(module as usize));
        places.location(origin.copied().unwrap_or(Origin::GENERATED), place.address)
    }
}
