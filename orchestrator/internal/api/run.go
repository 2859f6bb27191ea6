package api

import (
	"context"
	"encoding/base64"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/transfer"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/files"
	"github.com/brine/brine/orchestrator/internal/submit"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// runAPI has the verbs that start a batch, or lead up to that.
type runAPI struct{ *Options }

func (a runAPI) verbs() verbs {
	return verbs{
		bus.VerbRun:          handle(operate, a.Submit.Batch),
		bus.VerbJobRetry:     a.ofOwnJob(handle(operate, a.Submit.Retry)),
		bus.VerbJobPlanRetry: a.ofOwnJob(handle(operate, a.planRetry)),
		bus.VerbPlan:         handle(operate, a.plan),
		bus.VerbFilePut:      withPiece(operate, a.putFile),
	}
}

func (a runAPI) plan(ctx context.Context, by core.Caller, r bus.PlanRequest) (bus.PlanReply, error) {
	preview, err := a.Submit.PreviewBatch(ctx, by.User, r.Spec)
	if err != nil {
		return bus.PlanReply{}, err
	}
	return planReply(preview, r.Cursor, 0), nil
}

func (a runAPI) planRetry(ctx context.Context, by core.Caller, r bus.RetryPlanRequest) (bus.RetryPlan, error) {
	preview, err := a.Submit.PreviewRetry(ctx, by.User, r.RetryRequest)
	if err != nil {
		return bus.RetryPlan{}, err
	}
	if flow := preview.Flow; flow != nil {
		flow.Steps = fitting(new(budget), "steps", flow.Steps, &flow.Notices)
		return bus.RetryPlan{Flow: flow}, nil
	}
	preview.Spec.Target = nil
	used := budget(len(wire.Encode(preview.Spec)))
	return bus.RetryPlan{Spec: &preview.Spec, Batch: new(planReply(preview.Batch, r.Cursor, used))}, nil
}

func planReply(preview submit.BatchPreview, cursor string, used budget) bus.PlanReply {
	reply := bus.PlanReply{Window: preview.Window, Stages: preview.Stages, Stop: preview.Stop}
	reply.Bindings = preview.Bindings
	reply.Page = pageWithin(used, plannedMinions(preview), cursor, func(m bus.PlannedMinion) string { return m.ID })
	reply.Notices = preview.Notices
	return reply
}

// plannedMinions returns the targets of a preview in natural order.
func plannedMinions(preview submit.BatchPreview) (minions []bus.PlannedMinion) {
	for round, ids := range preview.Rounds {
		for _, id := range ids {
			position := len(minions) + 1
			stage, _ := slices.BinarySearch(preview.Stages, position)
			minion := bus.PlannedMinion{ID: id, Up: true, Place: position, Stage: stage + 1, Round: round + 1}
			minions = append(minions, minion)
		}
	}
	for _, id := range slices.Concat(preview.Down, preview.Skipped) {
		minions = append(minions, bus.PlannedMinion{ID: id, Up: preview.Up[id]})
	}
	for _, id := range preview.Held {
		minions = append(minions, bus.PlannedMinion{ID: id, Up: preview.Up[id], Held: true})
	}
	slices.SortFunc(minions, func(a, b bus.PlannedMinion) int { return batch.CompareIDs(a.ID, b.ID) })
	return minions
}

// withPiece is [handle] for an upload, in which raw data may follow the request.
func withPiece(p permission, f handler[bus.PutRequest, bus.PutReply]) verb {
	return verb{p, func(ctx context.Context, by core.Caller) (any, error) {
		text, data := transfer.Split(by.Body)
		var request bus.PutRequest
		if err := document.Decode("request", text, &request); err != nil {
			return nil, wire.Invalid(err)
		}
		if request.Piece != nil {
			request.Piece.Data = data
		}
		return f(ctx, by, request)
	}}
}

func (a runAPI) putFile(ctx context.Context, _ core.Caller, r bus.PutRequest) (reply bus.PutReply, err error) {
	switch {
	case r.Piece == nil:
		return a.putChunk(ctx, r)
	case !batch.IsDigest(r.SHA256) || r.Size < 0:
		return reply, wire.Refuse(bus.CodeInvalid, "give the file's sha256 in hex, and its size")
	case r.Piece.Length == 0:
		reply.MissingFrom, reply.MissingTo, err = a.Files.Missing(ctx, r.File)
		return reply, err
	case !files.IsPieceOf(r.File, *r.Piece):
		const text = "piece: give whole KiB of one chunk of %d KiB, or the file's end, with the data after a zero byte"
		return reply, wire.Refuse(bus.CodeInvalid, text, bus.ChunkSize>>10)
	default:
		return reply, a.Files.PutPiece(ctx, r.File, *r.Piece)
	}
}

func (a runAPI) putChunk(ctx context.Context, r bus.PutRequest) (bus.PutReply, error) {
	data, err := base64.StdEncoding.DecodeString(r.Data)
	namesChunk := batch.IsDigest(r.SHA256) && r.Size >= 0 && r.Chunk >= 0 && r.Chunk < max(r.Chunks(), 1)
	if err != nil || !namesChunk || len(data) != r.ChunkLen(r.Chunk) {
		const text = "give sha256 in hex, size, and in data one chunk of %d KiB, or the last, in base64"
		return bus.PutReply{}, wire.Refuse(bus.CodeInvalid, text, bus.ChunkSize>>10)
	}
	whole, err := a.Files.Put(ctx, r.File, r.Chunk, data)
	return bus.PutReply{Whole: whole}, err
}
