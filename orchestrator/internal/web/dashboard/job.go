package dashboard

import (
	"context"
	"encoding/json"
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
	newsPause     = 200 * time.Millisecond
	progressPause = time.Second
	// What gathers between two lines is bounded. The oldest notes are dropped, and the newest live output.
	maxNotes     = 100
	maxLiveBytes = 1 << 20
)

// news is what has changed of a job since the last line.
type news struct {
	Job *summary `json:"job,omitempty"`
	// Spec is only in the first, as are a workflow's Order and Needs.
	Spec  *batch.Spec         `json:"spec,omitempty"`
	Order []string            `json:"order,omitempty"`
	Needs map[string][]string `json:"needs,omitempty"`
	// Targets are all of them, in order of id.
	Targets []string `json:"targets,omitempty"`
	// Minions are [bus.MinionRecord]s in which each return is an index into the list of all Outputs so far.
	Minions map[string]json.RawMessage `json:"minions,omitempty"`
	Outputs []string                   `json:"outputs,omitempty"`
	Live    []bus.OutputData           `json:"live,omitempty"`
	Notes   []note                     `json:"notes,omitempty"`
	Steps   map[string]bus.StepRecord  `json:"steps,omitempty"`
	// Progress has the state of the steps that are running.
	Progress []bus.NamedStep `json:"progress,omitempty"`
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
	current, changed, isFlow bool
}

func followJob(ctx context.Context, v viewer, send func(any) error) error {
	var d digest
	jid := v.query.Get("jid")
	flush := func() error {
		if n, some := d.take(); some {
			return send(n)
		}
		return nil
	}
	tasks, life := errgroup.WithContext(ctx)
	tasks.Go(func() error { return httpauth.Every(life, newsPause, flush) })
	tasks.Go(func() error {
		return httpauth.Every(life, progressPause, func() error {
			if !d.runsSteps() {
				return nil
			}
			steps, err := v.Progress(life, jid)
			if err != nil {
				return err
			}
			notRunning := func(s bus.NamedStep) bool { return s.JID == "" || s.Status.Ended() }
			return send(news{Progress: slices.DeleteFunc(steps, notRunning)})
		})
	})
	tasks.Go(func() error {
		_, err := v.Watch(life, jid, d.add)
		return err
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
	d.news = news{}
	d.liveBytes = 0
	d.changed = false
	return taken, true
}

func (d *digest) runsSteps() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.current && d.isFlow
}

func (d *digest) add(u client.Update) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := &d.news
	r := u.Record
	d.changed = true
	d.current = d.current || !u.More
	d.isFlow = r.Flow != nil && !r.Status.Ended()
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
		n.Outputs = append(n.Outputs, d.outputs.number(r.Minions[id])...)
		n.Minions[id] = wire.Encode(r.Minions[id])
	}
	if n.Job != nil && len(u.Minions) > 0 { // Of its summary, only this has changed.
		n.Job.Counts = maps.Clone(r.Counts)
		return nil
	}
	n.Job = new(summarize(r))
	switch topic {
	case bus.TopicNew:
		var flow bus.FlowNewData
		err := bus.Decode(u.Event.Data, &flow)
		n.Spec = new(r.Spec)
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
		bus.TopicApproved:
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
		Reason string     `json:"reason"`
		Batch  batch.Size `json:"batch"`
		Digest string     `json:"digest"`
	}
	err := bus.Decode(event.Data, &data)
	text := data.Text + data.Reason
	if data.Batch != "" {
		text = strings.TrimSuffix("resized to "+string(data.Batch)+" by "+data.User, " by ")
	}
	if data.Digest != "" {
		text = "approved by " + data.User
	}
	d.news.Notes = append(d.news.Notes[max(len(d.news.Notes)+1-maxNotes, 0):], note{bus.Time(data.Stamp), text})
	return err
}
