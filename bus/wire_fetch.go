package bus

import "github.com/brine/brine/bus/transfer"

// A fetch is a job whose calls each offer one transfer, which goes through the master to the job's user.
// The transfer has a [FetchHeader], a list of [FetchedFile] in JSON, and then the content of each of those files.
const (
	// FetchHeaderSize is the length of the header's JSON, which spaces fill up.
	FetchHeaderSize = transfer.Unit
	// MaxFetchFiles is the most files that one minion may offer, and MaxFetchList the longest list of them.
	MaxFetchFiles = 10_000
	MaxFetchList  = 8 << 20
)

// A FetchHeader has the lengths of the parts that follow it.
type FetchHeader struct {
	List    int64 `json:"list"`
	Content int64 `json:"content"`
}

// A FetchedFile is one file that a minion offers.
type FetchedFile struct {
	// Path is absolute, and need not be UTF-8.
	Path     []byte `json:"path"`
	Modified int64  `json:"modified"` // In Unix seconds.
	File
}

// A CollectRequest asks for a piece of what a minion offers. With no piece, it ends the minion's call.
type CollectRequest struct {
	JID    string          `json:"jid"`
	Minion string          `json:"minion"`
	Piece  *transfer.Piece `json:"piece,omitempty"`
	// Size is that of the whole transfer, if it is known. It goes into the job's progress.
	Size int64 `json:"size,omitempty"`
	// Fault fails the call that is being ended.
	Fault string `json:"fault,omitempty"`
}

// A CollectReply has the piece. That has no data while the minion has no offer, or is out of reach.
type CollectReply struct {
	Piece *transfer.Piece `json:"piece,omitempty"`
}
