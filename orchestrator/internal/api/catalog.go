package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// maxUpload is more than the JSON of the largest catalog.
	maxUpload = 64 << 20
	// maxDiff keeps one document from filling a reply.
	maxDiff = 32 << 10
	// changeTries bounds how often a change is worked out while others keep coming first.
	changeTries = 5
	timesShown  = 5
)

// catalogAPI has the verbs of the catalog's documents.
type catalogAPI struct{ *Options }

func (a catalogAPI) verbs() verbs {
	return verbs{
		bus.VerbCatalogApply:   handle(administer, a.apply),
		bus.VerbCatalogDelete:  handle(administer, a.delete),
		bus.VerbCatalogList:    handle(readAll, a.list),
		bus.VerbCatalogShow:    handle(readAll, a.show),
		bus.VerbCatalogHistory: handle(readAll, a.history),
		bus.VerbFileGet:        handle(readAll, a.getFile),
		bus.VerbRunbookList:    handle(anyRole, a.listRunbooks),
		bus.VerbRunbookShow:    handle(anyRole, a.showRunbook),
		bus.VerbRunbookRun:     handle(operate, a.Submit.Runbook),
	}
}

// storedCatalog returns the catalog once all of it is stored.
func (o *Options) storedCatalog(ctx context.Context) (*catalog.View, error) {
	return core.Get(ctx, o.Loop, func(c *core.Core) *catalog.View { return c.Catalog.Current() })
}

// A proposal is a change of the catalog that has been worked out, with its reply and its audit entries.
type proposal[Reply any] struct {
	change *catalog.Change
	reply  Reply
	audit  []bus.AuditEntry
}

// changeCatalog works a change out beside the loop, and stores it unless another has come first.
func changeCatalog[Reply any](
	ctx context.Context, o *Options, by core.Caller,
	propose func(*catalog.View, catalog.Author) (proposal[Reply], error),
) (reply Reply, err error) {
	if err := o.Submit.Formats.Check(ctx, catalog.Feature); err != nil {
		return reply, err
	}
	for range changeTries {
		// A resend may be refused by now, and must still get its first reply.
		p, refusal := propose(o.Submit.Catalog(), catalog.Author{Name: by.Name, At: time.Now()})
		reply, err = core.Once(ctx, o.Loop, by, func(now time.Time, c *core.Core) (Reply, error) {
			if refusal == nil {
				refusal = c.ChangeCatalog(now, p.change)
			}
			if refusal != nil {
				return p.reply, refusal
			}
			for _, entry := range p.audit {
				c.Audit(now, by, entry)
			}
			return p.reply, nil
		})
		if !errors.Is(err, catalog.ErrStale) {
			break
		}
	}
	return reply, err
}

type documentProposal = proposal[bus.CatalogReply]

func (a catalogAPI) apply(ctx context.Context, by core.Caller, r bus.CatalogRequest) (bus.CatalogReply, error) {
	sources, err := a.sourcesOf(ctx, r)
	if err != nil {
		return bus.CatalogReply{}, err
	}
	propose := func(view *catalog.View, author catalog.Author) (documentProposal, error) {
		change, err := view.Apply(author, sources, r.Prune)
		if err == nil && !r.DryRun {
			err = a.holdFiles(ctx, change)
		}
		if err != nil {
			return documentProposal{}, err
		}
		p := proposalOf(change)
		p.reply.Notices = append(p.reply.Notices, a.Submit.PolicyNotices(ctx, change.Next(), change.Versions)...)
		return p, nil
	}
	if r.DryRun {
		p, err := propose(a.Submit.Catalog(), catalog.Author{Name: by.Name, At: time.Now()})
		return p.reply, cmp.Or(err, a.Submit.Formats.Check(ctx, catalog.Feature))
	}
	return changeCatalog(ctx, a.Options, by, propose)
}

func (a catalogAPI) sourcesOf(ctx context.Context, r bus.CatalogRequest) (sources []bus.DocumentSource, err error) {
	if r.Upload == "" {
		return r.Documents, nil
	}
	if r.Documents != nil || !batch.IsDigest(r.Upload) {
		return nil, wire.Refuse(bus.CodeInvalid, "upload: give either documents, or the SHA-256 of their file")
	}
	data, err := a.Files.Read(ctx, r.Upload, maxUpload)
	if err != nil {
		return nil, err
	}
	if err := bus.Decode(data, &sources); err != nil {
		return nil, wire.Invalid(fmt.Errorf("upload: it is not a JSON list of documents: %w", err))
	}
	return sources, nil
}

// holdFiles checks that the master has all the files of a change, and keeps them until the catalog does.
func (a catalogAPI) holdFiles(ctx context.Context, change *catalog.Change) error {
	digests := map[string]bool{}
	for _, d := range change.Versions {
		for _, digest := range d.Files {
			digests[digest] = true
		}
	}
	return a.Files.Hold(ctx, slices.Sorted(maps.Keys(digests)))
}

func (a catalogAPI) delete(ctx context.Context, by core.Caller, r bus.DocumentName) (bus.CatalogReply, error) {
	return changeCatalog(ctx, a.Options, by, func(view *catalog.View, author catalog.Author) (documentProposal, error) {
		change, err := view.Delete(author, r)
		if err != nil {
			return documentProposal{}, err
		}
		return proposalOf(change), nil
	})
}

