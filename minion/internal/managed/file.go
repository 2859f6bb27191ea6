package managed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/minion/internal/jinja"
	"github.com/brine/brine/minion/internal/process"
	"github.com/brine/brine/minion/internal/replace"
)

const (
	maxTemplate = 1 << 20
	// maxValidateOutput is how much of validate's output a fault repeats.
	maxValidateOutput = 16 << 10
)

// A version is a file's content, old or new. The zero value is that of no file.
type version struct {
	*io.SectionReader
	digest string
	// text is the content, if that is text and short enough for a diff.
	text   string
	isText bool
}

func newVersion(content io.ReaderAt) (v version, err error) {
	file, err := bus.Identify(content)
	if err != nil {
		return v, err
	}
	v = version{SectionReader: io.NewSectionReader(content, 0, file.Size), digest: file.SHA256}
	if file.Size <= maxDiffed {
		data, err := io.ReadAll(v.reader())
		v.text = string(data)
		v.isText = isText(v.text)
		return v, err
	}
	return v, nil
}

func (v version) reader() io.Reader { return io.NewSectionReader(v, 0, v.Size()) }

// openVersion leaves the file open until the worker exits.
func openVersion(path string) (version, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return version{}, err
	}
	return newVersion(file)
}

func (w *worker) writeFile(ctx context.Context) error {
	wanted, decoy, err := w.wantedVersion(ctx)
	if err != nil {
		return err
	}
	info, err := w.follow()
	if err != nil {
		return err
	}
	old, err := w.oldVersion(info)
	if err != nil {
		return err
	}
	secrecy, err := w.secrecyOf(old, wanted, decoy)
	if err != nil {
		return err
	}
	if old.digest == "" && w.Options.Mode == nil && secrecy.inNew {
		w.Options.Mode = new(uint32(0o600))
	}
	if err := w.needParent(); err != nil {
		return err
	}
	diff := w.describe(info, old, wanted, secrecy)
	if w.Test && w.Validate != "" && old.digest != wanted.digest {
		w.report.Warnings = append(w.report.Warnings, "a test does not run validate")
	}
	if !w.differs(diff) {
		return w.remember(secrecy)
	}
	if old.digest != wanted.digest {
		if err := w.validate(ctx, wanted, secrecy); err != nil {
			return err
		}
	}
	if err := errors.Join(ctx.Err(), w.remember(secrecy), w.keepOld(info)); err != nil {
		return err
	}
	err = replace.Content(w.Path, wanted.SectionReader, w.Options)
	w.report.Changed = w.report.Changed || err == nil || w.isNoLonger(old)
	return err
}

// isNoLonger reports whether a write that has failed has touched the file all the same.
func (w *worker) isNoLonger(old version) bool {
	now, _ := openVersion(w.Path) // No file has no digest.
	return now.digest != old.digest
}

func (w *worker) wantedVersion(ctx context.Context) (wanted version, _ decoy, err error) {
	if w.Source != "" {
		wanted, err = openVersion(w.Source)
	} else {
		wanted, err = newVersion(strings.NewReader(w.Contents))
	}
	if err != nil || w.Template == nil {
		return wanted, decoy{text: wanted.text}, err
	}
	rendering, err := w.render(ctx, wanted)
	if err != nil {
		return wanted, decoy{}, fmt.Errorf("%s: %w", w.Label, err)
	}
	wanted, err = newVersion(bytes.NewReader(rendering.Content))
	if bytes.Equal(rendering.Content, rendering.Decoy) {
		return wanted, decoy{text: wanted.text}, err
	}
	return wanted, decoy{text: string(rendering.Decoy), differs: true}, err
}

func (w *worker) render(ctx context.Context, source version) (jinja.Rendering, error) {
	if source.Size() > maxTemplate {
		return jinja.Rendering{}, fmt.Errorf("it is larger than %d MiB; send it without template", maxTemplate>>20)
	}
	text, err := document.Text([]byte(source.text))
	if err != nil {
		return jinja.Rendering{}, err
	}
	w.Template.Text = text
	return jinja.Render(ctx, *w.Template, jinja.MaxTime)
}

func (w *worker) oldVersion(info fs.FileInfo) (version, error) {
	switch {
	case info == nil || isLink(info):
		return version{isText: true}, nil
	case !info.Mode().IsRegular():
		return version{}, fmt.Errorf("%s is there, and is not a plain file; remove it with file.absent", w.Path)
	default:
		return openVersion(w.Path)
	}
}

// describe returns all that differs, or "".
func (w *worker) describe(info fs.FileInfo, old, wanted version, s secrecy) string {
	heading := "new file " + w.Path + "\n"
	if old.digest != "" {
		has := ownershipOf(info)
		heading = has.diff(has.with(w.Options))
	} else if isLink(info) {
		heading = "new file " + w.Path + ", in place of a link\n"
	}
	switch {
	case old.digest == wanted.digest:
		return heading
	case w.HideDiff:
		return heading + "the content of " + w.Path + " differs; show_changes is off\n"
	case !old.isText || !wanted.isText:
		return heading + fmt.Sprintf("the content of %s differs; it is not text, or is larger than %d MiB\n",
			w.Path, maxDiffed>>20)
	default:
		return heading + unified(w.Path, old.text, wanted.text, s.shows)
	}
}

// validate has the new content checked beside the file, where the paths in it mean the same.
func (w *worker) validate(ctx context.Context, wanted version, s secrecy) error {
	if w.Validate == "" {
		return nil
	}
	file, err := os.CreateTemp(filepath.Dir(w.Path), ".brine-")
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", filepath.Dir(w.Path), errors.Unwrap(err))
	}
	defer func() { _ = os.Remove(file.Name()) }() // Nothing more could be done.
	_, err = io.Copy(file, wanted.reader())
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	var output head
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", strings.ReplaceAll(w.Validate, "%s", shellquote.Join(file.Name())))
	cmd.Stdout = &output
	cmd.Stderr = &output
	cmd.WaitDelay = time.Second
	err = cmd.Run()
	if ctx.Err() != nil || cmd.ProcessState != nil && cmd.ProcessState.Success() {
		return ctx.Err()
	}
	said := strings.ReplaceAll(string(output), file.Name(), w.Path) // Equal faults then fold together.
	said = s.scrub(process.Mask(said, w.Secrets), wanted.text)
	return fmt.Errorf("validate refused the new content (%w), so %s is as it was:\n%.*s",
		err, w.Path, maxValidateOutput, strings.TrimSpace(said))
}

// A head keeps the start of an output: so much more than is shown that no secret is cut in two before it is masked.
type head []byte

func (h *head) Write(data []byte) (int, error) {
	room := max(16*maxValidateOutput-len(*h), 0)
	*h = append(*h, data[:min(len(data), room)]...)
	return len(data), nil
}
