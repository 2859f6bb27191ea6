// Package grains holds a minion's facts about itself. What it detects is
// overridden by the operator's file, and that by what grains.setval has set.
// Detection asks only the kernel and local files, never DNS or a cloud, and runs no program.
package grains

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"sync"

	"github.com/google/renameio/v2"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
)

// Grains is safe for concurrent use.
type Grains struct {
	id, file, setPath string

	mu                 sync.Mutex
	fromFile, set, all map[string]any // Replaced, never changed.
}

// Load reads the operator's file, if one is named, and the values that were set and kept in setPath.
func Load(id, file, setPath string) (*Grains, error) {
	g := &Grains{id: id, file: file, setPath: setPath}
	if file != "" {
		if err := read(file, &g.fromFile); err != nil {
			return nil, err
		}
	}
	return g, g.loadSet()
}

// LoadOr is [Load], but takes earlier in place of the operator's file if that has a fault.
func LoadOr(earlier map[string]any, id, file, setPath string) (*Grains, error) {
	g := &Grains{id: id, file: file, setPath: setPath, fromFile: earlier}
	if err := g.loadSet(); err != nil {
		return nil, err
	}
	_ = g.Reload() // A fault leaves them as they are.
	return g, nil
}

func (g *Grains) loadSet() (err error) {
	if err := read(g.setPath, &g.set); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	g.all, err = g.merge(g.fromFile, g.set)
	return err
}

// FromFile returns the grains of the operator's file. The caller must not change them.
func (g *Grains) FromFile() map[string]any {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.fromFile
}

func read(path string, into *map[string]any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("read grains: %w; check the path", err)
	}
	return document.Decode(path, data, into)
}

func (g *Grains) merge(fromFile, set map[string]any) (map[string]any, error) {
	all := detect()
	maps.Copy(all, fromFile)
	maps.Copy(all, set)
	all["id"] = g.id
	data, err := bus.Encode(all)
	if len(data) > bus.MaxGrains {
		err = fmt.Errorf("the grains come to %d KiB and the limit is %d KiB; remove some",
			len(data)>>10, bus.MaxGrains>>10)
	}
	return all, err
}

// All returns every grain. The caller must not change them.
func (g *Grains) All() map[string]any {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.all
}

// Refresh detects again, since addresses change.
func (g *Grains) Refresh() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if all, err := g.merge(g.fromFile, g.set); err == nil {
		g.all = all
	}
}

// Reload reads the operator's file again, if one is named, and detects again. After an error no grain has changed.
func (g *Grains) Reload() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	fromFile, err := g.reread()
	if err != nil {
		return err
	}
	all, err := g.merge(fromFile, g.set)
	if err != nil {
		return err
	}
	g.fromFile = fromFile
	g.all = all
	return nil
}

func (g *Grains) reread() (map[string]any, error) {
	if g.file == "" {
		return nil, nil
	}
	// A pipe that was read at the start would now block, or seem to hold no grains.
	info, err := os.Stat(g.file)
	if err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("read grains: %s is not a regular file, so it cannot be read again; "+
			"restart the minion", g.file)
	}
	var values map[string]any
	err = read(g.file, &values)
	return values, err
}

// Set sets a grain for good.
func (g *Grains) Set(name string, value any) error {
	if name == "id" {
		return errors.New("the id grain is the minion's id; change that with --id")
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	set := map[string]any{}
	maps.Copy(set, g.set)
	set[name] = value
	all, err := g.merge(g.fromFile, set)
	if err != nil {
		return err
	}
	data, err := bus.Encode(set)
	if err == nil { // What the next start could not read must not be written.
		err = document.Decode("value", data, &set)
	}
	if err == nil {
		err = renameio.WriteFile(g.setPath, data, 0o600)
	}
	if err == nil {
		g.set = set
		g.all = all
	}
	return err
}
