package ledger

// fileIdentity is empty, so every start of the agent counts as a new one.
func fileIdentity(string) string { return "" }
