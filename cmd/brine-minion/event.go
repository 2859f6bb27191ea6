package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/cmd/internal/daemon"
	"github.com/brine/brine/minion"
)

// sendEvent is `brine-minion event`.
func sendEvent(ctx context.Context, flags *daemon.Flags, cfg *config) error {
	if flags.NArg() < 2 {
		return daemon.Usage(errors.New("the tag is missing; write `brine-minion event TAG [KEY=VALUE...]`"))
	}
	event := bus.MinionEvent{Tag: flags.Arg(1), Data: map[string]string{}}
	if jid := os.Getenv("BRINE_JID"); bus.IsJID(jid) { // A job's command has it.
		event.JID = jid
	}
	for _, word := range flags.Args()[2:] {
		key, value, hasValue := strings.Cut(word, "=")
		if _, repeated := event.Data[key]; !hasValue || key == "" || repeated || !utf8.ValidString(word) {
			return daemon.Usage(fmt.Errorf("%.40q is not a new key and its value; write it like mount=/var", word))
		}
		event.Data[key] = value
	}
	if err := flags.Load(cfg); err != nil {
		return err
	}
	return minion.SendEvent(ctx, cfg.Config, event)
}
