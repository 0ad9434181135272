// Where the labels of an axis go.

import { clock, clockWithSeconds, day, roundDuration } from "./format.js";

/** @typedef {[at: number, label: string]} Tick */

const MINUTE_MS = 60_000;
const DAY_MINUTES = 1440;
const STEP_SECONDS = [1, 2, 5, 10, 15, 30];
const STEP_MINUTES = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, DAY_MINUTES];

/**
 * Round values from zero to at least `most`.
 * @param {number} most
 */
export function valueTicks(most) {
  const rough = (most || 1) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  return Array.from({ length: Math.ceil((most || 1) / step) + 1 }, (_, at) => at * step);
}

/**
 * @param {number} from
 * @param {number} until
 * @param {number} stepMs
 */
function secondTicks(from, until, stepMs) {
  /** @type {Tick[]} */
  const ticks = [];
  for (let at = Math.ceil(from / stepMs) * stepMs; at <= until; at += stepMs)
    ticks.push([at, clockWithSeconds(at)]);
  return ticks;
}

/**
 * Round local times, at most `room` of them.
 * @param {number} from
 * @param {number} until
 * @param {number} room
 * @returns {Tick[]}
 */
export function timeTicks(from, until, room) {
  const least = (until - from) / MINUTE_MS / room;
  const seconds = STEP_SECONDS.find((step) => step >= 60 * least);
  if (seconds) return secondTicks(from, until, 1000 * seconds);
  const step =
    STEP_MINUTES.find((step) => step >= least) ?? Math.ceil(least / DAY_MINUTES) * DAY_MINUTES;
  const start = new Date(from);
  /** @type {Tick[]} */
  const ticks = [];
  // Counted on the local clock, so that the labels stay round when summer time begins or ends.
  for (let minutes = 0; ; minutes += step) {
    const at = new Date(
      start.getFullYear(),
      start.getMonth(),
      start.getDate(),
      0,
      minutes,
    ).getTime();
    if (!(at <= until)) return ticks;
    if (at >= from) ticks.push([at, minutes % DAY_MINUTES ? clock(at) : day(at)]);
  }
}

/**
 * Round durations on an axis of log10(milliseconds), at most `room` of them.
 * @param {number} from
 * @param {number} until
 * @param {number} room
 * @returns {Tick[]}
 */
export function durationTicks(from, until, room) {
  const factors = 3 * (until - from) <= room ? [1, 2, 5] : [1];
  const stride = Math.ceil((until - from) / room);
  /** @type {Tick[]} */
  const ticks = [];
  for (let power = Math.floor(from); power <= until; power += stride) {
    ticks.push(
      ...factors.map(
        (factor) =>
          /** @type {Tick} */ ([power + Math.log10(factor), roundDuration(factor * 10 ** power)]),
      ),
    );
  }
  return ticks.filter(([at]) => at >= from && at <= until);
}
