// Package signon is the CLI's side of single sign-on. It talks only to a master's HTTP port, and never to the provider.
package signon

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nkeys"

	"github.com/brine/brine/bus"
)

const (
	// requestTime is above all that a master waits for the provider and the leader.
	requestTime = 35 * time.Second
	maxReply    = 1 << 20
)

// A Master is an HTTP port. Its errors are [bus.Error]s.
type Master struct {
	url    string
	proxy  string
	client http.Client
}

func errorf(code bus.Code, format string, args ...any) error {
	return &bus.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// NewMaster trusts a certificate from the CA with a fingerprint or, without one, from the system's CAs.
// It also trusts the CA of an earlier login at the same URL, and goes through that profile's proxy.
func NewMaster(address, fingerprint string, earlier bus.Profile) (*Master, error) {
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return nil, errorf(bus.CodeInvalid, "%.80q is not a URL; write it like https://brine.example.com", address)
	}
	host := parsed.Hostname()
	if parsed.Scheme == "http" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, errorf(bus.CodeInvalid, "a login needs TLS; write https://%s", parsed.Host)
	}
	if parsed.Scheme == "http" && fingerprint != "" {
		return nil, errorf(bus.CodeInvalid, "a fingerprint needs TLS; write https://%s", parsed.Host)
	}
	proxy, err := bus.ParseProxy(earlier.Proxy)
	if err != nil {
		return nil, errorf(bus.CodeInvalid, "--proxy: %v", err)
	}
	m := &Master{url: parsed.Scheme + "://" + parsed.Host, proxy: earlier.Proxy}
	verify := func(state tls.ConnectionState) error { return verifyBySystem(state, host) }
	if fingerprint != "" {
		verify = func(state tls.ConnectionState) error { return verifyByPin(state, bus.Pin(fingerprint)) }
	} else if endpoint, err := earlier.Endpoint(); err == nil && earlier.LoginURL == m.url {
		verify = func(state tls.ConnectionState) error {
			if verifyByPin(state, endpoint.Trust) == nil {
				return nil
			}
			return verifyBySystem(state, host)
		}
	}
	config := &tls.Config{InsecureSkipVerify: true, VerifyConnection: verify} //nolint:gosec // verify does it.
	m.client = http.Client{
		Timeout:       requestTime,
		Transport:     &http.Transport{Proxy: http.ProxyURL(proxy), TLSClientConfig: config},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return m, nil
}

func verifyByPin(state tls.ConnectionState, trust func(fingerprint string) error) error {
	cas, err := bus.SignersOf(state)
	if err != nil {
		return err
	}
	fingerprints := cas.Fingerprints()
	if slices.ContainsFunc(fingerprints, func(fingerprint string) bool { return trust(fingerprint) == nil }) {
		return nil
	}
	return trust(fingerprints[0])
}

func verifyBySystem(state tls.ConnectionState, host string) error {
	options := x509.VerifyOptions{DNSName: host, Intermediates: x509.NewCertPool()}
	for _, certificate := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := state.PeerCertificates[0].Verify(options); err != nil {
		const text = "%w; if the master has no certificate but its own, give --master-fingerprint, " +
			"which an admin finds in `brine ca rotate status`"
		return fmt.Errorf(text, err)
	}
	return nil
}

func post[Reply any](ctx context.Context, m *Master, route string, body any) (reply Reply, err error) {
	data, err := json.Marshal(body)
	if err != nil {
		return reply, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, m.url+route, bytes.NewReader(data))
	if err != nil {
		return reply, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := m.client.Do(request)
	if err != nil {
		const text = "cannot reach %s, which must be a master's `http` address: %.400v"
		return reply, errorf(bus.CodeUnavailable, text, m.url, errors.Unwrap(err))
	}
	defer func() { _ = response.Body.Close() }()
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxReply))
	if response.StatusCode == http.StatusOK && decoder.Decode(&reply) == nil {
		return reply, nil
	}
	var refusal bus.Error
	switch {
	case decoder.Decode(&refusal) != nil || refusal.Message == "":
		const text = "%s answers %q, and not as a master with single sign-on does; check the URL, and `brine status`"
		return reply, errorf(bus.CodeUnavailable, text, m.url, response.Status)
	case response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden:
		refusal.Code = bus.CodeForbidden
	case refusal.Code != bus.CodeInvalid:
		refusal.Code = bus.CodeUnavailable
	}
	return reply, &refusal
}

func sign(key nkeys.KeyPair, route string) bus.SignedKey {
	public, _ := key.PublicKey() // Neither fails for a key with its seed.
	signature, _ := key.Sign([]byte(route))
	return bus.SignedKey{Key: public, Signature: base64.StdEncoding.EncodeToString(signature)}
}

// finish returns a whole profile, unless the result says to wait.
func (m *Master) finish(ctx context.Context, key nkeys.KeyPair, proof bus.SignOnProof) (bus.SignOnResult, error) {
	request := bus.SignOnFinish{SignOnProof: proof, SignedKey: sign(key, bus.RouteSignOnFinish)}
	result, err := post[bus.SignOnResult](ctx, m, bus.RouteSignOnFinish, request)
	if err != nil || result.Wait != "" {
		return result, err
	}
	seed, _ := key.Seed() // It has one.
	result.Profile.Key = string(seed)
	result.Profile.LoginURL = m.url
	result.Profile.Proxy = m.proxy
	// This machine is known to reach that URL, and maybe no other port.
	tunnel := "ws" + strings.TrimPrefix(m.url, "http") + bus.RouteTunnel
	result.Profile.Masters = append([]string{tunnel}, result.Profile.Masters...)
	if _, err := result.Profile.Endpoint(); err != nil {
		return result, errorf(bus.CodeUnavailable, "%s has sent a profile that cannot be used: %v", m.url, err)
	}
	return result, nil
}

// LogOut ends the login that has made a profile.
func (m *Master) LogOut(ctx context.Context, profile bus.Profile) error {
	endpoint, err := profile.Endpoint()
	if err == nil {
		_, err = post[struct{}](ctx, m, bus.RouteSignOnEnd, sign(endpoint.Key, bus.RouteSignOnEnd))
	}
	return err
}
