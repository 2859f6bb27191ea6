package broker

import (
	"fmt"
	"strings"

	"github.com/rs/zerolog"
)

// serverLog passes the server's log on. Its text may quote a client, so it goes in a field.
type serverLog struct {
	log   zerolog.Logger
	fatal chan error
}

func (l *serverLog) write(level zerolog.Level, format string, args []any) {
	if event := l.log.WithLevel(level); event.Enabled() {
		event.Str("detail", fmt.Sprintf("%.300s", fmt.Sprintf(format, args...))).Msg("nats")
	}
}

func (l *serverLog) Tracef(string, ...any)              {}
func (l *serverLog) Debugf(string, ...any)              {}
func (l *serverLog) Noticef(format string, args ...any) { l.write(zerolog.DebugLevel, format, args) }
func (l *serverLog) Warnf(format string, args ...any)   { l.write(zerolog.WarnLevel, format, args) }

// Errorf gets mostly what clients do wrong, which anyone can cause and which may quote what they sent.
func (l *serverLog) Errorf(format string, args ...any) {
	level := zerolog.ErrorLevel
	if strings.Contains(fmt.Sprintf(format, args...), " - cid:") {
		level = zerolog.DebugLevel
	}
	l.write(level, format, args)
}

func (l *serverLog) Fatalf(format string, args ...any) {
	l.write(zerolog.ErrorLevel, format, args)
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}
