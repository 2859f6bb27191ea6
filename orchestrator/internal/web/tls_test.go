package web

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
)

// newPair returns a certificate for a name, and its key.
func newPair(t *testing.T, name string) (cert, key *pem.Block) {
	public, private, generating := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: []string{name}}
	signed, signing := x509.CreateCertificate(rand.Reader, template, template, public, private)
	encoded, encoding := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(generating, signing, encoding); err != nil {
		t.Fatal(err)
	}
	return &pem.Block{Type: "CERTIFICATE", Bytes: signed}, &pem.Block{Type: "PRIVATE KEY", Bytes: encoded}
}

func TestCertificateIsRenewedOnceBothFilesAre(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		certFile := filepath.Join(t.TempDir(), "cert.pem")
		keyFile := filepath.Join(t.TempDir(), "key.pem")
		write := func(path string, block *pem.Block) {
			if err := os.WriteFile(path, pem.EncodeToMemory(block), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		cert, key := newPair(t, "old")
		write(certFile, cert)
		write(keyFile, key)
		var log bytes.Buffer
		current, err := LoadCertificate(certFile, keyFile, zerolog.New(&log))
		if err != nil {
			t.Fatal(err)
		}
		expectAfter := func(wait time.Duration, name string, warnings int) {
			t.Helper()
			time.Sleep(wait) // On the test's own clock.
			if got, err := current(); err != nil {
				t.Fatal(err)
			} else if got.Leaf.DNSNames[0] != name || strings.Count(log.String(), "\n") != warnings {
				t.Fatalf("it serves %v, and has logged\n%s", got.Leaf.DNSNames, &log)
			}
		}

		cert, key = newPair(t, "new")
		write(certFile, cert)
		expectAfter(time.Minute, "old", 1)
		_, err = LoadCertificate(certFile, keyFile, zerolog.Nop())
		if err == nil || !strings.Contains(err.Error(), "http_cert and http_key") {
			t.Errorf("a start with halves of two pairs gives %v", err)
		}
		write(keyFile, key)
		expectAfter(time.Minute-time.Second, "old", 1)
		expectAfter(time.Second, "new", 1)
	})
}
