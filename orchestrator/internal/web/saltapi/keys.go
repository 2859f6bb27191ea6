package saltapi

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
)

// maxMatches bounds the globs or ids of one call, each of which may be a request to the leader.
const maxMatches = 1000

// folders are Salt's names for the states of a key.
var folders = map[bus.KeyState]string{
	bus.KeyAccepted: "minions",
	bus.KeyPending:  "minions_pre",
	bus.KeyRejected: "minions_rejected",
	bus.KeyDenied:   "minions_denied",
}

// A keyMatch is the argument that names the keys of a function.
type keyMatch interface {
	// requests returns at least one, and each has a Match.
	requests() ([]bus.KeysRequest, error)
}

var errNoKeys = httpauth.Invalid(errors.New("match: no keys are named; give some"))

// keyGlobs match ids.
type keyGlobs []string

func (k keyGlobs) requests() (requests []bus.KeysRequest, err error) {
	if len(k) == 0 {
		return nil, errNoKeys
	}
	all, err := parseGlobs("match", k, maxMatches)
	for _, g := range all {
		requests = append(requests, bus.KeysRequest{Match: g.text})
	}
	return requests, err
}

// keysByState has ids under the names of [folders].
type keysByState map[string][]string

func (k keysByState) requests() (requests []bus.KeysRequest, err error) {
	for _, folder := range slices.Sorted(maps.Keys(k)) {
		state, known := stateOf(folder)
		if !known {
			names := strings.Join(slices.Sorted(maps.Values(folders)), ", ")
			return nil, httpauth.Invalid(fmt.Errorf("match: %.40q is unknown; write one of %s", folder, names))
		}
		for _, id := range k[folder] {
			if err := target.CheckID(id); err != nil {
				return nil, httpauth.Invalid(fmt.Errorf("match: %w", err))
			}
			requests = append(requests, bus.KeysRequest{Match: id, State: state})
		}
	}
	switch {
	case len(requests) == 0:
		return nil, errNoKeys
	case len(requests) > maxMatches:
		return nil, httpauth.Invalid(fmt.Errorf("match: it has over %d ids; give fewer", maxMatches))
	default:
		return requests, nil
	}
}

func stateOf(folder string) (state bus.KeyState, known bool) {
	for state, name := range folders {
		if name == folder {
			return state, true
		}
	}
	return "", false
}

// findKeys returns the keys of the ids that some requests match, in any state.
func (x *exchange) findKeys(requests []bus.KeysRequest) ([]bus.Key, error) {
	if len(requests) == 1 {
		return x.visit.Keys(x.ctx, bus.KeysRequest{Match: requests[0].Match})
	}
	var texts []string
	for _, request := range requests {
		texts = append(texts, request.Match)
	}
	wanted, err := parseGlobs("match", texts, maxMatches)
	if err != nil {
		return nil, err
	}
	keys, err := x.visit.Keys(x.ctx, bus.KeysRequest{})
	return slices.DeleteFunc(keys, func(key bus.Key) bool { return !wanted.pass(key.ID) }), err
}

// idsByFolder has only the folders that are not empty. An id may have several denied keys, and is there once.
func idsByFolder(keys []bus.Key) map[string][]string {
	ids := map[string][]string{}
	for _, key := range keys {
		ids[folders[key.State]] = append(ids[folders[key.State]], key.ID)
	}
	for folder, list := range ids {
		ids[folder] = slices.Compact(list)
	}
	return ids
}

type matchArguments[Match keyMatch] struct {
	Match Match `json:"match" blank:"refuse"`
}

func matchKeys(a matchArguments[keyGlobs]) (action, error) {
	requests, err := a.Match.requests()
	return atOnce(func(x *exchange) (map[string][]string, error) {
		keys, err := x.findKeys(requests)
		return idsByFolder(keys), err
	}), err
}

// listAllKeys has every folder, even an empty one. SaltGUI sends a match with any function that its user types.
func listAllKeys(a matchArguments[keyGlobs]) (action, error) {
	if len(a.Match) == 0 {
		a.Match = keyGlobs{"*"}
	}
	requests, err := a.Match.requests()
	return atOnce(func(x *exchange) (map[string][]string, error) {
		keys, err := x.findKeys(requests)
		ids := map[string][]string{"local": {}} // A master of Brine has no such files.
		for _, folder := range folders {
			ids[folder] = []string{}
		}
		maps.Copy(ids, idsByFolder(keys))
		return ids, err
	}), err
}

