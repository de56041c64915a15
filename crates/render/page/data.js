// Unpacks the data that `src/page/` writes. Ids are positions in the tables, and -1 is none.

/**
 * @typedef {{text: string, marker: string | null, share: number | null}} Gap
 * @typedef {{name: string, label: string, module: number, file: number, line: number}} FunctionEntry
 * @typedef {{name: string, id: number, process: number, busy: number}} Thread
 * @typedef {{longest: number, threads: number, call: string | null, path: string[]}} Wait
 * @typedef {[x: number, y: number]} Point
 * @typedef {[before: number, after: number, verdict: string]} Change
 * @typedef {[name: string, depth: number, extent: number, change: Change]} ChangedPath
 * @typedef {{name: string, label: string, module: string, inclusive: Change, own: Change}} ChangedFunction
 */

/**
 * @typedef {object} Metric
 * @property {string} name
 * @property {string} unit
 * @property {boolean} exact
 * @property {boolean} hasStacks Without them, a sample is one location, and arcs give the rest.
 * @property {string | null} role `executions`, `calls`, or the name of a kind of miss.
 * @property {Gap[]} gaps
 * @property {Wait[]} waits Only wall time has them.
 * @property {Graph | null} graph
 */

/**
 * @typedef {object} Run
 * @property {string} command
 * @property {string} sampler
 * @property {number} frequency
 * @property {number} started Nanoseconds since 1970, or 0.
 * @property {number} duration
 * @property {boolean} timed
 * @property {string | null} ending
 * @property {number | null} cpu
 */

/**
 * @typedef {object} Listing The code of one out-of-line function. Each array has one entry an instruction.
 * @property {number} host
 * @property {number[]} lengths
 * @property {string[]} mnemonics
 * @property {string[]} operands
 * @property {(number | null)[]} jumps
 * @property {number[]} branches 1 for a conditional branch.
 * @property {[id: number, file: number, line: number][][]} frames The host, then what is inlined into it.
 * @property {string[]} arrows The gutter, in box-drawing characters.
 */

/**
 * @typedef {object} Graph
 * @property {Point} size
 * @property {number} omitted
 * @property {{function: number, label: string, corner: Point, size: Point}[]} nodes
 * @property {{from: number, to: number, direct: boolean, curve: Point[], tip: Point, label: Point}[]} edges
 */

/**
 * @typedef {object} Comparison
 * @property {number} metric
 * @property {string[]} states The choices of a state that it is for.
 * @property {Change} total
 * @property {Gap[]} gaps
 * @property {ChangedFunction[]} rows
 * @property {ChangedPath[] | null} tree Each path, followed by those that continue it.
 * @property {ChangedPath[] | null} invertedTree
 */

/**
 * @typedef {object} Tables
 * @property {Run} run
 * @property {string} filters The flags that narrowed the profile before it went into the page.
 * @property {string[]} groupings What the table's rows can stand for.
 * @property {boolean} hasJumps
 * @property {[name: string, short: string][]} misses The kinds that were simulated.
 * @property {[bound: number, count: number, bytes: number][]} sizes Those with the same bound add up.
 * @property {string} returningCalls Why a file's or a module's total may be too large without stacks.
 * @property {string} unlabelled The value of a label that a process does not have.
 * @property {string} noSource The name for code that has no file.
 * @property {number} firstMetric
 * @property {Metric[]} metrics
 * @property {string[]} modules
 * @property {string[]} files
 * @property {FunctionEntry[]} functions
 * @property {{name: string, id: number, labels: [key: string, value: string][]}[]} processes
 * @property {Thread[]} threads
 * @property {{name: string, activity: string, call: string | null}[]} states
 * @property {Listing[]} listings
 * @property {{files: Record<number, [first: number, lines: string[]][]>, gaps: Gap[]}} source
 * @property {{name: string, cases: Comparison[]} | null} comparison
 */

/**
 * @typedef {object} Frames The frames of each location in turn, outermost first.
 * @property {Int32Array} function
 * @property {Int32Array} file
 * @property {Float64Array} line
 * @property {Int32Array} module
 * @property {Int32Array} inlined 1 if it is inlined into the frame before.
 * @property {Int32Array} instruction A position among the instructions of all listings.
 */

/**
 * @typedef {object} Tree The stacks, with a node for each frame, in depth-first order.
 * @property {Int32Array} frame
 * @property {Int32Array} parent
 * @property {Int32Array} end The first node that is not under this one.
 * @property {Int32Array} before How many sampled stacks end at earlier nodes. It has one more entry.
 * @property {Int32Array} leaves The node at which each sampled stack ends.
 */

/**
 * @typedef {object} Samples They are in order of thread, then of time.
 * @property {number[]} starts Where each thread's samples begin, and where the last one's end.
 * @property {Int32Array} stack A position in the tree's `leaves`.
 * @property {Int32Array} state
 * @property {Float64Array} observations
 * @property {Float64Array} time
 * @property {Float64Array[]} values One column a metric.
 * @property {Float64Array | undefined} lengths How long each lasts, if the profile has wall time.
 */

/**
 * @typedef {object} Calls What a counted profile has in place of stacks. A thread of -1 is any.
 * @property {{frame: Int32Array, callee: Int32Array, thread: Int32Array, calls: Float64Array, values: Float64Array[]}} arcs
 *   Each starts at the innermost frame of a location.
 * @property {{function: Int32Array, thread: Int32Array, values: Float64Array[]}} totals
 * @property {Int32Array} cycles For each function, a number that it shares with all that it leads to and is reached from.
 * @property {{instruction: Int32Array, thread: Int32Array, taken: Float64Array}} jumps
 */

