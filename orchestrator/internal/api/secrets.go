package api

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// secretAPI has the verbs of stored secrets. None returns a value.
type secretAPI struct{ *Options }

func (a secretAPI) verbs() verbs {
	return verbs{
		bus.VerbSecretSet:    handle(administer, a.set),
		bus.VerbSecretList:   handle(readAll, a.list),
		bus.VerbSecretDelete: handle(administer, a.delete),
	}
}

type secretProposal = proposal[bus.Secret]

func (a secretAPI) set(ctx context.Context, by core.Caller, r bus.SecretRequest) (bus.Secret, error) {
	value := map[string]string{r.Name: r.Value}
	if batch.CheckSecrets(nil, map[string]string{r.Name: "x"}) != nil { // It is not shown, in case it is a value.
		const text = "name: that is not the name of a variable, or it starts with BRINE_; write one like DB_PASSWORD"
		return bus.Secret{}, wire.Refuse(bus.CodeInvalid, text)
	}
	if batch.CheckSecrets(nil, value) != nil {
		const text = "value: it is empty, has a zero byte or is larger than 64 KiB; give text, such as base64"
		return bus.Secret{}, wire.Refuse(bus.CodeInvalid, text)
	}
	sealed := a.Submit.Seal(value)
	name := bus.SecretName{Name: r.Name, For: r.For}
	by.Body = wire.Encode(name) // A receipt has a hash of the request, from which a weak value could be guessed.
	return changeCatalog(ctx, a.Options, by, func(view *catalog.View, author catalog.Author) (secretProposal, error) {
		change, secret, err := view.SetSecret(author, name, sealed)
		secret.Notices = a.Submit.SecretNotices(ctx, r.For)
		detail := fmt.Sprintf("version %d %s", secret.Version, forWhom(name))
		entry := bus.AuditEntry{Name: r.Name, Detail: strings.TrimSpace(detail)}
		return secretProposal{change, secret, []bus.AuditEntry{entry}}, err
	})
}

func forWhom(name bus.SecretName) string {
	if name.For == "" {
		return ""
	}
	return "for " + name.For
}

func (a secretAPI) delete(ctx context.Context, by core.Caller, r bus.SecretName) (bus.Secret, error) {
	return changeCatalog(ctx, a.Options, by, func(view *catalog.View, _ catalog.Author) (secretProposal, error) {
		change, secret, err := view.DeleteSecret(r)
		return secretProposal{change, secret, []bus.AuditEntry{{Name: r.Name, Detail: forWhom(r)}}}, err
	})
}

func (a secretAPI) list(ctx context.Context, _ core.Caller, r bus.PageRequest) (bus.Page[bus.Secret], error) {
	view, err := a.storedCatalog(ctx)
	if err != nil {
		return bus.Page[bus.Secret]{}, err
	}
	key := func(s bus.Secret) string { return strings.TrimSpace(s.Name + " " + s.For) }
	secrets := view.Secrets()
	slices.SortFunc(secrets, func(a, b bus.Secret) int { return batch.CompareIDs(key(a), key(b)) })
	return pageByID(secrets, r.Cursor, key), nil
}
