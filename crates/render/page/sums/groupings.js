// What the rows of a table stand for. It follows `report.rs`.

/** @import { Profile } from "../data.js" */

/**
 * @typedef {object} Subject
 * @property {string} name In full, as `dwell report` has it.
 * @property {string} label
 * @property {string} module
 * @property {number} function
 * @property {number} file
 * @property {number} line
 */

/**
 * @typedef {object} Grouping
 * @property {Int32Array} keys The key of each frame.
 * @property {number} size
 * @property {(key: number) => Subject} subject
 */

/** The groupings that are read from stacks. */
export const CODE_GROUPINGS = ["function", "line", "file", "module"];
const NO_KEYS = new Int32Array(0);

/** @param {string} path */
export const fileName = (path) => path.slice(path.lastIndexOf("/") + 1);

/**
 * @param {string} name
 * @returns {Subject}
 */
const named = (name) => ({ name, label: name, module: "", function: -1, file: -1, line: 0 });

/**
 * Each process's value of a label.
 * @param {Profile} profile
 * @param {string} by `label:KEY`.
 */
const labelValues = ({ processes, unlabelled }, by) =>
  processes.map(({ labels }) => labels.find(([key]) => `label:${key}` === by)?.[1] ?? unlabelled);

/**
 * The key of each thread, in a grouping by thread, process or label.
 * @param {Profile} profile
 * @param {string} by
 */
export function keysOfThreads(profile, by) {
  const values = labelValues(profile, by);
  const keys = new Map([...new Set(values)].map((value, key) => [value, key]));
  return profile.threads.map(({ process }, thread) =>
    by === "thread" ? thread : by === "process" ? process : (keys.get(values[process]) ?? 0),
  );
}

/**
 * @param {Profile} profile
 * @param {string} by
 * @returns {Grouping}
 */
export function groupBy(profile, by) {
  const { frames, functions, files, modules } = profile;
  /** @type {(id: number) => Subject} */
  const ofFunction = (id) => ({
    ...functions[id],
    module: modules[functions[id].module] ?? "",
    function: id,
  });
  /**
   * A frame that has no identity is known by its function, whose id is then its key.
   * @param {(frame: number) => string | number | null} identity
   * @param {(frame: number) => Subject} describe It is given the first frame of an identity.
   * @returns {Grouping}
   */
  const ofFrames = (identity, describe) => {
    const known = new Map();
    /** @type {number[]} */
    const firsts = [];
    const keys = frames.function.map((id, frame) => {
      const found = identity(frame);
      if (found !== null && !known.has(found)) known.set(found, functions.length + firsts.push(frame) - 1);
      return known.get(found) ?? id;
    });
    /** @type {Subject[]} */
    const subjects = [];
    return {
      keys,
      size: functions.length + firsts.length,
      subject: (key) =>
        (subjects[key] ??=
          key < functions.length ? ofFunction(key) : describe(firsts[key - functions.length])),
    };
  };
  /** @type {(names: string[]) => Grouping} */
  const ofSamples = (names) => ({ keys: NO_KEYS, size: names.length, subject: (key) => named(names[key]) });
  /** @type {(frame: number) => Subject} */
  const ofFile = (frame) => {
    const file = frames.file[frame];
    if (file < 0) return { ...named(profile.noSource), module: modules[frames.module[frame]] };
    return { ...named(files[file]), label: fileName(files[file]), file };
  };
  switch (by) {
    case "line":
      return ofFrames(
        (frame) =>
          frames.file[frame] >= 0 && frames.line[frame] > 0
            ? `${frames.file[frame]}:${frames.line[frame]}`
            : null,
        (frame) => {
          const [{ name, label, file }, line] = [ofFile(frame), frames.line[frame]];
          return {
            ...ofFunction(frames.function[frame]),
            name: `${name}:${line}`,
            label: `${label}:${line}`,
            file,
            line,
          };
        },
      );
    case "file":
      return ofFrames((frame) => {
        if (frames.file[frame] >= 0) return frames.file[frame];
        return frames.module[frame] >= 0 ? files.length + frames.module[frame] : null;
      }, ofFile);
    case "module":
      return ofFrames(
        (frame) => (frames.module[frame] >= 0 ? frames.module[frame] : null),
        (frame) => ({ ...named(modules[frames.module[frame]]), module: modules[frames.module[frame]] }),
      );
    case "thread":
      return ofSamples(profile.threads.map(({ name, id }) => `${name} (${id})`));
    case "process":
      return ofSamples(profile.processes.map(({ name, id }) => `${name} (${id})`));
    case "state":
      return ofSamples(profile.states.map(({ name }) => name));
    case "function":
      return ofFrames(() => null, ofFile);
    default:
      return ofSamples([...new Set(labelValues(profile, by))]);
  }
}
