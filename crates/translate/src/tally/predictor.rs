//! The branch model. It is simpler than any current processor's, so it marks the branches that are hard.
//!
//! A conditional branch is predicted by a two-bit counter, chosen by its address and the last few outcomes.
//! An indirect one is predicted to go where it last went. Returns are taken to be always right.

const COUNTERS: usize = 1 << 14;
const HISTORY_BITS: u32 = 7;
const TARGETS: usize = 1 << 9;
const SURELY_TAKEN: u8 = 3;

pub struct Predictor {
    counters: [u8; COUNTERS],
    history: usize,
    targets: [u64; TARGETS],
}

impl Predictor {
    pub fn new() -> Self {
        Self { counters: [0; COUNTERS], history: 0, targets: [0; TARGETS] }
    }

    /// Learns the outcome of a conditional branch, and says whether it was a surprise.
    #[inline(always)]
    pub fn misses_condition(&mut self, address: u64, taken: bool) -> bool {
        let recent = self.history % (1 << HISTORY_BITS);
        let counter = &mut self.counters[(address as usize ^ recent << HISTORY_BITS) % COUNTERS];
        let predicted = *counter > SURELY_TAKEN / 2;
        *counter = (*counter + 2 * u8::from(taken)).saturating_sub(1).min(SURELY_TAKEN);
        self.history = recent << 1 | usize::from(taken);
        predicted != taken
    }

    /// Learns the target of an indirect branch, and says whether it was a surprise.
    #[inline(always)]
    pub fn misses_target(&mut self, address: u64, target: u64) -> bool {
        std::mem::replace(&mut self.targets[address as usize % TARGETS], target) != target
    }
}
