package batches

import (
	"fmt"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/transfer"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// transferInterval is how long transfers go on before a batch has an event of them, and then between its events.
const transferInterval = time.Second

// A FileRequest is a minion's report that asks for a piece of a file. The first release asks for a whole chunk.
type FileRequest struct {
	Report
	File bus.File
}

// Answer returns the order that answers the request, given the chunk that it names. No chunk is a refusal.
func (r FileRequest) Answer(chunk []byte) bus.Order {
	order := bus.Order{Versioned: bus.Current(), Kind: bus.KindFile, Execution: r.Execution, Chunk: r.Chunk}
	if r.Piece == nil {
		order.Data = chunk
	} else {
		order.Piece = &transfer.Piece{Offset: r.Piece.Offset, Length: r.Piece.Length, Data: r.Piece.Of(chunk)}
	}
	return order
}

// serveFile lets a minion have only the file of an execution that it was sent.
func (b *Batches) serveFile(now time.Time, r *runner, report Report) {
	if r == nil || !r.awaits(report) || r.file(report.Try) == nil {
		b.turn.Order(report.Minion, report.Agent, FileRequest{Report: report}.Answer(nil))
		return
	}
	file := *r.file(report.Try)
	b.followUps.Serve = append(b.followUps.Serve, FileRequest{report, file})
	moved := int64(report.Chunk) * bus.ChunkSize
	if report.Piece != nil {
		moved = report.Piece.Offset
	}
	r.noteProgress(now, report, batch.StillRunning, progress{moved, file.Size})
}

// Fetching tells a batch how much has come of a return that a report has offered.
func (b *Batches) Fetching(now time.Time, offer Report, moved int64) {
	if r := b.open[offer.JID]; r != nil && r.awaits(offer) {
		r.noteProgress(now, offer, batch.Finished, progress{moved, int64(offer.Result.Size)})
	}
}

// noteProgress counts a transfer's progress as an answer, since the answer to a probe may wait behind its pieces.
func (r *runner) noteProgress(now time.Time, report Report, answer batch.Answer, p progress) {
	r.now = now
	r.Answer(now, report.target(), report.Try, answer)
	r.batches.jobs.Touch(r.job)
	if data, due := r.transfers.note(now, report.target(), p); due {
		event := r.job.LiveEvent(bus.TopicTransfer, data)
		event.ID += fmt.Sprint("/", now.UnixMicro())
		r.emit(event)
	}
}

// transfers are those that a batch has under way.
type transfers struct {
	byTarget map[string]progress
	told     time.Time // When the last event was, or the first of these transfers began.
}

type progress struct{ moved, size int64 }

// note returns the sum of the transfers, if an event is due.
func (t *transfers) note(now time.Time, target string, p progress) (sum bus.TransferData, due bool) {
	if len(t.byTarget) == 0 {
		t.byTarget = map[string]progress{}
		t.told = now
	}
	t.byTarget[target] = progress{min(max(p.moved, 0), p.size), p.size}
	if now.Sub(t.told) < transferInterval {
		return sum, false
	}
	t.told = now
	sum = bus.TransferData{Minions: len(t.byTarget), Stamped: wire.Stamped(now)}
	for _, p := range t.byTarget {
		sum.Moved += p.moved
		sum.Size += p.size
	}
	return sum, true
}

func (t *transfers) forget(targets []string) {
	for _, target := range targets {
		delete(t.byTarget, target)
	}
}
