package leader

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

// warningLife is how long a warning is shown after its last cause. It is logged again at most so often.
const warningLife = 24 * time.Hour

// warnings say that records are lost, as when retention is cut short.
// They are safe for concurrent use, and the zero value has none.
type warnings struct {
	mu      sync.Mutex
	byTopic map[string]warning
}

type warning struct {
	text           string
	caused, logged time.Time
}

func (s *sweeper) warn(topic, text string) {
	s.onCut(topic)
	s.warnings.add(topic, text, s.log)
}

func (w *warnings) add(topic, text string, log zerolog.Logger) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byTopic == nil {
		w.byTopic = map[string]warning{}
	}
	logged := w.byTopic[topic].logged
	if time.Since(logged) > warningLife {
		logged = time.Now()
		log.Warn().Msg(text)
	}
	w.byTopic[topic] = warning{text: text, caused: time.Now(), logged: logged}
}

func (w *warnings) current() (texts []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, topic := range slices.Sorted(maps.Keys(w.byTopic)) {
		if time.Since(w.byTopic[topic].caused) < warningLife {
			texts = append(texts, w.byTopic[topic].text)
		}
	}
	return texts
}
