// Command brine runs commands on a fleet, a few machines at a time.
package main

import (
	"os"

	"github.com/brine/brine/cmd/brine/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
