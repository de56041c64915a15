//! Draws jumps as arrows in a gutter.

/// More arrows side by side than this are of no help. The shortest get the room.
const MAX_LANES: usize = 5;

const UP: usize = 1;
const DOWN: usize = 2;
const LEFT: usize = 4;
const RIGHT: usize = 8;
/// The character that joins the directions whose bits are in its index.
const JOINTS: [char; 16] = [' ', '│', '│', '│', '─', '╯', '╮', '┤', '─', '╰', '╭', '├', '─', '┴', '┬', '┼'];

/// The gutter of each of `rows` rows, for jumps given as the rows of their source and target.
pub(crate) fn draw(rows: usize, mut jumps: Vec<(usize, usize)>) -> Vec<String> {
    jumps.sort_by_key(|&(from, to)| from.abs_diff(to));
    // Lane 0 is next to the instructions. Jumps to one row share a lane.
    let mut bound_for = vec![[None; MAX_LANES]; rows];
    let (mut joints, mut ends) = (vec![[0; MAX_LANES]; rows], vec![' '; rows]);
    let mut lanes = 0;
    for (from, to) in jumps {
        let (top, bottom) = (from.min(to), from.max(to));
        let is_free = |&lane: &usize| {
            bound_for[top..=bottom].iter().all(|row| row[lane].is_none_or(|other| other == to))
        };
        let Some(lane) = (0..MAX_LANES).find(is_free) else { continue };
        lanes = lanes.max(lane + 1);
        for row in top..=bottom {
            bound_for[row][lane] = Some(to);
            joints[row][lane] |= if row > top { UP } else { 0 } | if row < bottom { DOWN } else { 0 };
        }
        for row in [from, to] {
            joints[row][lane] |= RIGHT;
            joints[row][..lane].iter_mut().for_each(|joint| *joint |= LEFT | RIGHT);
        }
        ends[from] = if ends[from] == ' ' { '─' } else { ends[from] };
        ends[to] = '▸';
    }
    let gutter = |(joints, end): (&[usize; MAX_LANES], char)| {
        joints[..lanes].iter().rev().map(|&joint| JOINTS[joint]).chain((lanes > 0).then_some(end)).collect()
    };
    joints.iter().zip(ends).map(gutter).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shorter_jump_gets_the_inner_lane() {
        assert_eq!(draw(5, vec![(0, 4), (3, 1)]), ["╭──", "│╭▸", "││ ", "│╰─", "╰─▸"]);
    }
}
