package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

const frameTime = 100 * time.Millisecond

// Options say how a job that is being followed is shown.
type Options struct {
	Format string
	// Static holds all results back until the end, and sorts them.
	Static bool
	// Summary, Verbose and ShowJID add what Salt's flags of those names do.
	Summary, Verbose, ShowJID bool
	// NoStream hides the output of a job that streams it.
	NoStream bool
}

// A View shows a job as it runs: results on stdout, and on stderr a live
// display if that is a terminal, and otherwise plain lines. It is safe for concurrent use.
type View struct {
	opts           Options
	stdout, stderr *os.File
	live           bool
	results        results
	asides         io.Writer // For Salt's extras, which must not break a document.
	spool          spool

	mu       sync.Mutex
	pending  bytes.Buffer // For stdout, written a frame at a time.
	frame    *time.Timer
	progress progress
	silence  silence
	// transfers are the job's, and own is this program's.
	transfers, own meter
	followed       map[string]*followed
	tree           []bus.NamedStep   // A workflow's steps, in place of progress.
	waits          map[string]string // Why each step was last said to wait, by jid.
	drawn          int               // Lines of the live display that are on the screen.
	closed         bool
	err            error
}

// NewView returns a view, which the caller must close.
func NewView(stdout, stderr *os.File, opts Options) *View {
	v := &View{
		opts:     opts,
		stdout:   stdout,
		stderr:   stderr,
		live:     IsTerminal(stderr),
		asides:   stderr,
		followed: map[string]*followed{},
		waits:    map[string]string{},
	}
	v.results = results{w: &v.pending, format: opts.Format, palette: paletteFor(stdout)}
	v.progress.running = map[string]underWay{}
	if ForPeople(opts.Format) {
		v.asides = &v.pending
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.frame = time.AfterFunc(frameTime, v.drawFrame)
	return v
}

// Update shows one event.
func (v *View) Update(u client.Update) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.live && u.Record.Flow == nil {
		v.progress.update(u.Record, u.Minions)
	}
	v.followSilence(u)
	v.followTransfers(u.Event)
	for _, id := range u.Minions {
		v.finishLines(id)
	}
	v.tell(u)
	switch _, topic := u.Event.Job(); {
	case v.opts.Format == "raw":
		v.fail(JSONLine(&v.pending, u.Event))
	case topic == bus.TopicOutput:
		v.output(u.Event)
	case topic == bus.TopicReturn && v.streaming():
		for _, id := range u.Minions {
			if m := u.Record.Minions[id]; m.Returned != nil && !v.repeats(id, m) {
				v.fail(v.results.one(id, m))
			}
		}
	}
	if v.pending.Len() > 64<<10 {
		v.flush()
	}
	return nil
}

func (v *View) streaming() bool { return streams(v.opts.Format) && !v.opts.Static }

// LargeReturn is for [client.Client.LargeReturn]. Only this view can show the returns that it stands in for.
func (v *View) LargeReturn(download func(io.Writer) error) (json.RawMessage, error) {
	if v.opts.Format == "yaml" { // How a text is quoted depends on all of it.
		return nil, nil
	}
	return v.spool.take(download)
}

// Live reports whether the view has a live display.
func (v *View) Live() bool { return v.live }

// ForPeople reports whether the view's format leaves room for anything but results.
func (v *View) ForPeople() bool { return ForPeople(v.opts.Format) }

// SetTree gives the view a workflow's steps.
func (v *View) SetTree(steps []bus.NamedStep) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.tree = steps
	v.tellWaits(steps)
}

// Step shows the minions of a step that have not succeeded or, in a test, all of them.
func (v *View) Step(step string, record *bus.Record) {
	v.mu.Lock()
	defer v.mu.Unlock()
	ids := withOutcome(record, troubles...)
	if record.Spec.Test {
		ids = sortedIDs(record)
	}
	fmt.Fprintf(&v.pending, "Step %s, job %s:\n", oneLine(step), record.JID)
	v.results.grouped(record, ids)
	v.pending.WriteString("\n")
}

// Say writes a line to stderr, above the live display.
func (v *View) Say(line string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.say(line)
}

func (v *View) say(line string) {
	v.flush()
	v.erase()
	fmt.Fprintln(v.stderr, line)
}

// Close shows what is left to show of the job, ended or not. It returns the first error in writing results.
func (v *View) Close(record *bus.Record) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.closed = true
	v.frame.Stop()
	for _, id := range slices.SortedFunc(maps.Keys(v.followed), batch.CompareIDs) {
		v.finishLines(id)
	}
	if record.Flow != nil && v.opts.Format != "raw" {
		v.fail(v.results.steps(record))
	}
	ids := sortedIDs(record)
	if v.opts.Format != "raw" && len(ids) > 0 {
		if v.streaming() {
			// Returns have been shown as they came, and the other minions are shown only once the job has ended.
			ids = slices.DeleteFunc(ids, func(id string) bool {
				return record.Minions[id].Returned != nil || !record.Status.Ended()
			})
		}
		v.fail(v.results.all(record, ids))
	}
	v.erase()
	if cut := withCutOutput(record); len(cut) > 0 {
		names := Names(cut, namesShown)
		v.say(fmt.Sprintf("Notice: the output of %s is not whole; `cut` in --out record says why.", names))
	}
	if record.Status.Ended() {
		if v.opts.Summary && record.Flow == nil {
			saltSummary(v.asides, record)
		}
		if text := pendingCleanups(record); text != "" {
			v.say("Cleanups are " + text + ".")
		}
		v.say(verdict(record, paletteFor(v.stderr)))
	}
	v.flush()
	v.spool.close()
	return v.err
}

func (v *View) fail(err error) { v.err = cmp.Or(v.err, err) }

func (v *View) flush() {
	if v.pending.Len() > 0 {
		v.erase()
		err := v.spool.expand(v.stdout, v.pending.Bytes(), v.opts.Format)
		v.pending.Reset()
		v.fail(err)
	}
}

func (v *View) erase() {
	if v.drawn > 0 {
		fmt.Fprintf(v.stderr, "\r\x1b[%dA\x1b[J", v.drawn)
		v.drawn = 0
	}
}

func (v *View) drawFrame() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return
	}
	v.flush()
	if v.live {
		v.draw(v.display(time.Now()))
	}
	v.frame.Reset(frameTime)
}

// display returns the lines of the live display.
func (v *View) display(now time.Time) []string {
	width, height, _ := term.GetSize(int(v.stderr.Fd())) // Zero if they are not known.
	width = cmp.Or(width, 80) - 1
	height = cmp.Or(height, 24) - 2
	lines := tree(v.tree, width, height, paletteFor(v.stderr))
	if len(lines) == 0 && v.progress.counts != nil {
		lines = v.progress.lines(now, width, paletteFor(v.stderr))
		lines = slices.Concat(lines, v.silence.lines(width), v.transfers.lines(now, width))
	}
	return append(lines, v.own.lines(now, width)...)
}

// draw writes over the last frame and in one write, so that it does not flicker.
func (v *View) draw(lines []string) {
	if len(lines) == 0 {
		v.erase()
		return
	}
	var up string
	if v.drawn > 0 {
		up = fmt.Sprintf("\r\x1b[%dA", v.drawn)
	}
	fmt.Fprint(v.stderr, up+strings.Join(lines, "\x1b[K\n")+"\x1b[K\n\x1b[J")
	v.drawn = len(lines)
}
