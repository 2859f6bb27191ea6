package queue

import "container/heap"

// A line is a heap of jobs, in the queue's order or by when they are due. Any may leave it.
type line struct {
	tickets []*ticket
	byTime  bool
}

// A ticket is a job's place in a line, if it is in one.
type ticket struct {
	job   *job
	line  *line
	index int
}

func (l *line) first() *job {
	if len(l.tickets) == 0 {
		return nil
	}
	return l.tickets[0].job
}

func (l *line) join(j *job, t *ticket) {
	t.job = j
	t.line = l
	heap.Push(l, t)
}

func (t *ticket) inLine() bool { return t.line != nil }

func (t *ticket) leave() {
	if t.inLine() {
		heap.Remove(t.line, t.index)
		t.line = nil
	}
}

func (l *line) Len() int { return len(l.tickets) }

func (l *line) Less(i, j int) bool {
	a, b := l.tickets[i].job, l.tickets[j].job
	if l.byTime && !a.due.Equal(b.due) {
		return a.due.Before(b.due)
	}
	return a.before(b)
}

func (l *line) Swap(i, j int) {
	t := l.tickets
	t[i], t[j] = t[j], t[i]
	t[i].index = i
	t[j].index = j
}

func (l *line) Push(x any) {
	t := x.(*ticket)
	t.index, l.tickets = len(l.tickets), append(l.tickets, t)
}

func (l *line) Pop() any {
	last := len(l.tickets) - 1
	t := l.tickets[last]
	l.tickets[last] = nil
	l.tickets = l.tickets[:last]
	return t
}
