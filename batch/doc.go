// Package batch says what a batch is, and decides which of its minions run next.
//
// A [Spec] is what a user asks for. With the matching minions and the master's
// defaults it becomes a [Plan], which never changes again. A [Window] carries
// the plan out: it lets no more minions hold a slot than the window allows,
// and gives every target exactly one [Outcome].
//
// Nothing here does I/O, reads a clock or starts a goroutine, so the same
// inputs always yield the same effects. The caller tells a window what it has
// heard, calls [Window.Step], stores the changes, and only then acts on them.
// A window rebuilt from stored changes carries on where its predecessor stopped.
//
// The files are grouped in the same way: spec_*.go, plan_*.go and window_*.go.
package batch