// statePrefixes start the words by which key.list knows a state.
var statePrefixes = map[string]bus.KeyState{
	"acc": bus.KeyAccepted,
	"pre": bus.KeyPending,
	"un":  bus.KeyPending,
	"rej": bus.KeyRejected,
	"den": bus.KeyDenied,
}

type listArguments struct {
	State string `json:"match"`
}

func listKeys(a listArguments) (action, error) {
	if a.State == "all" {
		return listAllKeys(matchArguments[keyGlobs]{})
	}
	for prefix, state := range statePrefixes {
		if strings.HasPrefix(a.State, prefix) {
			return listKeysIn(state), nil
		}
	}
	return nil, httpauth.Invalid(fmt.Errorf("match: %.40q is not a state; "+
		"write accepted, unaccepted, rejected, denied or all", a.State))
}

func listKeysIn(state bus.KeyState) action {
	return atOnce(func(x *exchange) (map[string][]string, error) {
		keys, err := x.visit.Keys(x.ctx, bus.KeysRequest{State: state})
		ids := map[string][]string{folders[state]: {}}
		maps.Copy(ids, idsByFolder(keys))
		return ids, err
	})
}

type fingerArguments struct {
	matchArguments[keyGlobs]
	HashType string `json:"hash_type"`
}

func fingerKeys(a fingerArguments) (action, error) {
	if a.HashType != "" && a.HashType != "sha256" {
		return nil, unsupported(fmt.Sprintf("the hash_type %.40q", a.HashType), "use sha256")
	}
	requests, err := a.Match.requests()
	return atOnce(func(x *exchange) (map[string]map[string]string, error) {
		keys, err := x.findKeys(requests)
		fingers := map[string]map[string]string{}
		for _, key := range keys {
			folder := folders[key.State]
			if fingers[folder] == nil {
				fingers[folder] = map[string]string{}
			}
			fingers[folder][key.ID] = inHex(key.Fingerprint)
		}
		return fingers, err
	}), err
}

// inHex writes a [bus.Fingerprint] as Salt does. SaltGUI shows any other form as an error.
func inHex(fingerprint string) string {
	sum, _ := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(fingerprint, "SHA256:")) // The master made it.
	return strings.ReplaceAll(fmt.Sprintf("% x", sum), " ", ":")
}

type acceptArguments[Match keyMatch] struct {
	matchArguments[Match]
	Rejected bool `json:"include_rejected"`
	Denied   bool `json:"include_denied"`
}

func acceptKeys[Match keyMatch](a acceptArguments[Match]) (action, error) {
	switch {
	case a.Rejected:
		return nil, unsupported("include_rejected", "delete the key, and accept it when its minion asks again")
	case a.Denied:
		return nil, unsupported("include_denied", "use `brine keys replace`")
	default:
		return changeKeys(a.Match, (*client.Client).AcceptKeys)
	}
}

type rejectArguments[Match keyMatch] struct {
	matchArguments[Match]
	Accepted bool `json:"include_accepted"`
	Denied   bool `json:"include_denied"`
}

func rejectKeys[Match keyMatch](a rejectArguments[Match]) (action, error) {
	if a.Accepted || a.Denied {
		return nil, unsupported("rejecting a key that is not pending",
			"leave out include_accepted and include_denied, and use key.delete for such a key")
	}
	return changeKeys(a.Match, (*client.Client).RejectKeys)
}

func deleteKeys[Match keyMatch](a matchArguments[Match]) (action, error) {
	return changeKeys(a.Match, (*client.Client).DeleteKeys)
}

type keyChange func(*client.Client, context.Context, bus.KeysRequest) ([]bus.Key, error)

// changeKeys answers as Salt does: with how the ids that match stand afterwards.
func changeKeys(match keyMatch, change keyChange) (action, error) {
	requests, err := match.requests()
	return atOnce(func(x *exchange) (map[string][]string, error) {
		for _, request := range requests {
			changed, err := change(x.visit.Client, x.ctx, request)
			// After any other failure, an earlier page may have been changed.
			isUnknown := err != nil && !httpauth.Is(err, bus.CodeForbidden)
			x.changedKeys = x.changedKeys || len(changed) > 0 || isUnknown
			if err != nil {
				return nil, err
			}
		}
		keys, err := x.findKeys(requests)
		return idsByFolder(keys), err
	}), err
}
