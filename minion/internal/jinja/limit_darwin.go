package jinja

// limitMemory can do nothing, as macOS enforces no such limit. The time is still bounded.
func limitMemory(uint64) {}
