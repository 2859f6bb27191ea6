package ledger

// place is empty, so every start of the agent counts as a new one.
func place(string) string { return "" }
