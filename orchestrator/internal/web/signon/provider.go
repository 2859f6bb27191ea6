package signon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/web/httpauth"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// providerTime is for all that one request asks of the provider.
	providerTime  = 15 * time.Second
	discoveryLife = 10 * time.Minute
	deviceGrant   = "urn:ietf:params:oauth:grant-type:device_code"
	maxSubject    = 255 // By OpenID Connect.
	maxGroups     = 1000
)

// A Provider is an OpenID Connect provider, and how the masters are registered there. The zero value is none.
type Provider struct {
	Issuer           string
	ClientID         string
	ClientSecretFile string
	Scopes           []string
	NameClaim        string
	GroupsClaim      string
}

// ClientSecret reads the file anew, so that the secret can be replaced under a running master.
func (p Provider) ClientSecret() (string, error) {
	if p.ClientSecretFile == "" {
		return "", nil
	}
	data, err := os.ReadFile(p.ClientSecretFile)
	if err != nil {
		return "", err
	}
	text, err := document.Text(data)
	if err == nil && strings.TrimSpace(text) == "" {
		err = fmt.Errorf("%s is empty", p.ClientSecretFile)
	}
	return strings.TrimSpace(text), err
}

// A relyingParty talks to the provider, and only when somebody logs in. It is safe for concurrent use.
type relyingParty struct {
	Provider
	redirectURL string
	discovered  atomic.Pointer[discovery]
}

type discovery struct {
	*oidc.Provider
	at time.Time
}

// A conversation is what one request asks of the provider.
type conversation struct {
	Provider
	remote *oidc.Provider
	oauth  oauth2.Config
}

func (rp *relyingParty) begin(ctx context.Context) (*conversation, error) {
	found := rp.discovered.Load()
	if found == nil || time.Since(found.at) > discoveryLife {
		// This client also fetches the provider's keys, which no request's context bounds.
		remote, err := oidc.NewProvider(oidc.ClientContext(ctx, &http.Client{Timeout: providerTime}), rp.Issuer)
		if err != nil {
			return nil, unavailable(fmt.Errorf("%s/.well-known/openid-configuration: %w", rp.Issuer, err))
		}
		found = &discovery{remote, time.Now()}
		rp.discovered.Store(found)
	}
	secret, err := rp.ClientSecret()
	if err != nil {
		return nil, wire.Refuse(bus.CodeUnavailable, "the master cannot read its oidc.client_secret_file: %v", err)
	}
	endpoint := found.Endpoint()
	endpoint.AuthStyle = authStyle(found.Provider, secret)
	scopes := []string{oidc.ScopeOpenID}
	for _, scope := range rp.Scopes {
		if scope != oidc.ScopeOpenID {
			scopes = append(scopes, scope)
		}
	}
	oauth := oauth2.Config{
		ClientID: rp.ClientID, ClientSecret: secret, Endpoint: endpoint, RedirectURL: rp.redirectURL, Scopes: scopes,
	}
	return &conversation{rp.Provider, found.Provider, oauth}, nil
}

// authStyle is stated, since the library would find it out by sending every refused code a second time.
func authStyle(remote *oidc.Provider, secret string) oauth2.AuthStyle {
	var metadata struct {
		Methods []string `json:"token_endpoint_auth_methods_supported"`
	}
	_ = remote.Claims(&metadata) // Without the list, the standard has Basic.
	if secret == "" || len(metadata.Methods) > 0 && !slices.Contains(metadata.Methods, "client_secret_basic") {
		return oauth2.AuthStyleInParams
	}
	return oauth2.AuthStyleInHeader
}

func unavailable(err error) error {
	const text = "the provider cannot be used (%.300s); try again, or log in as a local user"
	return wire.Refuse(bus.CodeUnavailable, text, strings.Join(strings.Fields(err.Error()), " "))
}

func refuse(format string, args ...any) error {
	return wire.Refuse(httpauth.CodeUnauthenticated, format, args...)
}

// failure tells a provider's refusal from its silence.
func failure(what string, err error) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refusal.ErrorCode != "" {
		reason := strings.TrimSuffix(refusal.ErrorCode+": "+refusal.ErrorDescription, ": ")
		if strings.HasSuffix(refusal.ErrorCode, "_client") {
			const text = "the provider has refused the masters (%.200q); " +
				"an admin can check oidc.client_id, the client's secret, and the grants that it may use"
			return refuse(text, reason)
		}
		return refuse("the provider has refused %s (%.200q)", what, reason)
	}
	return unavailable(err)
}

