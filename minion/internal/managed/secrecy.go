package managed

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/google/renameio/v2"
)

// A lineHash stands for a line, without its ending.
type lineHash [16]byte

func hashOf(line string) lineHash {
	sum := sha256.Sum256([]byte(strings.TrimRight(line, "\r\n")))
	return lineHash(sum[:])
}

// A secrecy says which lines of one file may be shown.
//
// A file is guarded from the first time that it holds a secret. A line of it is then shown only if it is known to be
// public: if a template gives it whatever the secrets are, or did so last time. Nobody knows what an old secret was,
// so every other line of the old file may hold one.
type secrecy struct {
	guarded bool
	// inNew says that the new content holds a secret.
	inNew  bool
	public map[lineHash]bool
	// remembered is what the store has.
	remembered []byte
}

func (s secrecy) shows(line string) bool {
	return !s.guarded || s.public[hashOf(line)] || strings.TrimSpace(line) == ""
}

func (w *worker) publicLinesPath() string {
	return filepath.Join(string(w.Store), publicDir, fmt.Sprintf("%x", sha256.Sum256([]byte(w.Path))))
}

// A decoy is a template's [jinja.Rendering.Decoy], and else the content itself.
type decoy struct {
	text string
	// differs says that the content depends on a secret. The texts cannot tell, as a large content has none.
	differs bool
}

func (w *worker) secrecyOf(old, wanted version, decoy decoy) (s secrecy, err error) {
	holdsSecret := func(text string) bool {
		isIn := func(secret string) bool { return strings.Contains(text, strings.TrimSpace(secret)) }
		return slices.ContainsFunc(w.Secrets, isIn)
	}
	s.remembered, err = os.ReadFile(w.publicLinesPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	s.inNew = decoy.differs || holdsSecret(wanted.text)
	s.guarded = err == nil || s.inNew || holdsSecret(old.text)
	if !s.guarded {
		return s, nil
	}
	known := map[lineHash]bool{}
	for hash := range slices.Chunk(s.remembered, len(lineHash{})) {
		if len(hash) == len(lineHash{}) {
			known[lineHash(hash)] = true
		}
	}
	for line := range strings.Lines(decoy.text) {
		known[hashOf(line)] = true
	}
	inSecrets := map[string]bool{} // The lines of secrets that have several.
	for line := range strings.Lines(strings.Join(w.Secrets, "\n")) {
		inSecrets[strings.TrimSpace(line)] = true
	}
	s.public = map[lineHash]bool{}
	for line := range strings.Lines(old.text + "\n" + wanted.text) { // The old file may be put back.
		if known[hashOf(line)] && !holdsSecret(line) && !inSecrets[strings.TrimSpace(line)] {
			s.public[hashOf(line)] = true
		}
	}
	return s, nil
}

// remember stores the public lines of a guarded file. That comes before the file is written.
func (w *worker) remember(s secrecy) error {
	if !s.guarded || w.Test {
		return nil
	}
	hashes := []byte{}
	byBytes := func(a, b lineHash) int { return slices.Compare(a[:], b[:]) }
	for _, hash := range slices.SortedFunc(maps.Keys(s.public), byBytes) {
		hashes = append(hashes, hash[:]...)
	}
	if s.remembered != nil && slices.Equal(hashes, s.remembered) {
		return nil
	}
	path := w.publicLinesPath()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, hashes, 0o600)
}

// shortestScrubbed keeps words such as "on" in a message.
const shortestScrubbed = 4

// scrub blanks out of a message each word of the new content that only its hidden lines have.
// A validator quotes the word that it stumbles on, which may be a part of a secret, or a secret in base64.
func (s secrecy) scrub(message, content string) string {
	if !s.inNew {
		return message
	}
	if content == "" {
		return "[hidden: its output may hold a secret]"
	}
	isApart := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	isPublic := map[string]bool{}
	for line := range strings.Lines(content) {
		for word := range strings.FieldsFuncSeq(line, isApart) {
			isPublic[word] = isPublic[word] || s.shows(line)
		}
	}
	var pairs []string
	for _, word := range slices.SortedFunc(maps.Keys(isPublic), func(a, b string) int { return len(b) - len(a) }) {
		if !isPublic[word] && len(word) >= shortestScrubbed && word != "secret" {
			pairs = append(pairs, word, "[hidden]")
		}
	}
	return strings.NewReplacer(pairs...).Replace(message)
}
