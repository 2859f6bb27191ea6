package jinja

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/brine/brine/minion/internal/process"
)

const (
	// renderer is the name under which this program renders the [Template] on its stdin.
	// Only a process of its own can be held to a limit, and be stopped.
	renderer = "brine-template"

	// MaxTime is how long a template may take.
	MaxTime   = 30 * time.Second
	maxMemory = 512 << 20
	maxStack  = 32 << 20
)

// The renderer takes over here, as the supervisor does.
func init() {
	if len(os.Args) == 1 && os.Args[0] == renderer {
		syscall.Exit(serve())
	}
}

// A Rendering is what a template has come to.
type Rendering struct {
	Content []byte `json:"content"`
	// Decoy is what it comes to with made-up secrets, or empty if that fails. So no line of it holds a real one.
	Decoy []byte `json:"decoy"`
}

type answer struct {
	Rendering
	Fault string `json:"fault,omitempty"`
}

// Render renders a template within a time. The error names the line, if one is at fault, and shows no secret.
func Render(ctx context.Context, t Template, within time.Duration) (Rendering, error) {
	input, err := json.Marshal(t)
	if err != nil {
		return Rendering{}, err
	}
	bounded, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	cmd := exec.CommandContext(bounded, process.Self())
	cmd.Args = []string{renderer}
	cmd.Env = []string{}
	cmd.Stdin = bytes.NewReader(input)
	output, err := cmd.Output()
	var a answer
	switch {
	case ctx.Err() != nil:
		return Rendering{}, ctx.Err()
	case bounded.Err() != nil:
		return Rendering{}, fmt.Errorf("it takes longer than %s; check its loops", within)
	case cmd.ProcessState == nil:
		return Rendering{}, fmt.Errorf("its renderer cannot be started: %w", err)
	case err != nil || json.Unmarshal(output, &a) != nil:
		return Rendering{}, fmt.Errorf("it needs more than %d MiB of memory, or calls itself without end; "+
			"check its loops and its macros", maxMemory>>20)
	case a.Fault != "":
		return Rendering{}, errors.New(a.Fault)
	default:
		return a.Rendering, nil
	}
}

func serve() (status int) {
	debug.SetMaxStack(maxStack)
	debug.SetMemoryLimit(maxMemory / 2)
	limitMemory(maxMemory)
	var t Template
	if json.NewDecoder(os.Stdin).Decode(&t) != nil || json.NewEncoder(os.Stdout).Encode(t.answer()) != nil {
		return 1
	}
	return 0
}

func (t Template) answer() answer {
	content, err := t.render()
	decoy, decoyErr := content, err
	if len(t.Secrets) > 0 {
		decoy, decoyErr = t.withDecoys().render()
	}
	if err == nil {
		return answer{Rendering: Rendering{content, decoy}}
	}
	if decoyErr != nil && decoyErr.Error() == err.Error() {
		return answer{Fault: err.Error()}
	}
	hidden := fault{text: "it fails on the value of a secret, so the cause is not shown; check that value"}
	if f, isFault := errors.AsType[*fault](err); isFault {
		hidden.line = f.line
	}
	return answer{Fault: hidden.Error()}
}

func (t Template) withDecoys() Template {
	decoys := map[string]string{}
	for name := range t.Secrets {
		decoys[name] = rand.Text()
	}
	t.Secrets = decoys
	return t
}