func (c *conversation) startDevice(ctx context.Context) (bus.SignOnStart, error) {
	if c.oauth.Endpoint.DeviceAuthURL == "" {
		const text = "the provider has no device codes; log in with a browser, and copy the profile from there"
		return bus.SignOnStart{}, wire.Refuse(httpauth.CodeUnsupported, text)
	}
	var options []oauth2.AuthCodeOption
	if c.oauth.ClientSecret != "" {
		options = append(options, oauth2.SetAuthURLParam("client_secret", c.oauth.ClientSecret))
	}
	device, err := c.oauth.DeviceAuth(ctx, options...)
	if err != nil {
		return bus.SignOnStart{}, failure("to make a device code", err)
	}
	return bus.SignOnStart{
		URL:        cmp.Or(device.VerificationURIComplete, device.VerificationURI),
		UserCode:   device.UserCode,
		DeviceCode: device.DeviceCode,
		Interval:   cmp.Or(device.Interval, 5), // By RFC 8628.
	}, nil
}

// A waitError means that nobody has confirmed a device code yet.
type waitError string

func (e waitError) Error() string { return string(e) }

// redeemDevice asks once, since the client does the waiting.
func (c *conversation) redeemDevice(ctx context.Context, deviceCode string) (access.Identity, error) {
	token, err := c.oauth.Exchange(ctx, "",
		oauth2.SetAuthURLParam("grant_type", deviceGrant), oauth2.SetAuthURLParam("device_code", deviceCode))
	refusal, isRefused := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case isRefused && (refusal.ErrorCode == "authorization_pending" || refusal.ErrorCode == "slow_down"):
		return access.Identity{}, waitError(refusal.ErrorCode)
	case err != nil:
		return access.Identity{}, failure("the device code", err)
	default:
		return c.identify(ctx, token, deviceCode, "")
	}
}

func (c *conversation) redeemCode(ctx context.Context, code, verifier string) (access.Identity, error) {
	token, err := c.oauth.Exchange(ctx, code, oauth2.VerifierOption(verifier))
	if err != nil {
		return access.Identity{}, failure("the code", err)
	}
	return c.identify(ctx, token, code, nonceOf(verifier))
}

// identify verifies the ID token that a code was exchanged for. A device's has no nonce.
func (c *conversation) identify(
	ctx context.Context, token *oauth2.Token, code, nonce string,
) (who access.Identity, err error) {
	raw, _ := token.Extra("id_token").(string)
	if raw == "" {
		return who, refuse("the provider has sent no ID token; allow this client the scope openid")
	}
	id, err := c.remote.Verifier(&oidc.Config{ClientID: c.ClientID}).Verify(ctx, raw)
	var all claims
	if err == nil {
		err = id.Claims(&all)
	}
	switch party := all.text("azp"); {
	case err != nil:
		return who, refuse("the provider's ID token is not valid: %.300s", err.Error())
	case party != "" && party != c.ClientID:
		return who, refuse("the provider's ID token was issued to another client, %.80q", party)
	case nonce != "" && id.Nonce != nonce:
		return who, refuse("the provider's ID token has the nonce of another login")
	case id.Subject == "" || len(id.Subject) > maxSubject:
		return who, refuse("the provider's ID token has no subject of up to %d bytes", maxSubject)
	}
	if all[c.NameClaim] == nil || all[c.GroupsClaim] == nil {
		all, err = c.addUserInfo(ctx, token, id.Subject, all)
		if err != nil {
			return who, err
		}
	}
	who = access.Identity{
		Issuer:  c.Issuer,
		Subject: id.Subject,
		Name:    fmt.Sprintf("%.200s", all.text(c.NameClaim)),
		Groups:  all.list(c.GroupsClaim),
		Code:    wire.HashSecret(code),
	}
	if len(who.Groups) > maxGroups {
		return who, refuse("the provider names over %d groups; have it send only those that Brine needs", maxGroups)
	}
	return who, nil
}

// addUserInfo adds the claims that a provider may leave out of its ID token.
func (c *conversation) addUserInfo(
	ctx context.Context, token *oauth2.Token, subject string, id claims,
) (claims, error) {
	if c.remote.UserInfoEndpoint() == "" {
		return id, nil
	}
	all := claims{}
	info, err := c.remote.UserInfo(ctx, oauth2.StaticTokenSource(token))
	if err == nil {
		err = info.Claims(&all)
	}
	if err != nil {
		return nil, unavailable(err)
	}
	if info.Subject != subject {
		return nil, refuse("the provider's user info is of another subject than its ID token")
	}
	maps.Copy(all, id)
	return all, nil
}

// claims have names that the config chooses.
type claims map[string]json.RawMessage

func (c claims) text(name string) (text string) {
	_ = json.Unmarshal(c[name], &text) // Anything else is no text.
	return text
}

// list takes a single text too, as some providers send a list of one.
func (c claims) list(name string) (list []string) {
	if text := c.text(name); text != "" {
		return []string{text}
	}
	_ = json.Unmarshal(c[name], &list) // Anything else is no list.
	return list
}
