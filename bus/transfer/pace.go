package transfer

import "time"

const (
	// firstWindow is small enough for dozens of transfers to begin at once on the slowest link.
	firstWindow = 4 * Unit
	// maxGrowth bounds a round trip's growth. Transfers that begin together each see more of the link than they get.
	maxGrowth = 8
	// backlog is how long a piece is meant to wait for the link, and the longest round trip that is allowed for.
	backlog = time.Second
	// piecesPerWindow keeps a window sliding, at a small cost in headers.
	piecesPerWindow = 4
)

// A pace sizes a transfer's window to its share of the link.
//
// The window is what the transfer has lately moved in the time that a round trip should take. The rates of
// all transfers add up to no more than the link's, so together they queue no more than that time's worth.
type pace struct {
	window      int64
	fastest     time.Duration // The shortest round trip so far, up to backlog.
	wholeChunks bool          // The peer is of the first release, and takes one whole chunk at a time.
}

func newPace() pace { return pace{window: firstWindow, fastest: backlog} }

// observe notes how many bytes were moved during one piece's round trip.
func (p *pace) observe(moved int64, roundTrip time.Duration) {
	p.fastest = min(p.fastest, roundTrip)
	growth := min(float64(p.fastest+backlog)/float64(max(roundTrip, 1)), maxGrowth)
	p.window = min(int64(float64(moved)*growth), MaxWindow)
}

// hasRoom reports whether another piece may join so many bytes that are under way.
func (p *pace) hasRoom(underWay int64) bool {
	return underWay == 0 || !p.wholeChunks && underWay+int64(p.pieceLength()) <= p.window
}

func (p *pace) pieceLength() int {
	if p.wholeChunks {
		return ChunkSize
	}
	// A smaller piece would be a good part header.
	return int(max(p.window/piecesPerWindow/Unit*Unit, 2*Unit))
}
