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
  window?: (Period & { asked_since: string | null; asked_until: string | null }) | null;
  warnings: Warning[];
}
/** The values of each dimension. */
export type Values = Record<string, string[]>;
/** An answer about a period. A report file has no `values`. */
interface OfPeriod extends Answer {
  period: Period;
  values?: Values;
}
export interface Sum {
  calls: number;
  nested_calls: number;
  errors: number;
  total_ms: number;
}
export interface Labels {
  service?: string;
  database?: string;
  user?: string;
  application?: string;
  tags?: Record<string, string>;
}
export interface Named {
  fingerprint: string | null;
  command: string;
  short: string;
}
export interface PerRequest {
  calls_per_request?: number;
  share_of_request_time?: number;
  n_plus_one?: boolean;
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

export type Part = Figures & Labels & PerRequest;

export interface Command extends Part, Named {
  fingerprint: string;
  request?: true;
  hit_ratio?: number;
  waits?: Record<string, number>;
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
    parameters?: string;
  };
}

export interface Period {
  since: string;
  until: string;
}

export interface NPlusOne extends Named {
  route: string;
  calls_per_request: number;
  total_ms: number;
}

export interface Report extends Answer {
  totals: Sum & { lost: number; requests?: { calls: number } };
  selected: Sum & { commands: number; nested_ms: number };
  n_plus_ones: NPlusOne[];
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

type LoadSeries = Series & { load_ms: number[] };
export interface Load extends OfPeriod, Timeline {
  commands: (LoadSeries & Named & { fingerprint: string })[];
  lines: (LoadSeries & { name: string })[];
  other: LoadSeries;
  other_statements?: LoadSeries;
}

export interface Caller {
  value: string;
  statements: Sum;
  requests: Sum;
  n_plus_ones: number;
}
export interface Callers extends OfPeriod {
  by: string;
  statements: Sum;
  callers: Caller[];
  omitted: number;
}

export interface Plan extends Figures {
  plan: string;
  outline: string | null;
  first_seen: string;
  last_seen: string;
  trend_calls?: number[];
}
export type Trend = Timeline &
  Series &
  Record<"p50_ms" | "p95_ms" | "p99_ms", (number | null)[]> &
  Record<"waits" | "counters" | "errors_by_code", Record<string, number[]>>;
export interface Outline extends OfPeriod {
  laid_out: string;
  same_kind_ms: number;
  error_names: Record<string, string>;
  groups: Part[];
  callers: Part[];
  plans: Plan[];
  statements: Command[];
  blocking: Episode[];
  histogram: { lower_ms: number; upper_ms: number; calls: number }[];
  trend: Trend;
}
/** A command that did not run has only the outline. */
export type Detail = Outline | (Outline & Command);

export interface Process extends Named {
  pid: number;
  state: string;
  aborted: boolean;
  kind: string | null;
  client: string | null;
  service: string;
  database: string;
  user: string;
  application: string;
  transaction_ms: number | null;
  cut?: boolean;
}
export interface Backend extends Process {
  running_ms: number;
  wait: string | null;
  waiting_ms: number | null;
  blocked_by: number[];
}
export interface Tree {
  root: Backend;
  blocked: number;
  waiters: (Backend & { depth: number })[];
}
export interface Activity extends Answer {
  at?: string;
  totals: { backends: number; blocked?: number };
  summary: Record<
    "active" | "waiting" | "blocked" | "idle_in_transaction" | "idle",
    { backends: number; longest_ms: number }
  >;
  omitted: { by_filter: number; by_limit: number };
  backends: Backend[];
  blocking: Tree[];
}

export interface Victim extends Named {
  application: string;
  wait: string | null;
  direct: boolean;
  pids: number[];
  blocked_ms: number;
}
export interface Episode extends Process, Period {
  ongoing: boolean;
  host?: string;
  blocked: number;
  blocked_ms: number;
  victims: Victim[];
}
export interface Transaction extends Backend {
  last_seen: string;
  ongoing: boolean;
}
export interface Waits extends OfPeriod {
  waits: { wait: string; ms: number }[];
  commands: (Named & { calls: number; sampled_ms: number; waits: Record<string, number> })[];
  blocking: Episode[];
  transactions: Transaction[];
  omitted: { commands: number; blocking: number };
  omitted_transactions: number;
}

interface ErrorSum {
  code: string;
  name: string | null;
  calls: number;
}
export interface Errors extends OfPeriod {
  errors: ErrorSum[];
  commands: (Named & ErrorSum & { errors: number })[];
  omitted: number;
  trend: Timeline & { lines: { name: string; values: number[] }[] };
}

export interface Change extends Named {
  change: string;
  added_ms: number;
  nested: boolean;
  incomplete: boolean;
  reasons: { text: string; plans?: Plan[] }[];
  before: Figures | null;
  after: Figures | null;
}
export interface Diff extends Answer {
  before: Period;
  after: Period;
  factor: number;
  selected: Sum[];
  omitted: number;
  commands: Change[];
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
  filters: [name: string, value: string][];
  sort: string;
  /** By their path, and then by the parameter that the page adds. */
  answers: Record<string, Record<string, any>>;
}

/** What a link names: the parameters after its `#`. */
export type Route = Record<string, string | undefined>;

/** A view's answers. Nothing changes on the page before `paint`. */
export interface Loaded {
  answer: Answer;
  title: string;
  /** What stands under the title in the period's place. */
  subtitle?: string;
  period?: Period;
  values?: Values;
  paint(): void;
}

export interface View {
  element: HTMLElement;
  hasPeriod: boolean;
  /** What it calls the period that it shows if none is chosen. */
  withoutPeriod?: string;
  /** Whether it applies a filter. */
  accepts(name: string): boolean;
  load(route: Route): Promise<Loaded>;
}
