package process

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

const masked = "[secret]"

// A mask blanks secrets out of a stream, wherever its writes happen to end.
type mask struct {
	secrets [][]byte // The longest first.
	held    []byte   // Bytes that may be the start of a secret.
}

// newMask also takes each secret without the white space at its end, and as JSON writes it.
func newMask(secrets []string) (m mask) {
	for _, secret := range secrets {
		quoted, _ := json.Marshal(secret) // Text always encodes.
		for _, form := range []string{secret, strings.TrimRight(secret, " \t\r\n"), string(quoted[1 : len(quoted)-1])} {
			if form != "" {
				m.secrets = append(m.secrets, []byte(form))
			}
		}
	}
	slices.SortFunc(m.secrets, func(a, b []byte) int { return len(b) - len(a) })
	return m
}

// apply returns what can be let through so far or, at the end, all that is left.
func (m *mask) apply(data []byte, end bool) (out []byte) {
	if len(m.secrets) == 0 {
		return data
	}
	m.held = append(m.held, data...)
	for len(m.held) > 0 {
		i := slices.IndexFunc(m.secrets, func(secret []byte) bool {
			if secret[0] != m.held[0] {
				return false
			}
			return bytes.HasPrefix(m.held, secret) || (!end && bytes.HasPrefix(secret, m.held))
		})
		switch {
		case i < 0:
			out = append(out, m.held[0])
			m.held = m.held[1:]
		case len(m.held) < len(m.secrets[i]):
			return out
		default:
			out = append(out, masked...)
			m.held = m.held[len(m.secrets[i]):]
		}
	}
	return out
}

// Mask blanks secrets out of a whole text.
func Mask(text string, secrets []string) string {
	m := newMask(secrets)
	return string(m.apply([]byte(text), true))
}