func proposalOf(change *catalog.Change) documentProposal {
	p := documentProposal{change: change, reply: bus.CatalogReply{Unchanged: change.Unchanged}}
	used := budget(wire.MaxData / 2) // The reply must also fit in a receipt, sealed and in base64.
	p.reply.Changes = []bus.DocumentChange{}
	for _, d := range change.Versions {
		before := change.Before(d)
		c := bus.DocumentChange{DocumentName: d.DocumentName, Version: d.Version}
		switch {
		case d.Deleted:
			c.Action = "delete"
			p.reply.Deleted++
		case before == nil:
			c.Action = "create"
			p.reply.Created++
		default:
			c.Action = "update"
			p.reply.Updated++
		}
		detail := fmt.Sprintf("%s %s, version %d", c.Action, d.Kind, d.Version)
		p.audit = append(p.audit, bus.AuditEntry{Name: d.Name, Detail: detail})
		if used > wire.MaxData {
			continue
		}
		c.Diff = shortDiff(d, before)
		if schedule := catalog.BodyOf[catalog.Schedule](d); schedule != nil {
			c.Next = schedule.Calendar.NextTimes(d.Applied.Time, timesShown)
		}
		if used.admits(c) {
			p.reply.Changes = append(p.reply.Changes, c)
		}
	}
	if left := len(change.Versions) - len(p.reply.Changes); left > 0 {
		p.reply.Notices = []string{fmt.Sprintf("the last %d changes do not fit in a reply, and are only counted", left)}
	}
	return p
}

func shortDiff(d, before *catalog.Document) string {
	diff := d.Diff(before)
	if len(diff) > maxDiff {
		return diff[:strings.LastIndex(diff[:maxDiff], "\n")+1] + "(the rest of this diff is left out)\n"
	}
	return diff
}

func (a catalogAPI) list(ctx context.Context, _ core.Caller, r bus.DocumentsRequest) (bus.Page[bus.Document], error) {
	if err := catalog.CheckKind(r.Kind); err != nil && r.Kind != "" {
		return bus.Page[bus.Document]{}, wire.Invalid(err)
	}
	view, err := a.storedCatalog(ctx)
	if err != nil {
		return bus.Page[bus.Document]{}, err
	}
	var all []bus.Document
	for d := range view.All(r.Kind) {
		listed := d.Document
		if !r.Content {
			listed.DocumentContent = bus.DocumentContent{}
		}
		all = append(all, listed)
	}
	return pageByID(all, r.Cursor, func(d bus.Document) string { return d.String() }), nil
}

func (a catalogAPI) show(ctx context.Context, _ core.Caller, r bus.DocumentName) (bus.Document, error) {
	view, err := a.storedCatalog(ctx)
	if err != nil {
		return bus.Document{}, err
	}
	d, err := view.Find(r.Kind, r.Name)
	return cmp.Or(d, new(catalog.Document)).Document, err
}

func (a catalogAPI) history(ctx context.Context, _ core.Caller, r bus.DocumentName) (bus.Page[bus.Document], error) {
	var page bus.Page[bus.Document]
	view, err := a.storedCatalog(ctx)
	if err != nil {
		return page, err
	}
	var all []bus.Document
	var before *catalog.Document
	for _, d := range view.History(r) {
		version := d.Document
		version.Diff = shortDiff(d, before)
		all = append(all, version)
		before = d
	}
	if all == nil {
		_, err = view.Find(r.Kind, r.Name)
	}
	slices.Reverse(all)
	page.Items = fitting(new(budget), "versions", all, &page.Notices)
	return page, err
}

func (a catalogAPI) getFile(ctx context.Context, _ core.Caller, r bus.GetRequest) (bus.GetReply, error) {
	if !a.Submit.Catalog().HasFile(r.SHA256) {
		return bus.GetReply{}, wire.Refuse(bus.CodeNotFound, "no runbook has that file; list the catalog again")
	}
	if r.Piece == nil {
		file, err := a.Files.Find(ctx, r.SHA256)
		return bus.GetReply{Size: file.Size}, err
	}
	if !r.Piece.Valid() {
		return bus.GetReply{}, errPiece
	}
	chunk, err := a.Files.Chunk(ctx, bus.File{SHA256: r.SHA256}, r.Piece.Chunk())
	r.Piece.Data = r.Piece.Of(chunk)
	return bus.GetReply{Piece: r.Piece}, err
}

func describeRunbook(d *catalog.Document) bus.Runbook {
	book := cmp.Or(catalog.BodyOf[catalog.Runbook](d), new(catalog.Runbook))
	return bus.Runbook{Name: d.Name, Version: d.Version, Description: d.Description, Inputs: book.Inputs}
}

func (a catalogAPI) listRunbooks(
	ctx context.Context, by core.Caller, r bus.PageRequest,
) (bus.Page[bus.Runbook], error) {
	view, err := a.storedCatalog(ctx)
	if err != nil {
		return bus.Page[bus.Runbook]{}, err
	}
	var all []bus.Runbook
	for d := range view.All(catalog.KindRunbook) {
		if by.SeesRunbook(d.Name) {
			all = append(all, describeRunbook(d))
		}
	}
	return pageByID(all, r.Cursor, func(r bus.Runbook) string { return r.Name }), nil
}

func (a catalogAPI) showRunbook(ctx context.Context, by core.Caller, r bus.NameRequest) (bus.Runbook, error) {
	if !by.SeesRunbook(r.Name) {
		return bus.Runbook{}, by.Forbid("see the runbook %.80s", r.Name)
	}
	view, err := a.storedCatalog(ctx)
	if err != nil {
		return bus.Runbook{}, err
	}
	d, err := view.Find(catalog.KindRunbook, r.Name)
	if err != nil {
		return bus.Runbook{}, err
	}
	book := describeRunbook(d)
	book.Text = d.Text
	return book, nil
}
