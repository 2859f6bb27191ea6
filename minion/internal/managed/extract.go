package managed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/minion/internal/archive"
)

const (
	// stallTime is how long a download may get nothing.
	stallTime = 2 * time.Minute
	// maxListed is how many of an archive's entries a diff names.
	maxListed = 50
)

func (w *worker) extract(ctx context.Context) error {
	info, err := w.follow()
	switch {
	case err != nil:
		return err
	case info != nil && !info.IsDir():
		return fmt.Errorf("%s is there, and is not a folder; remove it with file.absent", w.Path)
	}
	file, err := w.openArchive(ctx)
	if err != nil {
		return err
	}
	defer file.Close()
	w.Archive.UID = w.Options.UID
	w.Archive.GID = w.Options.GID
	plan, err := archive.Compare(ctx, file, w.Path, w.Archive)
	if err != nil {
		return fmt.Errorf("%s: %w; nothing was extracted", w.Label, err)
	}
	if !w.differs(describeEntries(w.Path, info == nil, plan.Differing())) {
		return nil
	}
	if err := w.needParent(); err != nil {
		return err
	}
	err = plan.Extract(ctx)
	w.report.Changed = w.report.Changed || err == nil || info != nil
	return err
}

func describeEntries(dir string, isNew bool, names []string) string {
	if isNew {
		return fmt.Sprintf("new folder %s, with %d entries\n", dir, len(names))
	}
	var lines strings.Builder
	for _, name := range names[:min(len(names), maxListed)] {
		fmt.Fprintf(&lines, "extracted %s\n", filepath.Join(dir, name))
	}
	if len(names) > maxListed {
		fmt.Fprintf(&lines, "and %d more\n", len(names)-maxListed)
	}
	return lines.String()
}

// openArchive returns the archive only if it has the SHA-256 that the order names.
func (w *worker) openArchive(ctx context.Context) (*os.File, error) {
	path := w.Source
	if w.URL != "" {
		path = filepath.Join(w.Dir, "download")
		if w.Cache.Take(w.SHA256, path) {
			return os.Open(path)
		}
		if err := w.download(ctx, path); err != nil {
			return nil, fmt.Errorf("%s cannot be fetched: %w", w.Label, err)
		}
	}
	file, err := os.Open(path)
	if err != nil || w.SHA256 == "" {
		return file, err
	}
	found, err := bus.Identify(file)
	if err == nil && found.SHA256 != w.SHA256 {
		const text = "%s has the SHA-256 %s and not %s; check the source and source_hash"
		err = fmt.Errorf(text, w.Label, found.SHA256, w.SHA256)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	w.Cache.Keep(w.SHA256, path)
	return file, nil
}

func (w *worker) download(ctx context.Context, path string) (err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTime, func() { cancel(fmt.Errorf("nothing has come for %s", stallTime)) })
	defer stall.Stop()
	defer func() {
		if withURL, is := errors.AsType[*url.Error](err); is { // That may have a token in it.
			err = withURL.Err
		}
	}()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, w.URL, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept-Encoding", "identity") // Or a .tar.gz may arrive unpacked, with another hash.
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }() // It is only read.
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answers %s; check the URL", response.Status)
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	limit := w.Archive.MaxStream()
	size, err := io.Copy(io.MultiWriter(file, progress{stall}), io.LimitReader(response.Body, limit+1))
	if size > limit {
		return errors.New("it is larger than max_size; raise that")
	}
	return err
}

// progress puts a timer off with every write.
type progress struct{ stall *time.Timer }

func (p progress) Write(data []byte) (int, error) {
	p.stall.Reset(stallTime)
	return len(data), nil
}
