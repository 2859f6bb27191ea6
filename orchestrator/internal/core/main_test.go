package core

import (
	"runtime/debug"
	"testing"
)

// The simulations make much garbage on a small heap. Collecting it less often saves a quarter of their time.
func TestMain(m *testing.M) {
	debug.SetGCPercent(800)
	m.Run()
}
