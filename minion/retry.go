package minion

import (
	"time"

	"github.com/cenkalti/backoff/v4"
)

// doubling returns an endless series of waits that double from first up to longest.
// The jitter is the fraction by which each wait may differ at random.
func doubling(first, longest time.Duration, jitter float64) backoff.BackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(first),
		backoff.WithMultiplier(2),
		backoff.WithMaxInterval(longest),
		backoff.WithRandomizationFactor(jitter),
		backoff.WithMaxElapsedTime(0),
	)
}
