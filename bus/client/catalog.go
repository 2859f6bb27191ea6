package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"io"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/transfer"
)

// ApplyCatalog stores some documents, all or none. The files that they name must have been uploaded.
func (c *Client) ApplyCatalog(ctx context.Context, request bus.CatalogRequest) (bus.CatalogReply, error) {
	documents, err := bus.Encode(request.Documents)
	if err == nil && len(documents) > bus.MaxRequest/2 {
		request.Documents = nil
		request.Upload, err = c.Upload(ctx, bytes.NewReader(documents))
	}
	if err != nil {
		return bus.CatalogReply{}, err
	}
	return call[bus.CatalogReply](ctx, c, bus.VerbCatalogApply, request)
}

// DeleteDocument deletes a document that no other refers to.
func (c *Client) DeleteDocument(ctx context.Context, name bus.DocumentName) (bus.CatalogReply, error) {
	return call[bus.CatalogReply](ctx, c, bus.VerbCatalogDelete, name)
}

// Documents lists the catalog's documents.
func (c *Client) Documents(ctx context.Context, request bus.DocumentsRequest) ([]bus.Document, error) {
	all, err := allPages[bus.Document](ctx, c, bus.VerbCatalogList, &request, &request.Cursor)
	return all.Items, err
}

// Document returns the current version of a document.
func (c *Client) Document(ctx context.Context, name bus.DocumentName) (bus.Document, error) {
	return call[bus.Document](ctx, c, bus.VerbCatalogShow, name)
}

// DocumentHistory lists the versions of a document that are kept, newest first.
func (c *Client) DocumentHistory(ctx context.Context, name bus.DocumentName) (bus.Page[bus.Document], error) {
	return call[bus.Page[bus.Document]](ctx, c, bus.VerbCatalogHistory, name)
}

// Download writes out a file that a runbook has. It fails unless what it has written has that SHA-256.
func (c *Client) Download(ctx context.Context, digest string, to io.Writer) error {
	file, err := call[bus.GetReply](ctx, c, bus.VerbFileGet, bus.GetRequest{SHA256: digest})
	if err != nil {
		return err
	}
	fetch := func(ctx context.Context, piece transfer.Piece) ([]byte, error) {
		reply, err := call[bus.GetReply](ctx, c, bus.VerbFileGet, bus.GetRequest{SHA256: digest, Piece: &piece})
		return cmp.Or(reply.Piece, new(transfer.Piece)).Data, err
	}
	hash := sha256.New()
	var moved int64
	err = transfer.Move(ctx, 0, file.Size, fetch, func(data []byte) error {
		moved += int64(len(data))
		c.tellProgress(moved, file.Size)
		_, err := io.MultiWriter(to, hash).Write(data)
		return err
	})
	if err == nil && hex.EncodeToString(hash.Sum(nil)) != digest {
		return errorf(bus.CodeInternal, "the master's copy of the file %s is damaged; apply its runbook again", digest)
	}
	return err
}

// Runbooks lists the runbooks that the user may see.
func (c *Client) Runbooks(ctx context.Context) ([]bus.Runbook, error) {
	return list[bus.Runbook](ctx, c, bus.VerbRunbookList)
}

// Runbook describes a runbook.
func (c *Client) Runbook(ctx context.Context, name string) (bus.Runbook, error) {
	return call[bus.Runbook](ctx, c, bus.VerbRunbookShow, bus.NameRequest{Name: name})
}

// SubmitRunbook starts a runbook's job, and returns once the master has stored it.
// Its RequestID works as in [Client.Submit].
func (c *Client) SubmitRunbook(ctx context.Context, request bus.RunbookRequest) (bus.RunReply, error) {
	request.RequestID = cmp.Or(request.RequestID, rand.Text())
	return call[bus.RunReply](ctx, c, bus.VerbRunbookRun, request)
}

// SetSecret stores a secret, or replaces its value.
func (c *Client) SetSecret(ctx context.Context, request bus.SecretRequest) (bus.Secret, error) {
	return call[bus.Secret](ctx, c, bus.VerbSecretSet, request)
}

// Secrets lists the stored secrets, without their values.
func (c *Client) Secrets(ctx context.Context) ([]bus.Secret, error) {
	return list[bus.Secret](ctx, c, bus.VerbSecretList)
}

// DeleteSecret deletes one value of a stored secret, or all of them.
func (c *Client) DeleteSecret(ctx context.Context, name bus.SecretName) (bus.Secret, error) {
	return call[bus.Secret](ctx, c, bus.VerbSecretDelete, name)
}

// Data returns a minion's data, and where each value comes from.
func (c *Client) Data(ctx context.Context, id string) (bus.MinionValues, error) {
	return call[bus.MinionValues](ctx, c, bus.VerbDataShow, bus.IDRequest{ID: id})
}
