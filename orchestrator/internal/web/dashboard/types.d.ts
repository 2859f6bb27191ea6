// What the master sends the pages, as far as they use it. `task lint` checks static/*.js against this; nothing is built.

type Outcome = 'ok' | 'failed' | 'interrupted' | 'timedout' | 'down' | 'skipped' | 'held' | 'running' | 'pending';
type Counts = Partial<Record<Outcome, number>>;
type Table<Row> = { rows: Row[]; total: number };
type Child = Node | string | number | false | null | undefined | Child[];

interface Session { user: string; role: string; proof: string }
interface Status {
  leader: string; reason?: string; refusing?: string; masters: { name: string; up: boolean; url?: string }[] | null;
  minions_up: number; minions_down: number; keys_pending: number; jobs_waiting: number;
}

/** What each action answers. */
interface Replies {
  pause: unknown; resume: unknown; resize: unknown; cancel: unknown; kill: unknown;
  retry: { jid: string }; accept: Key[]; reject: Key[]; minions: { items: Minion[] };
}

/** A page draws into its root. Its feed calls show with each line's data. */
interface Page<Data> { root: HTMLElement; show(data: Data): void; tick?(): void; query?(): Record<string, string> }

interface Summary {
  jid: string; status: string; reason: string; reason_code: string; stage?: number; user: string; priority: number; what: string; arguments: string; target: string;
  received: string; started?: string; ended?: string; counts: Counts | null; window?: number; notices?: string[];
  parent?: string; step?: string; retry_of?: string; workflow?: { op: string; name?: string };
}
interface Call { fun: string; name?: string; run_on?: string }
interface Spec { batch?: string; stream?: boolean; group_by?: string; max_per?: Record<string, number>; calls?: Call[] }
/** Its return is a place in the list of outputs. */
interface Cut { stream: string; cause: string; kept: number }
interface Returned { retcode?: number; return?: number; cut?: Cut[]; reason?: string }
interface CallRecord extends Call, Returned { outcome: Outcome; attempts: number }
interface MinionRecord extends Returned {
  outcome: Outcome; started?: string; ended?: string; late?: Returned; calls?: CallRecord[]; on_failure?: CallRecord[];
}
interface Step { jid?: string; status: string; reason?: string; kept?: boolean; counts?: Counts; provider?: string }
interface LiveOutput { id: string; call?: number; attempt?: number; stderr?: boolean; from: number; to: number; text: string }
interface Note { at: string; text: string }
interface News {
  job?: Summary; spec?: Spec; order?: string[]; needs?: Record<string, string[]>; targets?: string[];
  minions?: Record<string, MinionRecord>; outputs?: string[]; live?: LiveOutput[]; notes?: Note[];
  steps?: Record<string, Step>; progress?: (Step & { name: string })[];
}

/** A target of a batch. Its times are in milliseconds, and NaN until they have come. */
interface Target extends MinionRecord { id: string; from: number; to: number }

interface JobOf { jid: string; user: string }
interface QueuedJob extends JobOf {
  place: number; priority: number; status: string; fun: string; locks?: string[]; waits_for?: string; held_by?: JobOf[]; due_to?: JobOf;
}
interface LockState { name: string; mode?: string; holders: JobOf[]; waiters: JobOf[]; holder_count: number; waiter_count: number }
interface QueuePage { drained: boolean; drained_by?: string; jobs: Table<QueuedJob>; locks: Table<LockState> }

type Grains = Record<string, unknown>;
interface Minion { id: string; up: boolean; conflict?: boolean; config_fault?: string; release?: string; grains?: Grains; pinned?: string[] }
interface Key { id: string; fingerprint: string; since: string }
interface MinionsPage { minions: Table<Minion>; from: number; size: number; pending: Table<Key>; notices?: string[] }

interface Provider {
  name: string; kind: string; labels: string[]; launchers: string[] | null; paused: boolean; max_nodes?: number; instances: number; cores: number; ram: number;
}
interface Loan {
  id: string; state: string; provider: string; nodes: string[] | null; reason?: string; reasons?: Record<string, string>; requestor: string;
  request: { label?: string; count?: number; labels?: Record<string, number> }; parent?: string; step?: string; requested: string; expires?: string;
}
interface Machine { id: string; state: string; provider: string; label: string; holder?: string; reason?: string; since: string }
interface NodesPage { providers: Provider[]; loans: Table<Loan>; nodes: Table<Machine> }
