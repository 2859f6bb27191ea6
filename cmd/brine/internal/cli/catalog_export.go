package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
)

// exportCatalog writes KINDs/NAME.yaml for each document. A runbook gets a folder, so that its files are its own.
func exportCatalog(ctx context.Context, c *client.Client, dir string, documents []bus.Document) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return usage("%v; name a folder that you can write", err)
	}
	entries, err := os.ReadDir(dir)
	isVisible := func(entry fs.DirEntry) bool { return !strings.HasPrefix(entry.Name(), ".") }
	if err != nil || slices.ContainsFunc(entries, isVisible) { // An apply would take the old files with the new.
		return usage("%s is not an empty folder; name a new one, or empty it but for files such as .git", dir)
	}
	root, err := os.OpenRoot(dir) // No name from a master can lead out of it.
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	for _, d := range documents {
		if err := exportDocument(ctx, c, root, d); err != nil {
			return fmt.Errorf("the export in %s is not complete, for want of the %s: %w", dir, d.DocumentName, err)
		}
	}
	return nil
}

func exportDocument(ctx context.Context, c *client.Client, root *os.Root, d bus.Document) error {
	folder := d.Kind + "s"
	if d.Kind == "runbook" {
		folder = filepath.Join(folder, d.Name)
	}
	texts := maps.Collect(maps.All(d.Includes))
	name := d.Name + ".yaml"
	for texts[name] != "" || d.Files[name] != "" {
		name = "_" + name
	}
	texts[name] = d.Text
	for path, digest := range d.Files {
		delete(texts, path)
		download := func(to io.Writer) error { return c.Download(ctx, digest, to) }
		if err := createIn(root, filepath.Join(folder, path), download); err != nil {
			return err
		}
	}
	for path, text := range texts {
		write := func(to io.Writer) error {
			_, err := io.WriteString(to, text)
			return err
		}
		if err := createIn(root, filepath.Join(folder, path), write); err != nil {
			return err
		}
	}
	return nil
}

func createIn(root *os.Root, path string, write func(io.Writer) error) error {
	if err := root.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := root.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
