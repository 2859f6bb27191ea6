// Package backup copies a journal to a file and back.
//
// A backup is gzipped JSON lines: a header with the format and the masters'
// secret, the journal's records in order, the chunks of files and returns, and a
// last line that lists the jobs. It does not depend on JetStream's files, so
// it can be taken from a running cluster and restored to one of any size.
package backup

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/files"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// A line is a header, a record, a chunk or the end.
type line struct {
	Format int    `json:"format,omitempty"`
	Secret []byte `json:"secret,omitempty"`

	Subject string `json:"subject,omitempty"`
	Chunk   string `json:"chunk,omitempty"`
	Data    []byte `json:"data,omitempty"`

	End  bool     `json:"end,omitempty"`
	Jobs []string `json:"jobs,omitempty"`
}

// Write writes a backup while the journal may be in use.
//
// The chain is read in order, so what is copied is a state that the journal
// has been in. Retention may meanwhile take part of a job; but it takes the
// submission first, so a job that still has one at the end was copied whole.
func Write(ctx context.Context, to io.Writer, j *journal.Journal, secret []byte) error {
	format, err := j.StoredFormat(ctx)
	if err != nil {
		return err
	}
	zip := gzip.NewWriter(to)
	out := json.NewEncoder(zip)
	if err := out.Encode(line{Format: format, Secret: secret}); err != nil {
		return err
	}
	asRecord := func(r journal.Record) line { return line{Subject: r.Subject, Data: r.Data} }
	asChunk := func(r journal.Record) line { return line{Chunk: r.Subject, Data: r.Data} }
	if err := copyRecords(out, j.CopyRecords(ctx), asRecord); err != nil {
		return err
	}
	if err := copyRecords(out, j.CopyChunks(ctx), asChunk); err != nil {
		return err
	}
	subjects, err := j.Subjects(ctx, joblog.SubmissionSubject("*"))
	if err != nil {
		return err
	}
	if now, err := j.StoredFormat(ctx); err != nil || now != format {
		return cmp.Or(err, errors.New("the journal's format rose meanwhile; try again"))
	}
	end := line{End: true}
	for _, subject := range subjects {
		end.Jobs = append(end.Jobs, joblog.JIDOf(subject))
	}
	return errors.Join(out.Encode(end), zip.Close())
}

func copyRecords(out *json.Encoder, records iter.Seq2[journal.Record, error], as func(journal.Record) line) error {
	for record, err := range records {
		if err == nil {
			err = out.Encode(as(record))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Contents is what [Check] finds in a backup.
type Contents struct {
	Secret []byte
	format int
	jobs   map[string]bool
}

// Check reads a whole backup, and fails unless it is complete and intact.
func Check(from io.Reader) (Contents, error) {
	c := Contents{jobs: map[string]bool{}}
	err := eachLine(from, func(l line) error {
		if l.Format != 0 {
			c.Secret = l.Secret
			c.format = l.Format
		}
		for _, jid := range l.Jobs {
			c.jobs[jid] = true
		}
		return nil
	})
	return c, err
}

// eachLine visits the lines of a backup, and fails unless the backup is whole and in a format that can be read.
func eachLine(from io.Reader, visit func(line) error) error {
	damaged := func(err error) error { return fmt.Errorf("it is not a whole backup (%w); take another", err) }
	zip, err := gzip.NewReader(bufio.NewReader(from))
	if err != nil {
		return damaged(err)
	}
	in := json.NewDecoder(zip)
	ended := false
	for first := true; ; first = false {
		var l line
		err := in.Decode(&l)
		switch {
		case errors.Is(err, io.EOF) && ended: // Only here has gzip compared its checksum.
			return nil
		case err != nil:
			return damaged(err)
		case first && (l.Format < journal.FirstFormat || l.Format > journal.Format):
			return fmt.Errorf("%w: it is in format %d and this release reads up to format %d; upgrade brine-master",
				journal.ErrFormat, l.Format, journal.Format)
		}
		if err := visit(l); err != nil {
			return err
		}
		ended = l.End
	}
}

// Import adds a backup to a journal that the caller has taken over, in place of what it has.
func Import(ctx context.Context, from io.ReadSeeker, j *journal.Journal) error {
	contents, err := Check(from)
	if err == nil {
		_, err = from.Seek(0, io.SeekStart)
	}
	if err == nil {
		err = j.Raise(ctx, contents.format)
	}
	for _, filter := range slices.Concat([]string{joblog.Subjects}, core.ReplacedSubjects, core.AppendedSubjects) {
		err = errors.Join(err, j.Purge(ctx, filter))
	}
	if err != nil {
		return err
	}
	var writes []journal.Write
	size := 0
	seen := map[string]bool{}
	return eachLine(from, func(l line) error {
		if owner, _, _ := strings.Cut(l.Chunk, "."); contents.jobs[owner] || owner == files.Owner {
			return j.PutChunk(ctx, l.Chunk, l.Data)
		}
		// Two records of such a subject in a backup are from before and after a change.
		single := journal.Matches(l.Subject, core.ReplacedSubjects...)
		write := journal.Write{Subject: l.Subject, Data: l.Data, Replace: single && seen[l.Subject]}
		if l.End || write.Replace || size > 8<<20 {
			if err := j.Commit(ctx, writes); err != nil {
				return err
			}
			writes = nil
			size = 0
		}
		if single || journal.Matches(l.Subject, core.AppendedSubjects...) || contents.jobs[joblog.JIDOf(l.Subject)] {
			writes = append(writes, write)
			size += len(l.Data)
			seen[l.Subject] = true
		}
		return nil
	})
}
