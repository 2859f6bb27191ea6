package journal

import (
	"context"
	"iter"
	"strings"
)

// A Reader reads records, as a [Journal] does.
type Reader interface {
	Read(ctx context.Context, subject string, from uint64) iter.Seq2[Record, error]
}

// A Store is all of a [Journal] that recovery needs.
type Store interface {
	Reader
	ReadAll(ctx context.Context, filter string, from uint64, keep func(subject string) bool) ([]Record, error)
	Subjects(ctx context.Context, filter string) ([]string, error)
}

// Matches reports whether a subject matches any of some filters. A filter is a whole subject, or a prefix and ">".
func Matches(subject string, filters ...string) bool {
	for _, filter := range filters {
		prefix, wild := strings.CutSuffix(filter, ">")
		if subject == filter || wild && strings.HasPrefix(subject, prefix) {
			return true
		}
	}
	return false
}
