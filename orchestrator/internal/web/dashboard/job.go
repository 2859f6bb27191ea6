package dashboard

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	newsPause = 200 * time.Millisecond
	// What gathers between two lines is bounded. The oldest notes are dropped, and the newest live output.
	maxNotes     = 100
	maxLiveBytes = 1 << 20
)

// news is what has changed of a job since the last line.
type news struct {
	Job *summary `json:"job,omitempty"`
	// Spec is only in the first, as are a batch's Calls and a workflow's Order and Needs.
	Spec  *batch.Spec         `json:"spec,omitempty"`
	Calls []plannedCall       `json:"calls,omitempty"`
	Order []string            `json:"order,omitempty"`
	Needs map[string][]string `json:"needs,omitempty"`
	// Targets are all of them, in order of id.
	Targets []string `json:"targets,omitempty"`
	// Minions are [target]s.
	Minions map[string]json.RawMessage `json:"minions,omitempty"`
	Outputs []output                   `json:"outputs,omitempty"`
	Live    []bus.OutputData           `json:"live,omitempty"`
	Notes   []note                     `json:"notes,omitempty"`
	Steps   map[string]bus.StepRecord  `json:"steps,omitempty"`
	// Situation and Why come in lines of their own.
	Situation *situation `json:"situation,omitempty"`
	Why       *bus.Why   `json:"why,omitempty"`
}

// A target is a minion's record in which each return is an index into the list of all outputs so far.
type target struct {
	*bus.MinionRecord
	// Group is the same for those that `--out grouped` shows together.
	Group string `json:"group"`
}

// A plannedCall is one of all that a minion may go through, in their order.
type plannedCall struct {
	Name      string `json:"name,omitempty"`
	Fun       string `json:"fun"`
	RunOn     string `json:"run_on,omitempty"`
	Cleanup   bool   `json:"cleanup,omitempty"`
	OnFailure bool   `json:"on_failure,omitempty"`
}

func callsOf(spec batch.Spec) (calls []plannedCall) {
	plan, _ := spec.Plan(nil, batch.Tuning{}, 0)
	for i, call := range plan.Calls {
		calls = append(calls, plannedCall{call.Name, call.Fun, call.RunOn, plan.IsCleanup(i), plan.OnFailure(i)})
	}
	return calls
}

// A note is a change in how the job runs, such as a pause or a resize.
type note struct {
	At   bus.Time `json:"at"`
	Text string   `json:"text"`
}

// A digest gathers a job's events into news, so that a page gets five lines a second however fast the job is.
type digest struct {
	outputs outputs
	targets int

	mu        sync.Mutex
	news      news
	liveBytes int
	// current is set once the job's past has been read. A page is not shown that go by.
	current, changed bool
	// job is the latest summary. Its maps are replaced, and never changed.
	job summary
}

func followJob(ctx context.Context, v viewer, send func(any) error) error {
	var d digest
	flush := func() error {
		if n, some := d.take(); some {
			return send(n)
		}
		return nil
	}
	tasks, life := errgroup.WithContext(ctx)
	tasks.Go(func() error { return httpauth.Every(life, newsPause, flush) })
	tasks.Go(func() error { return followSituation(life, v, d.shown, send) })
	tasks.Go(func() error { return followWhy(life, v, d.shown, send) })
	tasks.Go(func() error {
		v.MaxReturn = d.outputs.maxReturn()
		return v.WatchForLate(life, v.query.Get("id"), func(u client.Update) error {
			err := d.add(u)
			v.MaxReturn = d.outputs.maxReturn()
			return err
		})
	})
	return tasks.Wait()
}

func (d *digest) take() (news, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.current || !d.changed {
		return news{}, false
	}
	taken := d.news
	taken.Job = new(d.job)
	d.news = news{}
	d.liveBytes = 0
	d.changed = false
	return taken, true
}

// shown returns the job as it stands, once its past has been read.
func (d *digest) shown() (job summary, known bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.job, d.current
}

func (d *digest) add(u client.Update) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := &d.news
	r := u.Record
	d.changed = true
	d.current = d.current || !u.More
	_, topic := u.Event.Job()
	if topic == bus.TopicOutput {
		return d.addLive(u.Event)
	}
	if len(r.Minions) != d.targets {
		n.Targets = slices.SortedFunc(maps.Keys(r.Minions), batch.CompareIDs)
		d.targets = len(r.Minions)
	}
	for _, id := range u.Minions {
		if n.Minions == nil {
			n.Minions = map[string]json.RawMessage{}
		}
		m := r.Minions[id]
		*m = *m.WithoutPIDs(r.Spec)
		n.Outputs = append(n.Outputs, d.outputs.number(m)...)
		likeness := m.Likeness()
		n.Minions[id] = wire.Encode(target{m, hex.EncodeToString(likeness[:8])})
	}
	if len(u.Minions) > 0 { // Of its summary, only these have changed.
		d.job.Counts = maps.Clone(r.Counts)
		d.job.Changed = r.Changed
		return nil
	}
	d.job = summarize(r)
	switch topic {
	case bus.TopicNew:
		var flow bus.FlowNewData
		err := bus.Decode(u.Event.Data, &flow)
		n.Spec = new(r.Spec)
		if r.Flow == nil {
			n.Calls = callsOf(r.Spec)
		}
		n.Order = flow.Steps
		n.Needs = flow.Needs
		return err
	case bus.TopicStep:
		var step bus.StepData
		if n.Steps == nil {
			n.Steps = map[string]bus.StepRecord{}
		}
		err := bus.Decode(u.Event.Data, &step)
		n.Steps[step.Name] = step.StepRecord
		return err
	case bus.TopicNotice, bus.TopicPaused, bus.TopicStopping, bus.TopicCanceling, bus.TopicWaiting, bus.TopicResized,
		bus.TopicApproved, bus.TopicPriority:
		return d.addNote(u.Event)
	}
	return nil
}

func (d *digest) addLive(event bus.Event) error {
	var output bus.OutputData
	err := bus.Decode(event.Data, &output)
	d.liveBytes += len(event.Data)
	if d.liveBytes <= maxLiveBytes {
		d.news.Live = append(d.news.Live, output)
	}
	return err
}

func (d *digest) addNote(event bus.Event) error {
	var data struct {
		bus.NoticeData
		Reason   string     `json:"reason"`
		Batch    batch.Size `json:"batch"`
		Digest   string     `json:"digest"`
		Comment  string     `json:"comment"`
		Priority *int       `json:"priority"`
	}
	err := bus.Decode(event.Data, &data)
	text := data.Text + data.Reason
	if data.Batch != "" {
		text = strings.TrimSuffix("resized to "+string(data.Batch)+" by "+data.User, " by ")
	}
	if data.Digest != "" {
		text = strings.TrimSuffix("approved by "+data.User+": "+data.Comment, ": ")
	}
	if data.Priority != nil {
		text = fmt.Sprintf("priority %d, %s", *data.Priority, data.Reason)
	}
	d.news.Notes = append(d.news.Notes[max(len(d.news.Notes)+1-maxNotes, 0):], note{bus.Time(data.Stamp), text})
	return err
}
