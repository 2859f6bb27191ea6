package bus

import (
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/runbook"
	"github.com/brine/brine/bus/transfer"
)

// A CatalogRequest applies documents: all of them, or none.
type CatalogRequest struct {
	Documents []DocumentSource `json:"documents,omitempty"`
	// Upload stands in for Documents that are too large for a request. It is the SHA-256 of a file with their JSON.
	Upload string `json:"upload,omitempty"`
	// Prune also deletes every document that is not among them.
	Prune  bool `json:"prune,omitempty"`
	DryRun bool `json:"dry_run,omitempty" blank:"refuse"`
}

// A DocumentSource is one document as it was written.
type DocumentSource struct {
	// File and Line say where the text starts, for faults.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	DocumentContent
}

// DocumentContent is all that a version of a document consists of. Paths are from the document's folder.
type DocumentContent struct {
	Text string `json:"text,omitempty"`
	// Includes has the text of each workflow that a runbook includes, by path.
	Includes map[string]string `json:"includes,omitempty"`
	// Files has the SHA-256 of each file that a runbook's calls name, by path. They are uploaded first.
	Files map[string]string `json:"files,omitempty"`
}

// A DocumentName names a document of the catalog.
type DocumentName struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

func (n DocumentName) String() string { return n.Kind + " " + n.Name }

// A Document is one version of a document.
type Document struct {
	DocumentName
	// Version counts the changes under its name, from 1. A deletion is a version too, with no content.
	Version     int    `json:"version"`
	Deleted     bool   `json:"deleted,omitempty"`
	Description string `json:"description,omitempty"`
	Applied     Time   `json:"applied"`
	AppliedBy   string `json:"applied_by"`
	DocumentContent
	// Diff, only in a history, is the unified diff from the version before.
	Diff string `json:"diff,omitempty"`
}

// A DocumentsRequest asks for the current documents, in order of kind and name.
type DocumentsRequest struct {
	Kind string `json:"kind,omitempty"`
	// Content asks for their content too.
	Content bool   `json:"content,omitempty"`
	Cursor  string `json:"cursor,omitempty"`
}

// A CatalogReply says what has changed or, in a dry run, what would.
type CatalogReply struct {
	// Changes are as many as fit in a reply. The counts are of all.
	Changes   []DocumentChange `json:"changes"`
	Created   int              `json:"created"`
	Updated   int              `json:"updated"`
	Deleted   int              `json:"deleted"`
	Unchanged int              `json:"unchanged"`
	Notices   []string         `json:"notices,omitempty"`
}

// A DocumentChange is what becomes of one document.
type DocumentChange struct {
	DocumentName
	// Action is "create", "update" or "delete".
	Action  string `json:"action"`
	Version int    `json:"version"`
	Diff    string `json:"diff"`
	// Next has a schedule's next five times, in its zone.
	Next []time.Time `json:"next,omitempty"`
}

// A GetRequest asks for a file that a runbook has, or for a piece of that file.
type GetRequest struct {
	SHA256 string          `json:"sha256"`
	Piece  *transfer.Piece `json:"piece,omitempty"`
}

// A GetReply has the file's size, or the piece with its data.
type GetReply struct {
	Size  int64           `json:"size,omitempty"`
	Piece *transfer.Piece `json:"piece,omitempty"`
}

// A Runbook is what a user who may run a runbook sees of it.
type Runbook struct {
	Name        string                   `json:"name"`
	Version     int                      `json:"version"`
	Description string                   `json:"description,omitempty"`
	Inputs      map[string]runbook.Input `json:"inputs,omitempty"`
	// Text is the document. A list leaves it out.
	Text string `json:"text,omitempty"`
}

// A RunbookRequest runs a runbook, or the runbook of a webhook's trigger.
type RunbookRequest struct {
	Name   string         `json:"name"`
	Inputs map[string]any `json:"inputs,omitempty"`
	// IfVersion refuses the request unless that is the runbook's current version.
	IfVersion batch.Count `json:"if_version,omitempty" blank:"refuse"`
	// Limit and Exclude narrow the targets. Each item is a whole compound target.
	Limit     batch.Target `json:"limit,omitempty" blank:"refuse"`
	Exclude   batch.Target `json:"exclude,omitempty" blank:"refuse"`
	RequestID string       `json:"request_id,omitempty"`
	// Test changes nothing, as that of a [batch.Spec] does.
	Test bool `json:"test,omitempty" blank:"refuse"`
	batch.Overrides
}

// A SecretRequest stores a secret, or replaces its value.
type SecretRequest struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// For is a compound target, which sees only ids and pinned grains. Without it, the value is for all other minions.
	For string `json:"for,omitempty" blank:"refuse"`
}

// A SecretName chooses the value that a secret has for one target or, without For, all its values.
type SecretName struct {
	Name string `json:"name"`
	For  string `json:"for,omitempty" blank:"refuse"`
}

// A Secret is all that anyone can learn of one value of a stored secret.
type Secret struct {
	Name    string `json:"name"`
	For     string `json:"for,omitempty"`
	Version int    `json:"version"`
	Set     Time   `json:"set"`
	SetBy   string `json:"set_by"`
	// Notices are only in the reply to a change.
	Notices []string `json:"notices,omitempty"`
}

// MinionValues are the data that a minion would be sent now.
type MinionValues struct {
	ID     string         `json:"id"`
	Values map[string]any `json:"values"`
	// Sources has each value that is not a map with keys, in order.
	Sources []ValueSource `json:"sources"`
}

// A ValueSource says where one value of a minion's data comes from.
type ValueSource struct {
	// Key leads to the value through the maps.
	Key      []string `json:"key"`
	Document string   `json:"document"`
	// Overrides are the documents that have another value for it.
	Overrides []string `json:"overrides,omitempty"`
}
