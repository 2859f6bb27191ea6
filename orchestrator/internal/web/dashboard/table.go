package dashboard

import (
	"strconv"
)

// pageRows is the most that a table shows.
const pageRows = 50

// A table is one page of a list.
type table[T any] struct {
	Rows []T `json:"rows"`
	// From is how many come before the first row, and Size how many a page has.
	From  int `json:"from"`
	Size  int `json:"size"`
	Total int `json:"total"`
}

// pageOf returns the page that starts at a row, or the last page if there are fewer rows by now.
func pageOf[T any](all []T, row string) table[T] {
	from, _ := strconv.Atoi(row) // What is no number is the first page.
	from = max(min(from, (len(all)-1)/pageRows*pageRows), 0)
	rows := all[from:min(len(all), from+pageRows)]
	return table[T]{Rows: append([]T{}, rows...), From: from, Size: pageRows, Total: len(all)}
}
