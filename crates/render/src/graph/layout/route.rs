//! Gives each layer its y, and turns each edge's slots into a curve.

use super::{CLEARANCE, Grid, LOOP_REACH, Layout, Link, Point, Route, Size, Slot, Track};

/// The space between two layers is at least this, and grows with the widest bend in it.
const LEAST_GAP: f64 = 14.0;
const MOST_GAP: f64 = 64.0;
const GAP_PER_SLANT: f64 = 0.1;
/// The length of an arrowhead on a hairline. It grows with the line.
const ARROW: f64 = 7.0;

/// The top and bottom of a layer.
#[derive(Clone, Copy)]
struct Band {
    top: f64,
    bottom: f64,
}

fn arrow_length(link: &Link) -> f64 {
    ARROW + link.thickness
}

pub(super) fn finish(grid: &Grid, width: f64, boxes: &[Size], links: &[Link], tracks: &[Track]) -> Layout {
    let bands = bands(grid, links.iter().map(arrow_length).fold(0.0, f64::max));
    let corner = |(slot, size): (&Slot, &Size)| {
        let Band { top, bottom } = bands[slot.layer];
        Point { x: slot.x - size.width / 2.0, y: (top + bottom - size.height) / 2.0 }
    };
    let corners: Vec<_> = grid.slots.iter().zip(boxes).map(corner).collect();
    let ports = ports(grid, boxes, links, tracks);
    let route = |((link, track), ports): ((&Link, &Track), [f64; 2])| {
        let [upper, passages @ .., lower] = &track.slots[..] else {
            return around(link, corners[link.from], boxes[link.from]);
        };
        // Pairs of points between which the line is vertical; from one pair to the next it bends.
        let mut points = vec![
            Point { x: ports[0], y: corners[*upper].y + boxes[*upper].height },
            Point { x: ports[0], y: bands[grid.slots[*upper].layer].bottom },
        ];
        for slot in passages.iter().map(|&id| &grid.slots[id]) {
            points.extend([bands[slot.layer].top, bands[slot.layer].bottom].map(|y| Point { x: slot.x, y }));
        }
        points.extend(
            [bands[grid.slots[*lower].layer].top, corners[*lower].y].map(|y| Point { x: ports[1], y }),
        );
        let downwards = *upper == link.from;
        if !downwards {
            points.reverse();
        }
        let last = points.len() - 1;
        let tip = points[last];
        points[last].y -= if downwards { arrow_length(link) } else { -arrow_length(link) };
        let [bend, base] = [points[last - 1].y, points[last].y];
        points[last - 1].y = if downwards { bend.min(base) } else { bend.max(base) };
        let holder = &grid.slots[track.label];
        let label =
            Point { x: holder.x + link.thickness / 2.0 + CLEARANCE / 2.0, y: bands[holder.layer].top };
        Route { curve: smooth(&points), tip, label }
    };
    let routes = links.iter().zip(tracks).zip(ports).map(route).collect();
    let height = bands.last().map_or(0.0, |band| band.bottom);
    Layout { size: Size { width, height }, boxes: corners, routes }
}

fn bands(grid: &Grid, arrow: f64) -> Vec<Band> {
    let mut top = 0.0;
    let band = |(index, layer): (usize, &Vec<usize>)| {
        let slots = || layer.iter().map(|&id| &grid.slots[id]);
        let band = Band { top, bottom: top + slots().map(|slot| slot.height).fold(0.0, f64::max) };
        let slants =
            slots().flat_map(|slot| slot.down.iter().map(|&(lower, _)| (grid.slots[lower].x - slot.x).abs()));
        let gap = (slants.fold(0.0, f64::max) * GAP_PER_SLANT).clamp(LEAST_GAP, MOST_GAP);
        // Most arrowheads lie just above the boxes, and the few below them fit the plain gap.
        top = band.bottom + if index % 2 == 1 { gap + arrow } else { gap.max(arrow) };
        band
    };
    grid.layers.iter().enumerate().map(band).collect()
}

/// The x at which each edge meets its upper and its lower box: towards where it heads, apart from others.
fn ports(grid: &Grid, boxes: &[Size], links: &[Link], tracks: &[Track]) -> Vec<[f64; 2]> {
    let mut sides = vec![[Vec::new(), Vec::new()]; boxes.len()];
    for (index, Track { slots, .. }) in tracks.iter().enumerate().filter(|(_, track)| track.slots.len() > 1) {
        let last = slots.len() - 1;
        sides[slots[0]][0].push((grid.slots[slots[1]].x, index));
        sides[slots[last]][1].push((grid.slots[slots[last - 1]].x, index));
    }
    let mut ports = vec![[0.0; 2]; links.len()];
    for ((sides, size), slot) in sides.iter_mut().zip(boxes).zip(&grid.slots) {
        for (end, edges) in sides.iter_mut().enumerate() {
            edges.sort_by(|a, b| a.0.total_cmp(&b.0));
            let wanted = |index: usize| arrow_length(&links[index]) + CLEARANCE / 2.0;
            let needed: f64 = edges.iter().map(|&(_, index)| wanted(index)).sum();
            let room = size.width - CLEARANCE;
            let squeeze = (room / needed).min(1.0);
            let (mut free_from, mut reserved) = (slot.x - room / 2.0, needed * squeeze);
            for &(heading, index) in edges.iter() {
                let width = wanted(index) * squeeze;
                let start = (heading - width / 2.0).min(slot.x + room / 2.0 - reserved).max(free_from);
                ports[index][end] = start + width / 2.0;
                (free_from, reserved) = (start + width, reserved - width);
            }
        }
    }
    ports
}

/// Joins points by segments that leave and arrive vertically.
fn smooth(points: &[Point]) -> Vec<Point> {
    let segments = points.windows(2).filter(|pair| pair[0] != pair[1]).flat_map(|pair| {
        let y = f64::midpoint(pair[0].y, pair[1].y);
        [Point { y, ..pair[0] }, Point { y, ..pair[1] }, pair[1]]
    });
    points.iter().copied().take(1).chain(segments).collect()
}

/// An edge from a box to itself, on its right.
fn around(link: &Link, corner: Point, size: Size) -> Route {
    let (side, middle, spread) = (corner.x + size.width, corner.y + size.height / 2.0, size.height / 4.0);
    let at = |out: f64, y: f64| Point { x: side + out, y };
    let (leaves, enters) = (middle - spread, middle + spread);
    Route {
        curve: vec![
            at(0.0, leaves),
            at(LOOP_REACH, leaves),
            at(LOOP_REACH + CLEARANCE, enters),
            at(arrow_length(link), enters),
        ],
        tip: at(0.0, enters),
        label: at(LOOP_REACH + CLEARANCE / 2.0 + link.thickness, middle - link.label.height / 2.0),
    }
}
