// What the master sends the pages, as far as they use it. `task lint` checks static/*.js against this; nothing is built.

type Outcome = 'ok' | 'failed' | 'interrupted' | 'timedout' | 'down' | 'skipped' | 'held' | 'running' | 'pending';
type Counts = Partial<Record<Outcome, number>>;
type Table<Row> = { rows: Row[]; from: number; size: number; total: number };
type Child = Node | string | number | false | null | undefined | Child[];

interface Session { user: string; role: string; proof: string }
interface Status {
  leader: string; reason?: string; refusing?: string; masters: { name: string; up: boolean; url?: string }[] | null;
  size?: number; leading_since?: string; minions_up: number; minions_down: number; keys_pending: number; jobs_waiting: number;
  minions_held?: number; cleanups_pending?: number; freezes?: Freeze[];
}

/** What each action answers. */
interface Replies {
  pause: unknown; resume: unknown; resize: unknown; cancel: unknown; kill: unknown;
  approve: unknown; reject_job: unknown; approve_schedule: unknown;
  retry: { jid: string }; plan_retry: { batch?: BatchPlan; workflow?: FlowPlan }; run: { jid: string };
  accept: Key[]; reject: Key[]; minions: { items: Minion[] };
}

/** A page draws into its root, from the lines of its feed. */
interface Page<Data> {
  root: HTMLElement; feed: string;
  /** It returns false if the data is too little for the page to be current. */
  show(data: Data): boolean | void;
  status?(status: Status): void;
  redraw(): unknown;
  /** Draws only what changes with the time, for a page that is costly to redraw. */
  tick?(): void;
}
type Open<Data = never> = (route: import('./static/route.js').Route) => Page<Data>;
/** The part of a job's page that is a batch's or a workflow's. */
interface View { root: HTMLElement; show(news: News): void; redraw(): void; tick?(): void }

interface State { status: string; reason?: string; reason_code?: string }
interface Cause { kind: string; name: string; runbook?: string }
interface SomeMinions { minions: string[]; count: number }
interface Retry extends JobOf { status: string; counts: Counts | null }
interface Summary extends State {
  jid: string; reason: string; reason_code: string; stage?: number; user: string; priority: number; what: string; arguments: string; target: string;
  received: string; started?: string; ended?: string; counts: Counts | null; window?: number; notices?: string[]; test?: boolean; changed?: number;
  parent?: string; step?: string; retry_of?: string; retries?: Retry[]; workflow?: { op: string; name?: string }; cause?: Cause;
  stalled?: NamedStep; pending_cleanups?: SomeMinions;
}
interface JobsPage { rows: Summary[]; has_older: boolean }
interface PlannedCall { fun: string; name?: string; run_on?: string; cleanup?: boolean; on_failure?: boolean }
interface Spec { batch?: string; stream?: boolean; group_by?: string; max_per?: Record<string, number> }
interface Cut { stream: string; cause: string; kept: number }
interface Part { name: string; text: string }
interface Output { text?: string; parts?: Part[]; too_large?: boolean }
/** Its return is a place in the list of outputs. */
interface Returned { retcode?: number; return?: number; cut?: Cut[]; reason?: string }
interface CallRecord extends PlannedCall, Returned { outcome: Outcome; attempts: number }
interface MinionRecord extends Returned {
  outcome: Outcome; group: string; started?: string; ended?: string; recovered?: boolean; late?: Returned; calls?: CallRecord[]; on_failure?: CallRecord[];
}
interface Step extends State { jid?: string; kept?: boolean; counts?: Counts; provider?: string; stage?: number }
interface NamedStep extends Step { name: string }
interface StepState extends NamedStep { stalled?: NamedStep }
interface LiveOutput { id: string; call?: number; attempt?: number; stderr?: boolean; from: number; to: number; text: string }
interface Note { at: string; text: string }
interface Situation { progress?: StepState[]; stalled?: NamedStep; queued?: QueuedJob; retries?: Retry[] }
interface Finding { text: string; jid?: string; exclude: string; alike?: string[]; more_alike?: number }
interface Why { step?: string; step_jid?: string; findings: Finding[]; summary: string; notices?: string[] }
interface News {
  job?: Summary; spec?: Spec; calls?: PlannedCall[]; order?: string[]; needs?: Record<string, string[]>; targets?: string[];
  minions?: Record<string, MinionRecord>; outputs?: Output[]; live?: LiveOutput[]; notes?: Note[];
  steps?: Record<string, Step>; situation?: Situation; why?: Why;
}

interface Plan { notices?: string[]; bindings?: { kind: string; name: string; rules: string[] }[] }
interface PlannedMinion { id: string; up: boolean; held?: boolean; place?: number; round?: number }
interface BatchPlan extends Plan { stages?: number[]; stop?: string; items: PlannedMinion[] }
interface FlowPlan extends Plan { steps: { name: string; action: string; reason: string; minions?: string[]; count?: number }[] }

