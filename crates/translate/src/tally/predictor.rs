//! The branch model. It is simpler than any current processor's, so it marks the branches that are hard.
//!
//! A conditional branch is predicted by a two-bit counter, chosen by its address and the last few outcomes.
//! An indirect one is predicted to go where it last went. Returns are taken to be always right.

const COUNTER_BITS: u32 = 14;
const HISTORY_BITS: u32 = 7;
const TARGETS: usize = 1 << 9;
/// What a counter becomes, by its value and the outcome. From 2 on it predicts "taken".
const LEARNED: [u8; 8] = [0, 1, 0, 2, 1, 3, 2, 3];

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
    pub fn misses_condition(&mut self, History(history): &mut History, address: u16, taken: bool) -> bool {
        let (counter, taken) = (
            &mut self.counters[(u64::from(address) ^ *history) as usize % (1 << COUNTER_BITS)],
            u64::from(taken),
        );
        let before = u64::from(*counter);
        *counter = LEARNED[(2 * before + taken) as usize % LEARNED.len()];
        *history = *history << 1 | taken << (COUNTER_BITS - HISTORY_BITS);
        before / 2 != taken
    }

    /// Learns the address that an indirect branch has gone to, and says whether it was a surprise.
    #[inline(always)]
    pub fn misses_target(&mut self, address: u64, target: u64) -> bool {
        std::mem::replace(&mut self.targets[address as usize % TARGETS], target) != target
    }
}
