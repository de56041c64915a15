//! The branch model. It is simpler than any current processor's, so it marks the branches that are hard.
//!
//! A conditional branch is predicted by a two-bit counter, chosen by its address and the last few outcomes.
//! An indirect one is predicted to go where it last went. Returns are taken to be always right.

const COUNTER_BITS: u32 = 14;
const HISTORY_BITS: u32 = 7;
const TARGETS: usize = 1 << 9;
/// The highest value of a counter. From half of that on, it predicts "taken".
const SURE: u8 = 3;

/// The last outcomes, shifted to where they enter the choice of a counter.
#[derive(Clone, Copy, Default)]
pub struct History(u64);

pub struct Predictor {
    counters: [u8; 1 << COUNTER_BITS],
    targets: [u64; TARGETS],
}

impl Predictor {
    pub fn new() -> Self {
        Self { counters: [0; _], targets: [0; _] }
    }

    /// Learns the outcome of a conditional branch, and says whether it was a surprise.
    #[inline(always)]
    pub fn misses_condition(&mut self, History(history): &mut History, address: u64, taken: bool) -> bool {
        let counter = &mut self.counters[(address ^ *history) as usize % (1 << COUNTER_BITS)];
        let before = *counter;
        *counter = if taken { before + u8::from(before < SURE) } else { before.saturating_sub(1) };
        *history = *history << 1 | u64::from(taken) << (COUNTER_BITS - HISTORY_BITS);
        (before > SURE / 2) != taken
    }

    /// Learns the address that an indirect branch has gone to, and says whether it was a surprise.
    #[inline(always)]
    pub fn misses_target(&mut self, address: u64, target: u64) -> bool {
        std::mem::replace(&mut self.targets[address as usize % TARGETS], target) != target
    }
}
