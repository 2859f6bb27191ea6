package render

import (
	"fmt"
	"time"

	"github.com/brine/brine/bus"
)

const (
	// A transfer is shown once it has lasted for quickTransfer. It is over after transferOver without news.
	quickTransfer = time.Second
	transferOver  = 3 * time.Second
	// logInterval is how often a transfer has a line where there is no live display.
	logInterval = 10 * time.Second
)

// A meter shows how far a transfer has come.
type meter struct {
	text          string
	began, latest time.Time
	logged        time.Time
}

// update returns a line for a log, if one is due.
func (m *meter) update(now time.Time, what string, moved, size int64) (line string) {
	if moved == size {
		*m = meter{}
		return ""
	}
	if now.Sub(m.latest) > logInterval {
		m.began = now
	}
	m.latest = now
	m.text = fmt.Sprintf("%s: %s of %s (%d%%)", what, byteCount(moved), byteCount(size), 100*moved/size)
	if now.Sub(m.began) < quickTransfer || now.Sub(m.logged) < logInterval {
		return ""
	}
	m.logged = now
	return m.text
}

// lines returns one for the live display, while the transfer is worth showing.
func (m *meter) lines(now time.Time, width int) []string {
	if now.Sub(m.latest) > transferOver || now.Sub(m.began) < quickTransfer {
		return nil
	}
	return []string{Shorten(m.text, width)}
}

func byteCount(n int64) string {
	if n < 1<<20 {
		return fmt.Sprintf("%d KiB", n>>10)
	}
	return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
}

// followTransfers shows what is moving between the master and a batch's minions.
func (v *View) followTransfers(event bus.Event) {
	if _, topic := event.Job(); topic != bus.TopicTransfer {
		return
	}
	var data bus.TransferData
	v.fail(bus.Decode(event.Data, &data))
	v.measure(&v.transfers, "Transfers with "+Count(data.Minions, "minion"), data.Moved, data.Size)
}

// Uploading shows how far the upload of a file has come.
func (v *View) Uploading(moved, size int64) { v.showOwn("Uploading", moved, size) }

// Downloading shows how far the download of a large return has come.
func (v *View) Downloading(moved, size int64) { v.showOwn("Downloading a return", moved, size) }

func (v *View) showOwn(what string, moved, size int64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.measure(&v.own, what, moved, size)
}

func (v *View) measure(m *meter, what string, moved, size int64) {
	if line := m.update(time.Now(), what, moved, size); line != "" && !v.live {
		v.say(line)
	}
}
