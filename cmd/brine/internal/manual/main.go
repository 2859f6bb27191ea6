//go:build manual

// Command manual writes the man pages of brine into a folder. Its build tag keeps it out of `go install ./cmd/...`.
package main

import (
	"log"
	"os"

	"github.com/spf13/cobra/doc"

	"github.com/brine/brine/cmd/brine/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("write `manual FOLDER`")
	}
	root := cli.NewRoot()
	root.DisableAutoGenTag = true
	if err := doc.GenManTree(root, &doc.GenManHeader{Source: "Brine"}, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
