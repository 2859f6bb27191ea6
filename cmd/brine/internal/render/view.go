package render

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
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

	mu       sync.Mutex
	pending  bytes.Buffer // For stdout, written a frame at a time.
	frame    *time.Timer
	progress progress
	silence  silence
	followed map[string]*followed
	tree     []bus.NamedStep // A workflow's steps, in place of progress.
	drawn    int             // Lines of the live display that are on the screen.
	closed   bool
	err      error
}

// NewView returns a view, which the caller must close.
func NewView(stdout, stderr *os.File, opts Options) *View {
	v := &View{opts: opts, stdout: stdout, stderr: stderr, live: IsTerminal(stderr), asides: stderr, followed: map[string]*followed{}}
	v.results, v.progress.running = results{&v.pending, opts.Format, paletteFor(stdout)}, map[string]underWay{}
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

// tell says what a person should know as soon as it happens.
func (v *View) tell(u client.Update) {
	record := u.Record
	switch _, topic := u.Event.Job(); {
	case topic == bus.TopicNew:
		for _, notice := range record.Notices {
			v.say("Notice: " + oneLine(notice))
		}
		if v.opts.Verbose {
			fmt.Fprintf(v.asides, "Executing job with jid %s\n%s\n\n", record.JID, rule)
		} else if v.opts.ShowJID {
			fmt.Fprintf(v.asides, "jid: %s\n", record.JID)
		}
	case topic == bus.TopicStep:
		var step bus.StepData
		if v.fail(bus.Decode(u.Event.Data, &step)); !v.live {
			v.say(stepLine(step.NamedStep))
		}
	case topic == bus.TopicStart && record.Flow != nil:
		v.say(fmt.Sprintf("Job %s: %s, %d steps", record.JID, record.What(), len(record.Steps)))
	case topic == bus.TopicCanceling && record.Flow != nil:
		v.say(fmt.Sprintf("Job %s was %s; no more steps start.", record.JID, oneLine(record.Reason)))
	case topic == bus.TopicStart:
		var start bus.BatchData
		v.fail(bus.Decode(u.Event.Data, &start))
		line := fmt.Sprintf("Job %s: %d up, window %d", record.JID, len(start.Available), record.Window)
		if len(start.Down) > 0 {
			line += fmt.Sprintf(", %d not answering: %s", len(start.Down), Names(start.Down, namesShown))
		}
		v.say(line)
	case topic == bus.TopicCanceling && strings.HasPrefix(record.Reason, "killed"): // A notice follows.
	case (topic == bus.TopicCanceling || topic == bus.TopicStopping) && record.Counts[batch.Running] == 0: // So does its end.
	case topic == bus.TopicCanceling, topic == bus.TopicStopping:
		v.say(fmt.Sprintf("Job %s was %s; minions that have begun will finish.", record.JID, oneLine(record.Reason)))
	case topic == bus.TopicPaused:
		v.say(fmt.Sprintf("Job %s was %s; `brine jobs resume %[1]s` carries it on.", record.JID, oneLine(record.Reason)))
	case topic == bus.TopicQueued, topic == bus.TopicWaiting:
		var status bus.StatusData
		v.fail(bus.Decode(u.Event.Data, &status))
		v.say(waiting(record, status.Obstacle))
	case topic == bus.TopicNodes:
		v.say(fmt.Sprintf("Job %s has borrowed %s.", record.JID, Names(sortedIDs(record), namesShown)))
	case topic == bus.TopicPriority:
		var change bus.PriorityData
		v.fail(bus.Decode(u.Event.Data, &change))
		v.say(fmt.Sprintf("Job %s: priority %d, %s", record.JID, change.Priority, oneLine(change.Reason)))
	case topic == bus.TopicResized && record.Window > 0:
		v.say(fmt.Sprintf("Job %s: window %d", record.JID, record.Window))
	case topic == bus.TopicNotice:
		var notice bus.NoticeData
		v.fail(bus.Decode(u.Event.Data, &notice))
		v.say(fmt.Sprintf("Job %s: %s.", record.JID, oneLine(notice.Text)))
	case len(u.Minions) > 0:
		switch m := record.Minions[u.Minions[0]]; {
		case m.Late != nil && isLate(u.Event):
			v.say(fmt.Sprintf("%s returned late, with retcode %d; that does not change its outcome.", u.Minions[0], m.Late.Retcode))
		case topic == bus.TopicCall:
			var call bus.CallData
			if v.opts.Verbose && bus.Decode(u.Event.Data, &call) == nil {
				v.say(fmt.Sprintf("%s: %s: %s", call.ID, oneLine(cmp.Or(call.Name, call.Fun)), call.Outcome))
			}
		case m.Outcome == batch.TimedOut || m.Outcome == batch.Interrupted:
			v.say(fmt.Sprintf("%s: %s", Names(u.Minions, namesShown), m.Outcome))
		case v.opts.Verbose && m.Outcome == batch.Running:
			v.say("Executing run on " + Names(u.Minions, namesShown))
		}
	}
}

func isLate(event bus.Event) bool {
	var data bus.ReturnData
	return bus.Decode(event.Data, &data) == nil && data.Late
}

// Live reports whether the view has a live display.
func (v *View) Live() bool { return v.live }

// ForPeople reports whether the view's format leaves room for anything but results.
func (v *View) ForPeople() bool { return ForPeople(v.opts.Format) }

// SetTree gives the live display a workflow's steps.
func (v *View) SetTree(steps []bus.NamedStep) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.tree = steps
}

