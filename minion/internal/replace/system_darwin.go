package replace

import "os"

// On macOS a file's flags are not kept, and no room is reserved.

func readFlags(string) (uint32, error) { return 0, nil }

func addFlags(*os.File, uint32) error { return nil }

func reserve(*os.File, int64) error { return nil }
