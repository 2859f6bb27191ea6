package jobindex

// valueOverhead is roughly what a pool takes for a value, beside its text.
const valueOverhead = 200

type poolable interface {
	comparable
	size() int
}

// A pool holds one copy of each value, for as long as anybody uses it.
type pool[T poolable] struct {
	values map[T]*pooled[T]
	room   int // In bytes.
}

type pooled[T poolable] struct {
	value T // It never changes.
	users int
}

func newPool[T poolable](room int) pool[T] { return pool[T]{values: map[T]*pooled[T]{}, room: room} }

// take returns nil if the value is new and there is no room for it.
func (p *pool[T]) take(value T) *pooled[T] {
	shared := p.values[value]
	if shared == nil {
		size := value.size() + valueOverhead
		if size > p.room {
			return nil
		}
		p.room -= size
		shared = &pooled[T]{value: value}
		p.values[value] = shared
	}
	shared.users++
	return shared
}

// release gives back what take has returned.
func (p *pool[T]) release(shared *pooled[T]) {
	if shared == nil {
		return
	}
	shared.users--
	if shared.users == 0 {
		delete(p.values, shared.value)
		p.room += shared.value.size() + valueOverhead
	}
}

func (shared *pooled[T]) get() *T {
	if shared == nil {
		return nil
	}
	return &shared.value
}
