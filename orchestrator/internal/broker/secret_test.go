package broker

import (
	"crypto/x509"
	"testing"
	"testing/synctest"
	"time"
)

func TestCertificateRenewsItselfUnderTheSameCA(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		data, err := NewSecret()
		if err != nil {
			t.Fatal(err)
		}
		secret, err := ParseSecret(data)
		if err != nil {
			t.Fatal(err)
		}
		roots := x509.NewCertPool()
		certificate := Certificates(func() *Secret { return secret }, []string{"localhost"})
		roots.AddCert(secret.ca.Leaf)
		for range 10 {
			current, err := certificate()
			if err != nil {
				t.Fatal(err)
			}
			leaf, err := x509.ParseCertificate(current.Certificate[0])
			if err == nil {
				_, err = leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "localhost"})
			}
			if err != nil {
				t.Fatalf("at %s: %v", time.Now(), err)
			}
			time.Sleep(certLife / 3) // The bubble's clock jumps.
		}
	})
}
