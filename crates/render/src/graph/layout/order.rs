//! Orders the slots of each layer so that few edges cross, and heavy ones least of all.

use super::{Grid, Slot};

const SWEEPS: usize = 24;
/// Neighbours are swapped in at most this many passes after each sweep.
const SWAP_PASSES: usize = 4;

/// Sweeps down and up, sorting each layer by the mean position of its neighbours, and keeps the best.
pub(super) fn arrange(slots: Vec<Slot>) -> Grid {
    let mut layers = depth_first(&slots);
    let mut positions = vec![0; slots.len()];
    layers.iter().for_each(|layer| number(layer, &mut positions));
    let mut best = (crossings(&slots, &layers, &positions), layers.clone());
    for sweep in 0..SWEEPS {
        let downwards = sweep % 2 == 0;
        for step in 0..layers.len() {
            let index = if downwards { step } else { layers.len() - 1 - step };
            sort_layer(&mut layers[index], &positions, |id| {
                if downwards { &slots[id].up } else { &slots[id].down }
            });
            number(&layers[index], &mut positions);
        }
        for _ in 0..SWAP_PASSES {
            layers.iter_mut().for_each(|layer| swap_neighbours(&slots, layer, &mut positions));
        }
        let cost = crossings(&slots, &layers, &positions);
        if cost < best.0 {
            best = (cost, layers.clone());
        }
    }
    Grid { slots, layers: best.1 }
}

/// The order of a depth-first walk, in which a tree has no crossings.
fn depth_first(slots: &[Slot]) -> Vec<Vec<usize>> {
    let mut layers = vec![Vec::new(); slots.iter().map(|slot| slot.layer + 1).max().unwrap_or(0)];
    let mut seen = vec![false; slots.len()];
    let mut pending: Vec<_> = (0..slots.len()).rev().filter(|&id| slots[id].up.is_empty()).collect();
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut seen[id], true) {
            layers[slots[id].layer].push(id);
            pending.extend(slots[id].down.iter().rev().map(|&(lower, _)| lower));
        }
    }
    layers
}

fn number(layer: &[usize], positions: &mut [usize]) {
    layer.iter().enumerate().for_each(|(position, &id)| positions[id] = position);
}

/// Slots without neighbours on that side keep their places.
fn sort_layer<'s>(
    layer: &mut [usize],
    positions: &[usize],
    neighbours: impl Fn(usize) -> &'s Vec<(usize, f64)>,
) {
    let mean = |id| {
        let sum: f64 = neighbours(id).iter().map(|&(other, pull)| positions[other] as f64 * pull).sum();
        sum / neighbours(id).iter().map(|(_, pull)| pull).sum::<f64>()
    };
    let places: Vec<_> = (0..layer.len()).filter(|&place| !neighbours(layer[place]).is_empty()).collect();
    let mut moving: Vec<_> = places.iter().map(|&place| (mean(layer[place]), layer[place])).collect();
    moving.sort_by(|a, b| a.0.total_cmp(&b.0));
    places.into_iter().zip(moving).for_each(|(place, (_, id))| layer[place] = id);
}

fn swap_neighbours(slots: &[Slot], layer: &mut [usize], positions: &mut [usize]) {
    for place in 1..layer.len() {
        let cost = |left: &Slot, right: &Slot| {
            crossed(&left.up, &right.up, positions) + crossed(&left.down, &right.down, positions)
        };
        let (left, right) = (layer[place - 1], layer[place]);
        if cost(&slots[right], &slots[left]) < cost(&slots[left], &slots[right]) {
            layer.swap(place - 1, place);
            positions.swap(left, right);
        }
    }
}

/// The cost of the crossings between the edges of one slot and those of a slot to its right.
fn crossed(left: &[(usize, f64)], right: &[(usize, f64)], positions: &[usize]) -> f64 {
    let pairs = left.iter().flat_map(|one| right.iter().map(move |other| (one, other)));
    pairs
        .filter(|(one, other)| positions[one.0] > positions[other.0])
        .map(|(one, other)| one.1 * other.1)
        .sum()
}

fn crossings(slots: &[Slot], layers: &[Vec<usize>], positions: &[usize]) -> f64 {
    let mut cost = 0.0;
    for layer in layers {
        for (place, &left) in layer.iter().enumerate() {
            for &right in &layer[place + 1..] {
                cost += crossed(&slots[left].down, &slots[right].down, positions);
            }
        }
    }
    cost
}
