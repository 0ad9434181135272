// The server writes catalogue.js from its model: see `catalogue` in ../mod.rs.

import type { Figures } from "./types.js";

/** The figures that tables show, from the left. */
export const FIGURES: { name: string; field: keyof Figures; isCount: boolean }[];
/** The names of all figures. Any other name to sort by is a counter's. */
export const FIGURE_NAMES: string[];
export const LABELS: string[];
/** The dimensions that have a filter of their own name. The others are tags. */
export const FILTERS: string[];
