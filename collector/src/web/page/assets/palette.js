// The colours of a chart's lines. A line keeps its colour when the period or the order changes.

const COLORS = 8;
export const OTHER_COLOR = "var(--series-other)";

/** @param {number} slot */
export function color(slot) {
  return `var(--series-${slot})`;
}

/** For each kind of line, the slot that each name had last. @type {Map<string, Map<string, number>>} */
const slotsByKind = new Map();

/**
 * Gives each of up to eight names another colour. Any other name is grey.
 * @param {string} kind
 * @param {string[]} names
 * @returns {(name: string) => string}
 */
export function palette(kind, names) {
  if (kind === "wait") return waitPalette(names);
  const slots = slotsByKind.get(kind) ?? new Map();
  slotsByKind.set(kind, slots);
  /** @type {(string | undefined)[]} */
  const owners = Array.from({ length: COLORS });
  for (const name of names.filter((name) => slots.has(name))) owners[slots.get(name)] ??= name;
  for (const name of names.filter((name) => !owners.includes(name))) {
    const free = owners.indexOf(undefined);
    if (free < 0) break;
    owners[free] = name;
    slots.set(name, free);
  }
  return (name) => (owners.includes(name) ? color(owners.indexOf(name)) : OTHER_COLOR);
}

/** The colour of each class of PostgreSQL's waits, as database monitors usually have them. */
const WAIT_CLASSES = new Map([
  ["CPU", color(4)],
  ["Lock", "var(--series-lock)"],
  ["IO", color(0)],
  ["LWLock", color(2)],
  ["Client", color(1)],
  ["IPC", color(5)],
  ["Timeout", color(7)],
]);
const SHADES = ["white 0%", "white 40%", "black 30%", "white 65%", "black 50%"];

/** The waits of each class, in the order in which they were first shown. @type {Map<string, string[]>} */
const waitsByClass = new Map();

/**
 * The waits of one class are shades of one colour.
 * @param {string[]} names
 * @returns {(name: string) => string}
 */
function waitPalette(names) {
  const paint = (/** @type {string} */ wait) => {
    const base = WAIT_CLASSES.get(wait.split(":")[0]) ?? color(3);
    const known = waitsByClass.get(base) ?? [];
    waitsByClass.set(base, known);
    if (!known.includes(wait)) known.push(wait);
    return `color-mix(in srgb, ${base}, ${SHADES[known.indexOf(wait) % SHADES.length]})`;
  };
  names.forEach(paint);
  return paint;
}
