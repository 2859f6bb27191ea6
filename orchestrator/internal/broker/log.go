package broker

import (
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/rs/zerolog"
)

// serverLog passes the server's log on. Its text may quote a client, so it goes in a field.
type serverLog struct {
	log   zerolog.Logger
	fatal chan error
	// The server tells of these nowhere else.
	writeFailed, nameTaken atomic.Bool
}

func (l *serverLog) write(level zerolog.Level, format string, args []any) {
	text := fmt.Sprintf(format, args...)
	switch lower := strings.ToLower(text); {
	case strings.Contains(lower, " - cid:"): // Anyone can cause it, and it may quote what they sent.
		level = zerolog.DebugLevel
	case strings.HasPrefix(lower, "error trying to connect to route"): // The master says once that a peer is down.
		level = zerolog.DebugLevel
	case strings.Contains(lower, "solicited routes will not be verified"): // They are, by verifyPeer.
		level = zerolog.DebugLevel
	case strings.Contains(lower, "critical write error"):
		l.writeFailed.Store(true)
	case strings.Contains(lower, "duplicate name"):
		l.nameTaken.Store(true)
	}
	l.log.WithLevel(level).Str("detail", fmt.Sprintf("%.300s", text)).Msg("nats")
}

func (l *serverLog) Tracef(string, ...any)              {}
func (l *serverLog) Debugf(string, ...any)              {}
func (l *serverLog) Noticef(format string, args ...any) { l.write(zerolog.DebugLevel, format, args) }
func (l *serverLog) Warnf(format string, args ...any)   { l.write(zerolog.WarnLevel, format, args) }
func (l *serverLog) Errorf(format string, args ...any)  { l.write(zerolog.ErrorLevel, format, args) }

func (l *serverLog) Fatalf(format string, args ...any) {
	l.write(zerolog.ErrorLevel, format, args)
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}
