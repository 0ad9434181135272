// What the page uses of the JSON API.

export interface Warning {
  kind: string;
  message: string;
}
export interface Origin {
  state: string;
  taken_at: string;
  age_ms: number;
  since: string;
}
export interface Answer {
  collector: Origin;
  warnings: Warning[];
}
export interface Sum {
  calls: number;
  nested_calls: number;
  errors: number;
  rows: number;
  total_ms: number;
}
export interface Labels {
  service: string;
  database: string;
  user: string;
}

export interface Figures {
  calls: number;
  errors: number;
  rows: number;
  total_ms: number;
  min_ms: number;
  max_ms: number;
  mean_ms: number;
  stddev_ms: number;
  p50_ms: number;
  p95_ms: number;
  p99_ms: number;
}

export interface Command extends Figures {
  fingerprint: string;
  command: string;
  nested: boolean;
  incomplete: boolean;
  cut: boolean;
  query_id: string | null;
  errors_by_code: Record<string, number>;
  counters: Record<string, number>;
  slowest: {
    time: string;
    duration_ms: number;
    pid: number;
    route: string | null;
    controller: string | null;
    traceparent: string | null;
    text: string | null;
  };
}

export interface Period {
  since: string;
  until: string;
}

export interface Report extends Answer {
  totals: Sum & { lost: number };
  other: Sum;
  omitted: Record<"by_filter" | "by_limit", Sum & { commands: number }>;
  commands: Command[];
}

/** Step `i` lasts from `edges[i]` to `edges[i + 1]`. */
export interface Series {
  calls: number[];
  errors: number[];
  total_ms: number[];
}
export interface Timeline {
  edges: string[];
  unavailable: string | null;
}

export interface Load extends Answer, Timeline {
  period: Period;
  services: string[];
  commands: (Series & { fingerprint: string; command: string })[];
  other: Series | null;
}

interface Outline extends Answer {
  period: Period;
  all_commands_ms: number;
  groups: (Figures & Labels)[];
  histogram: { lower_ms: number; upper_ms: number; calls: number }[];
  trend: Timeline & Series & Record<"p50_ms" | "p95_ms" | "p99_ms", (number | null)[]>;
}
/** A command that did not run has only the outline. */
export type Detail = Outline | (Outline & Command);

export interface Backend extends Labels {
  pid: number;
  state: string;
  command: string;
  fingerprint: string | null;
  application: string;
  running_ms: number;
  transaction_ms: number | null;
  wait: string | null;
}

export interface Activity extends Answer {
  totals: { backends: number; active: number; idle_in_transaction: number; idle: number };
  omitted: { by_limit: number };
  backends: Backend[];
}

export interface Account {
  sent: number;
  counted: number;
  lost: number;
  dropped_by_client: number;
  lost_on_the_way: number;
}
export interface Sender extends Account {
  pid: number;
  address: string;
  service: string;
  state: string;
  heard_at: string;
}

export interface Status extends Answer {
  collector: Origin & {
    version: string;
    pid: number;
    listen: string;
    dir: string;
    started_at: string;
    drain: string;
    keyed: boolean;
    keep_literals: boolean;
    recv_buffer: number;
    groups: number;
    max_commands: number;
  };
  ledger: Account & { senders: number; vanished: number };
  health: Record<string, number>;
  down_ms: number;
  outages: { from: string; until: string; crashed: boolean }[];
  logs: { destination: string; written: number; dropped: number; error: string | null }[];
  senders: Sender[];
}

/** The answers that a report file holds. */
export interface Saved {
  report: Report;
  load: Load;
  activity: Activity;
  status: Status;
  details: Record<string, Detail>;
}

/** What a link names: the parameters after its `#`. */
export type Route = Record<string, string | undefined>;

export interface View {
  element: HTMLElement;
  /** Fetches what the route asks for. Nothing changes on the page before `paint`. */
  load(route: Route): Promise<{ answer: Answer; title: string; period?: Period; paint(): void }>;
}
