//! Places a directed graph in layers, after Sugiyama.
//!
//! Boxes get a rank, so that edges point down where no cycle forbids it. Between two ranks lies a layer
//! for labels. An edge owns a slot in every layer that it crosses, and runs straight down through it; it
//! bends only between layers, where there is nothing else. So no line or label can touch a box or a label.

mod order;
mod place;
mod rank;
mod route;

/// The free space beside a box, a label or a line. Neighbours are twice that apart.
const CLEARANCE: f64 = 6.0;
/// How far an edge from a box to itself swings out to the right.
const LOOP_REACH: f64 = 22.0;
/// How much more the heaviest edge counts than the lightest, for crossings and for straightness.
const HEAVY_PULL: f64 = 12.0;

/// A position in pixels, from the top left.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    /// To the right.
    pub x: f64,
    /// Downwards.
    pub y: f64,
}

/// A size in pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    /// From left to right.
    pub width: f64,
    /// From top to bottom.
    pub height: f64,
}

/// An edge to be placed. Where a cycle must be broken, earlier edges keep pointing down.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    /// The box that it leaves.
    pub from: usize,
    /// The box that it enters.
    pub to: usize,
    /// Its importance, from 0 to 1.
    pub weight: f64,
    /// The width of its line.
    pub thickness: f64,
    /// The room that its label needs.
    pub label: Size,
}

/// Where an edge runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Route {
    /// A point on the box that it leaves, then three points for each cubic Bézier segment.
    pub curve: Vec<Point>,
    /// The point of its arrowhead, on the box that it enters. The head's base is the curve's end.
    pub tip: Point,
    /// The top left corner of its label.
    pub label: Point,
}

/// Where everything goes.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// The room that it all takes.
    pub size: Size,
    /// The top left corner of each box.
    pub boxes: Vec<Point>,
    /// The route of each link.
    pub routes: Vec<Route>,
}

/// A box, or the passage of an edge through a layer. The first slots are the boxes.
#[derive(Clone, Default)]
struct Slot {
    layer: usize,
    /// The room that it takes on each side of `x`.
    left: f64,
    right: f64,
    height: f64,
    x: f64,
    /// The slots joined to it in the layers above and below, each with the edge's pull.
    up: Vec<(usize, f64)>,
    down: Vec<(usize, f64)>,
}

/// Slots, and their order in each layer.
struct Grid {
    slots: Vec<Slot>,
    layers: Vec<Vec<usize>>,
}

/// The slots of one edge from top to bottom, and the one that holds its label. A loop has one slot.
struct Track {
    slots: Vec<usize>,
    label: usize,
}

impl Layout {
    /// Places boxes of these sizes and the links between them.
    pub fn new(boxes: &[Size], links: &[Link]) -> Self {
        let ranks = rank::ranks(boxes.len(), links);
        let slot = |(size, rank): (&Size, &usize)| {
            let half = size.width / 2.0 + CLEARANCE;
            Slot { layer: 2 * rank, left: half, right: half, height: size.height, ..Slot::default() }
        };
        let mut slots: Vec<_> = boxes.iter().zip(&ranks).map(slot).collect();
        let tracks: Vec<_> = links.iter().map(|link| lay_track(&mut slots, link)).collect();
        let mut grid = order::arrange(slots);
        let width = place::place(&mut grid);
        route::finish(&grid, width, boxes, links, &tracks)
    }
}

fn lay_track(slots: &mut Vec<Slot>, link: &Link) -> Track {
    if link.from == link.to {
        slots[link.from].right += LOOP_REACH + CLEARANCE + link.thickness + link.label.width;
        return Track { slots: vec![link.from], label: link.from };
    }
    let mut ends = [link.from, link.to];
    ends.sort_by_key(|&end| slots[end].layer);
    let half = link.thickness / 2.0 + CLEARANCE;
    let mut track = vec![ends[0]];
    for layer in slots[ends[0]].layer + 1..slots[ends[1]].layer {
        track.push(slots.len());
        slots.push(Slot { layer, left: half, right: half, ..Slot::default() });
    }
    track.push(ends[1]);
    let label = if ends[0] == link.from { track[1] } else { track[track.len() - 2] };
    slots[label].right += link.label.width;
    slots[label].height = link.label.height;
    let pull = 1.0 + HEAVY_PULL * link.weight;
    for pair in track.windows(2) {
        slots[pair[0]].down.push((pair[1], pull));
        slots[pair[1]].up.push((pair[0], pull));
    }
    Track { slots: track, label }
}
