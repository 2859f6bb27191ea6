package daemon

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/rs/zerolog"
)

// surviveSignals keeps a hang-up, or a log whose reader has gone, from ending the process.
// The signals are caught and not ignored, because a child would inherit that they are ignored.
func surviveSignals() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
}

// LogHangups logs each SIGHUP until the context ends, since its sender may expect a reload.
func LogHangups(ctx context.Context, log zerolog.Logger) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		defer signal.Stop(hangups)
		for {
			select {
			case <-hangups:
				log.Warn().Msg("SIGHUP changes nothing; restart the daemon to apply its config")
			case <-ctx.Done():
				return
			}
		}
	}()
}

// NotifyReady tells systemd, if that waits for it, that the daemon has started.
// It unsets NOTIFY_SOCKET, so it must come before the daemon's first child.
func NotifyReady(log zerolog.Logger) {
	const unsetEnvironment = true
	if _, err := systemd.SdNotify(unsetEnvironment, systemd.SdNotifyReady); err != nil {
		log.Warn().Err(err).Msg("cannot tell the service manager that the daemon is ready; check NOTIFY_SOCKET")
	}
}