/** A target of a batch. Its times are in milliseconds, and NaN until they have come. */
interface Target extends MinionRecord { id: string; from: number; to: number }

interface JobOf { jid: string; user: string }
interface QueuedJob extends JobOf {
  place: number; priority: number; status: string; fun: string; locks?: string[]; waits_for?: string; held_by?: JobOf[]; due_to?: JobOf;
}
interface LockState { name: string; mode?: string; holders: JobOf[]; waiters: JobOf[]; holder_count: number; waiter_count: number }
interface QueuePage { running: Table<QueuedJob>; waiting: Table<QueuedJob>; summaries: Record<string, Summary>; locks: Table<LockState> }

interface Approval { user: string; time: string; comment?: string; digest: string }
interface Review {
  jid: string; digest: string; items: string[]; approvals: Approval[]; needs: { policy: string; count: number; from?: string[]; given: string[] }[];
}
interface ApprovalPage { job?: Summary; review?: Review; work?: string }

interface CatalogDocument {
  kind: string; name: string; version: number; deleted?: boolean; description?: string; applied: string; applied_by: string;
  text?: string; includes?: Record<string, string>; files?: Record<string, string>; diff?: string;
}
interface Runbook { name: string; version: number; description?: string; inputs?: Record<string, object>; text?: string }
interface FormField { name: string; description?: string; accepts: string; choices?: string[]; default?: string }
interface RunbookPage extends Runbook { fields: FormField[] }
interface Run { name: string; if_version: number; inputs: Record<string, string>; limit?: string[] }
interface DueTime { at: string; jid?: string; status?: string; missed?: number; until?: string; reason?: string }
interface Schedule {
  name: string; runbook: string; timing: string; paused: boolean; reason?: string; next?: string; fired: number; missed: number; recent: DueTime[];
}
interface Trigger {
  name: string; when: string[]; runbook: string; paused: boolean; stopped: boolean; reason?: string; stopped_for?: SomeMinions;
  gathered: number; fired: number; last_jid?: string; ignored: number; last_ignored?: string;
}
interface SchedulesPage { schedules: Table<Schedule>; triggers: Table<Trigger> }
interface SchedulePage { state?: Schedule; review: { digest: string; schedule: CatalogDocument; runbook: CatalogDocument; approvals: Approval[] | null } }

interface Restriction { reason: string; user: string; since: string; until?: string }
interface Freeze extends Restriction { name: string; tgt: string }
interface Cleanup extends JobOf { name: string; fun: string; run_on?: string; reason: string }
interface Policy {
  name: string; minions: number; unavailable: number; rules: string[]; full?: string[]; opens?: string; gate?: { time: string; outcome: string; output?: string };
}
interface Sharing<Thing> { shared: Thing; minions: string[] }
interface SafetyPage { freezes: Table<Freeze>; holds: Table<Sharing<Restriction>>; cleanups: Table<Sharing<Cleanup>>; policies: Table<Policy> }

interface AuditEntry { time: string; user: string; action: string; jid?: string; name?: string; detail?: string; refused?: string; count?: number }
interface AuditPage { entries: Table<AuditEntry>; has_older: boolean }

type Grains = Record<string, unknown>;
interface Minion {
  id: string; up: boolean; conflict?: boolean; config_fault?: string; release?: string; grains?: Grains; pinned?: string[]; last_seen?: string;
  site?: string; site_unreachable?: boolean; denied_keys?: string[]; holds?: Restriction[]; freezes?: string[]; pending_cleanups?: number;
}
interface Key { id: string; state: string; fingerprint: string; since: string }
interface MinionsPage { minions: Table<Minion>; fault?: string; notices?: string[]; pending: Table<Key>; refused: Table<Key> }
interface MinionPage { minion: Minion; history: JobsPage; outcomes: Record<string, string> }
interface Site {
  name: string; id: string; added?: string; added_by?: string; minions_up: number; minions_down: number; unreachable?: boolean;
  relays?: { name: string; release: string; up: boolean }[];
}

interface Provider {
  name: string; kind: string; labels: string[]; launchers: string[] | null; paused: boolean; max_nodes?: number; instances: number; cores: number; ram: number;
}
interface Loan {
  id: string; state: string; provider: string; nodes: string[] | null; reason?: string; reasons?: Record<string, string>; requestor: string;
  request: { label?: string; count?: number; labels?: Record<string, number> }; parent?: string; step?: string; requested: string; expires?: string;
}
interface Machine { id: string; state: string; provider: string; label: string; holder?: string; reason?: string; since: string }
interface NodesPage { providers: Provider[]; loans: Table<Loan>; nodes: Table<Machine> }
