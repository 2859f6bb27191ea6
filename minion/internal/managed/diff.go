package managed

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
)

const (
	// maxDiffed is the largest file that gets a diff, and maxDiff the most that is shown of one.
	maxDiffed = 1 << 20
	maxDiff   = 256 << 10

	hiddenLine = "[hidden: this line may hold a secret]\n"
)

func isText(content string) bool {
	return utf8.ValidString(content) && !strings.Contains(content, "\x00")
}

// unified returns a diff with no time in it, so that those of many minions can be equal.
func unified(path, before, after string, shows func(line string) bool) string {
	diff, err := udiff.ToUnifiedDiff(path, path, before, udiff.Lines(before, after), udiff.DefaultContextLines)
	if err != nil {
		return "the content of " + path + " differs\n"
	}
	for _, hunk := range diff.Hunks {
		for i, line := range hunk.Lines {
			if !shows(line.Content) {
				hunk.Lines[i].Content = hiddenLine
			}
		}
	}
	text := diff.String()
	if len(text) <= maxDiff {
		return text
	}
	kept := text[:strings.LastIndexByte(text[:maxDiff], '\n')+1]
	return kept + fmt.Sprintf("[the diff is cut here; it has %d more bytes]\n", len(text)-len(kept))
}
