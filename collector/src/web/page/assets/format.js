// Figures as people read them, in the same way as the readers in a terminal.

/** @param {number} value */
function threeDigits(value) {
  return value.toFixed(Number(value < 9.995) + Number(value < 99.95));
}

/** @param {number} ms */
export function duration(ms) {
  if (ms === 0) return "0";
  if (ms < 0.0009995) return `${(ms * 1e6).toFixed(0)} ns`;
  if (ms < 0.9995) return `${threeDigits(ms * 1e3)} µs`;
  if (ms < 999.5) return `${threeDigits(ms)} ms`;
  if (ms < 59_950) return `${threeDigits(ms / 1e3)} s`;
  const seconds = Math.round(ms / 1e3);
  const [minutes, hours, days] = [60, 3600, 86_400].map((unit) => Math.floor(seconds / unit));
  const two = (/** @type {number} */ part) => String(part).padStart(2, "0");
  if (days > 0) return `${count(days)}d ${two(hours % 24)}h`;
  return hours > 0 ? `${hours}h ${two(minutes % 60)}m` : `${minutes}m ${two(seconds % 60)}s`;
}

/**
 * A duration without the zeros after its point, for an axis.
 * @param {number} ms
 */
export function roundDuration(ms) {
  return duration(ms).replace(/(\.\d*[1-9])0+ |\.0+ /, "$1 ");
}

/** @param {number} number */
export function count(number) {
  return number.toLocaleString("en-US");
}

/**
 * Three digits, as in `1.25M`.
 * @param {number} number
 */
export function compact(number) {
  return number.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function plural(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * A share that is never rounded to nothing or to all.
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  if (part === 0) return "0%";
  if (part >= whole) return "100%";
  const share = (100 * part) / whole;
  return share < 0.1 ? "<0.1%" : `${Math.min(share, 99.9).toFixed(1)}%`;
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** PostgreSQL's block, unless it was compiled with another size. */
const BLOCK_BYTES = 8192;

/**
 * A counter's sum, or its value for each call, in the unit that its name tells.
 * @param {string} name
 * @param {number} value
 */
export function counterText(name, value) {
  const ms = { _ns: 1e-6, _us: 1e-3, _ms: 1 }[name.slice(-3)];
  if (value === 0) return "0";
  if (ms) return duration(value * ms);
  if (/(^|_)bytes$/.test(name)) return size(value);
  if (name.includes("_blks_")) return size(value * BLOCK_BYTES);
  return value >= 100 ? count(Math.round(value)) : compact(value);
}

/**
 * As in `40P01 deadlock_detected`.
 * @param {string} code
 * @param {string | null | undefined} name
 */
export function errorWords(code, name) {
  return typeof name === "string" ? `${code} ${name}` : code || "(no code)";
}

/**
 * A name with a capital, but for a percentile's.
 * @param {string} name
 */
export function capital(name) {
  return name.replace(/^[a-z](?!\d)/, (letter) => letter.toUpperCase());
}

/** @param {number[]} numbers */
export function sum(numbers) {
  return numbers.reduce((a, b) => a + b, 0);
}

/** @param {Record<string, number>} sums */
export function largestFirst(sums) {
  return Object.entries(sums).sort((a, b) => b[1] - a[1]);
}

/** @param {string | number} instant */
export function day(instant) {
  return new Date(instant).toLocaleDateString("en-US", { month: "short", day: "numeric" });
}

/** @param {string | number} instant */
export function clock(instant) {
  return new Date(instant).toLocaleTimeString("en-GB", { timeStyle: "short" });
}

/** @param {string | number} instant */
export function clockWithSeconds(instant) {
  return new Date(instant).toLocaleTimeString("en-GB");
}

/** @param {string | number} instant */
export function time(instant) {
  return `${day(instant)}, ${clockWithSeconds(instant)}`;
}

/**
 * @param {string | number} since
 * @param {string | number} until
 */
export function span(since, until) {
  const [from, to] = [new Date(since), new Date(until)];
  const hour = to.getTime() - from.getTime() < 10 * 60_000 ? clockWithSeconds : clock;
  const lastDay = from.toDateString() === to.toDateString() ? "" : `${day(until)}, `;
  return `${day(since)}, ${hour(since)} – ${lastDay}${hour(until)}`;
}

/**
 * The time zone in which the other functions write an instant, and its year unless it is this one.
 * @param {string} instant
 */
export function zoneAndYear(instant) {
  const date = new Date(instant);
  const parts = new Intl.DateTimeFormat("en-US", { timeZoneName: "short" }).formatToParts(date);
  const zone = parts.find((part) => part.type === "timeZoneName")?.value ?? "";
  return date.getFullYear() === new Date().getFullYear() ? zone : `${zone}, ${date.getFullYear()}`;
}
