//! Gives each slot its x, so that edges run as straight down as the order allows.
//!
//! Each layer in turn moves as near to its neighbours as it can without overlap, which is an isotonic
//! regression. Weighting every edge by the inverse of its slant makes the sum of slants smallest, rather
//! than that of their squares: many edges come out exactly vertical, and heavy ones first.

use super::Grid;

const SWEEPS: usize = 200;
/// A slant below this many pixels counts as none. It starts wide, so that early sweeps can move far.
const FIRST_TOLERANCE: f64 = 400.0;
const LAST_TOLERANCE: f64 = 1.0;
/// Draws every slot gently to the middle, so that light branches do not widen the picture.
const GRAVITY: f64 = 0.0002;

/// Sets every slot's `x`, and returns the width.
pub(super) fn place(grid: &mut Grid) -> f64 {
    for sweep in 0..SWEEPS {
        let tolerance =
            FIRST_TOLERANCE * (LAST_TOLERANCE / FIRST_TOLERANCE).powf(sweep as f64 / SWEEPS as f64);
        for step in 0..grid.layers.len() {
            let layer = if sweep % 2 == 0 { step } else { grid.layers.len() - 1 - step };
            settle(grid, layer, tolerance);
        }
    }
    let start = grid.slots.iter().map(|slot| slot.x - slot.left).reduce(f64::min).unwrap_or(0.0);
    grid.slots.iter_mut().for_each(|slot| slot.x -= start);
    grid.slots.iter().map(|slot| slot.x + slot.right).fold(0.0, f64::max)
}

/// Slots that touch each other and move as one.
struct Pool {
    slots: usize,
    pull: f64,
    /// The sum of pull times wanted shift.
    moment: f64,
}

fn settle(Grid { slots, layers }: &mut Grid, layer: usize, tolerance: f64) {
    let (mut pools, mut packed, mut edge) = (Vec::<Pool>::new(), Vec::new(), 0.0);
    for slot in layers[layer].iter().map(|&id| &slots[id]) {
        // Where the slot would be with the layer packed tight from 0. Shifts from there must not fall.
        let tight = edge + slot.left;
        edge = tight + slot.right;
        packed.push(tight);
        let mut pool = Pool { slots: 1, pull: GRAVITY, moment: -GRAVITY * tight };
        for &(other, pull) in slot.up.iter().chain(&slot.down) {
            let pull = pull / (slots[other].x - slot.x).abs().max(tolerance);
            pool.pull += pull;
            pool.moment += pull * (slots[other].x - tight);
        }
        while let Some(last) = pools.pop_if(|last| last.moment / last.pull > pool.moment / pool.pull) {
            pool = Pool {
                slots: last.slots + pool.slots,
                pull: last.pull + pool.pull,
                moment: last.moment + pool.moment,
            };
        }
        pools.push(pool);
    }
    let shifts = pools.iter().flat_map(|pool| std::iter::repeat_n(pool.moment / pool.pull, pool.slots));
    for ((&id, tight), shift) in layers[layer].iter().zip(packed).zip(shifts) {
        slots[id].x = tight + shift;
    }
}