/**
 * @typedef {object} Memory The snapshots, in order of time.
 * @property {Float64Array} time
 * @property {Float64Array} resident
 * @property {Float64Array} mapped
 * @property {number[]} starts Where each one's holders begin, and where the last one's end.
 * @property {Int32Array} stack A position in the tree's `leaves`, for each holder.
 * @property {Float64Array} bytes
 * @property {Int32Array} sites For each of the `leaves`, the function that is charged for its memory.
 */

/**
 * @typedef {Tables & Calls & {frames: Frames, tree: Tree, samples: Samples, memory: Memory, span: [number, number]}} Profile
 */

/** Reads columns of LEB128 numbers. */
class Reader {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  /**
   * @template {Int32Array | Float64Array} T
   * @param {T} output
   * @param {number} offset It is added to each number.
   */
  fill(output, offset) {
    const { bytes } = this;
    let { at } = this;
    for (let index = 0; index < output.length; index++) {
      let byte = bytes[at++];
      let value = byte & 0x7f;
      for (let scale = 0x80; byte >= 0x80; scale *= 0x80) {
        byte = bytes[at++];
        value += (byte & 0x7f) * scale;
      }
      output[index] = value + offset;
    }
    this.at = at;
    return output;
  }

  length() {
    return this.fill(new Int32Array(1), 0)[0];
  }

  ids(offset = 0) {
    return this.fill(new Int32Array(this.length()), offset);
  }

  numbers() {
    return this.fill(new Float64Array(this.length()), 0);
  }

  /** Reads lengths, and returns where each stretch starts and where the last one ends. */
  starts() {
    const starts = [0];
    this.ids().forEach((count, at) => starts.push(starts[at] + count));
    return starts;
  }
}

/**
 * @param {string} base64
 * @returns {Uint8Array<ArrayBuffer>}
 */
function decode(base64) {
  // Only recent browsers have this, and it is many times faster.
  const { fromBase64 } = /** @type {{fromBase64?: typeof decode}} */ (Uint8Array);
  if (fromBase64) return fromBase64(base64);
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

/** @param {string} base64 */
function inflate(base64) {
  return new Response(new Response(decode(base64)).body?.pipeThrough(new DecompressionStream("deflate")));
}

/**
 * @param {Int32Array} frame
 * @param {Int32Array} steps Twice the climb before each node, plus 1 if a sampled stack ends there.
 * @returns {Tree}
 */
function growTree(frame, steps) {
  const count = frame.length;
  const [parent, leaves] = [new Int32Array(count), new Int32Array(count)];
  const end = new Int32Array(count).fill(count);
  const before = new Int32Array(count + 1);
  let stacks = 0;
  for (let node = 0; node < count; node++) {
    let above = node - 1;
    for (let climb = steps[node] >> 1; climb > 0; climb--) {
      end[above] = node;
      above = parent[above];
    }
    parent[node] = above;
    if (steps[node] & 1) leaves[stacks++] = node;
    before[node + 1] = stacks;
  }
  return { frame, parent, end, before, leaves: leaves.slice(0, stacks) };
}

/**
 * Turns each thread's steps in time into times, and returns when the first sample starts and the last ends.
 * @param {Samples} samples
 * @returns {[number, number]}
 */
function accumulateTimes({ starts, time, lengths }) {
  let [first, last] = [Infinity, 1];
  for (let thread = 0; thread + 1 < starts.length; thread++) {
    for (let index = starts[thread], end = starts[thread + 1], now = 0; index < end; index++) {
      time[index] = now += time[index];
      first = Math.min(first, now);
      last = Math.max(last, now + (lengths ? Math.max(lengths[index], 1) : 1));
    }
  }
  return [Math.min(first, last - 1), last];
}

/**
 * @param {string} packedTables
 * @param {string} packedColumns
 * @returns {Promise<Profile>}
 */
export async function unpack(packedTables, packedColumns) {
  /** @type {[Tables, ArrayBuffer]} */
  const [tables, columns] = await Promise.all([
    inflate(packedTables).json(),
    inflate(packedColumns).arrayBuffer(),
  ]);
  const read = new Reader(new Uint8Array(columns));
  const frames = {
    function: read.ids(),
    file: read.ids(-1),
    line: read.numbers(),
    module: read.ids(-1),
    inlined: read.ids(),
    instruction: read.ids(-1),
  };
  const tree = growTree(read.ids(), read.ids());
  const starts = read.starts();
  const [stack, state, observations, time] = [read.ids(), read.ids(), read.numbers(), read.numbers()];
  const readValues = () => tables.metrics.map(() => read.numbers());
  const values = readValues();
  const lengths = values[tables.metrics.findIndex((metric) => metric.name === "wall")];
  const samples = { starts, stack, state, observations, time, values, lengths };
  const calls = {
    arcs: {
      frame: read.ids(),
      callee: read.ids(),
      thread: read.ids(-1),
      calls: read.numbers(),
      values: readValues(),
    },
    totals: { function: read.ids(), thread: read.ids(-1), values: readValues() },
    cycles: read.ids(),
    jumps: { instruction: read.ids(), thread: read.ids(-1), taken: read.numbers() },
  };
  const memory = {
    time: read.numbers(),
    resident: read.numbers(),
    mapped: read.numbers(),
    starts: read.starts(),
    stack: read.ids(),
    bytes: read.numbers(),
    sites: read.ids(),
  };
  return { ...tables, ...calls, frames, tree, samples, memory, span: accumulateTimes(samples) };
}
