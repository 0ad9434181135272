// The server writes catalogue.js from its model: see `catalogue` in ../mod.rs.

import type { Figures, Labels } from "./types.js";

/** The figures that tables show, from the left. A minor one is left out of a narrow table. */
export const FIGURES: { name: string; field: keyof Figures; isCount: boolean; minor: boolean }[];
export const LABELS: (keyof Labels)[];
