//! Gives each box a rank, so that edges point down and stay short.

use super::Link;

/// The rank of each box. The two ends of a link never share one, unless they are the same box.
pub(super) fn ranks(boxes: usize, links: &[Link]) -> Vec<usize> {
    let (mut above, mut below) = (vec![Vec::new(); boxes], vec![Vec::new(); boxes]);
    for link in links.iter().filter(|link| link.from != link.to) {
        let closes_cycle = reaches(&below, link.to, link.from);
        let (upper, lower) = if closes_cycle { (link.to, link.from) } else { (link.from, link.to) };
        below[upper].push(lower);
        above[lower].push(upper);
    }
    let (mut ranks, mut waiting): (_, Vec<_>) = (vec![0; boxes], above.iter().map(Vec::len).collect());
    let mut sorted: Vec<_> = (0..boxes).filter(|&node| waiting[node] == 0).collect();
    let mut done = 0;
    while let Some(&node) = sorted.get(done) {
        for &lower in &below[node] {
            ranks[lower] = ranks[lower].max(ranks[node] + 1);
            waiting[lower] -= 1;
            sorted.extend((waiting[lower] == 0).then_some(lower));
        }
        done += 1;
    }
    // Every box is now as high as it can be. One with more edges below than above does better lower down.
    for &node in sorted.iter().rev().filter(|&&node| below[node].len() > above[node].len()) {
        ranks[node] = below[node].iter().map(|&lower| ranks[lower] - 1).min().unwrap_or(0);
    }
    ranks
}

fn reaches(below: &[Vec<usize>], from: usize, to: usize) -> bool {
    let (mut seen, mut pending) = (vec![false; below.len()], vec![from]);
    while let Some(node) = pending.pop() {
        if !std::mem::replace(&mut seen[node], true) {
            pending.extend(&below[node]);
        }
    }
    seen[to]
}