// Failure shows the minions of a step that have not succeeded.
func (v *View) Failure(step string, record *bus.Record) {
	v.mu.Lock()
	defer v.mu.Unlock()
	fmt.Fprintf(&v.pending, "Step %s, job %s:\n", oneLine(step), record.JID)
	v.results.grouped(record, withOutcome(record, troubles...))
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
	if record.Flow != nil && v.opts.Format != "raw" {
		v.fail(v.results.steps(record))
	}
	if ids := sortedIDs(record); v.opts.Format != "raw" && len(ids) > 0 {
		if v.streaming() {
			ids = slices.DeleteFunc(ids, func(id string) bool { return record.Minions[id].Returned != nil || !record.Status.Ended() })
		}
		v.fail(v.results.all(record, ids))
	}
	v.erase()
	if cut := withCutOutput(record); len(cut) > 0 {
		v.say(fmt.Sprintf("Notice: the output of %s is not whole; `cut` in --out record says why.", Names(cut, namesShown)))
	}
	if record.Status.Ended() {
		if v.opts.Summary && record.Flow == nil {
			saltSummary(v.asides, record)
		}
		v.say(verdict(record, paletteFor(v.stderr)))
	}
	v.flush()
	return v.err
}

func (v *View) fail(err error) { v.err = cmp.Or(v.err, err) }

func (v *View) flush() {
	if v.pending.Len() > 0 {
		v.erase()
		_, err := v.stdout.Write(v.pending.Bytes())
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
	if v.live && (v.progress.counts != nil || len(v.tree) > 0) {
		width, height, _ := term.GetSize(int(v.stderr.Fd())) // Zero if they are not known.
		width, height = cmp.Or(width, 80)-1, cmp.Or(height, 24)-2
		lines := tree(v.tree, width, height, paletteFor(v.stderr))
		if len(lines) == 0 {
			lines = v.progress.lines(time.Now(), width, paletteFor(v.stderr))
			lines = append(lines, v.silence.lines(width)...)
		}
		// Over the last frame and in one write, so that it does not flicker.
		var up string
		if v.drawn > 0 {
			up = fmt.Sprintf("\r\x1b[%dA", v.drawn)
		}
		fmt.Fprint(v.stderr, up+strings.Join(lines, "\x1b[K\n")+"\x1b[K\n\x1b[J")
		v.drawn = len(lines)
	}
	v.frame.Reset(frameTime)
}
