package minion

import (
	"time"

	"github.com/cenkalti/backoff/v4"
)

// doubling returns waits that double up to a longest one, and never end. Each is off by up to a share, the jitter.
func doubling(first, longest time.Duration, jitter float64) backoff.BackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(first),
		backoff.WithMultiplier(2),
		backoff.WithMaxInterval(longest),
		backoff.WithRandomizationFactor(jitter),
		backoff.WithMaxElapsedTime(0),
	)
}
