// Where one object has been, read from earlier frames, and what was predicted for it then.

const TRAIL_FRAMES = 30;

/** What a frame knows of the object in a row. */
function fixOf(traffic, row, timeS) {
  return { ...traffic.point(row), timeS, seenS: timeS - traffic.ageS[row], path: traffic.path(row), routes: traffic.routes(row) };
}

class Trail {
  /** By a frame's time, the object's fix, or null if it was absent. */
  #fixes = new Map();

  constructor(id) {
    this.id = id;
  }

  note(traffic, timeS) {
    const row = traffic.ids.indexOf(this.id);
    this.#fixes.set(timeS, row < 0 ? null : fixOf(traffic, row, timeS));
  }

  /** Reads `[time, packed]` frames from the last one back, and yields after each that was new. */
  async* read(frames, unitsPerDegree) {
    for (const timeS of this.#fixes.keys()) if (timeS < frames[0][0]) this.#fixes.delete(timeS);
    let behind = 0;
    for (const [timeS, packed] of frames.toReversed()) {
      if (!this.#fixes.has(timeS)) yield this.note(new Traffic((await unpack(packed)).traffic, unitsPerDegree), timeS);
      if ((behind || this.#fixes.get(timeS)) && ++behind === TRAIL_FRAMES) return;
    }
  }

  /** Its last unbroken run of fixes in these frames, oldest first. */
  fixes(frames) {
    const all = frames.map(([timeS]) => this.#fixes.get(timeS)), last = all.findLastIndex((fix) => fix !== null);
    const first = all.slice(0, last + 1).findLastIndex((fix) => !fix) + 1;
    return all.slice(Math.max(first, last + 1 - TRAIL_FRAMES), last + 1);
  }
}

/** The oldest prediction with a step at the last fix's time, as `{ madeS, path }` up to that step. */
function predictionOf(fixes, intervalS) {
  for (const { timeS, path } of fixes.slice(0, -1)) {
    const step = path.findIndex(({ ticks }) => timeS + ticks * intervalS === fixes.at(-1).timeS);
    if (step > 0) return { madeS: timeS, path: path.slice(0, step + 1) };
  }
  return null;
}
