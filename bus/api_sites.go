package bus

// A Site is a group of minions that come through relays.
type Site struct {
	Name string `json:"name"`
	// ID is a glob of the ids that its minions may have.
	ID string `json:"id"`
	// Key is the public half of its relays' nkey, and CA the fingerprint that its minions pin.
	Key     string `json:"key"`
	CA      string `json:"ca"`
	Added   Time   `json:"added,omitzero"`
	AddedBy string `json:"added_by,omitempty"`
	// The rest is only in a list of sites.
	Relays      []Relay `json:"relays,omitempty"`
	MinionsUp   int     `json:"minions_up"`
	MinionsDown int     `json:"minions_down"`
	// Unreachable says that no relay is connected, and none is expected at once.
	Unreachable bool `json:"unreachable,omitempty"`
}

// A Relay is one of the last few that have connected for a site.
type Relay struct {
	Name    string `json:"name"`
	Release string `json:"release"`
	Up      bool   `json:"up"`
	// CA and OldCA are the masters', as in a [Hello].
	CA    string `json:"ca"`
	OldCA string `json:"old_ca,omitempty"`
}

// A SiteRequest adds a site. It is safe to repeat with the same key.
type SiteRequest struct {
	Name string `json:"name"`
	ID   string `json:"id"`
	Key  string `json:"key"`
	CA   string `json:"ca"`
}
