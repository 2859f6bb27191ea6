// Package notify makes one attempt to deliver a notification. The outbox decides when, and whether to try again.
package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// attemptTime is within the time that the API gives a request, so that a test can say how it went.
	attemptTime  = 10 * time.Second
	minionsNamed = 10
	maxOutput    = 1000 // Bytes, of each minion.
	maxReply     = 64 << 10
)

// A Sender is safe for concurrent use.
type Sender struct {
	Catalog func() *catalog.View
	Journal *journal.Journal
	// URL is where users reach this master's dashboard, if anywhere.
	URL string
}

// httpClient follows no redirect, which would take a signed notification to an address that no admin has named.
var httpClient = &http.Client{
	Timeout:       attemptTime,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Send returns nil if the receiver has taken the notification. No error shows the notifier's URL, which may be secret.
func (s Sender) Send(ctx context.Context, d bus.Delivery) error {
	view := s.Catalog()
	notifier, _, err := catalog.Use[catalog.Notifier](view, catalog.KindNotifier, d.Notifier)
	if err != nil {
		return err
	}
	receiver, err := notifier.Receiver(view)
	if err != nil {
		return err
	}
	notification := d.Notification
	if err := s.complete(ctx, &notification.Data, notifier.Output); err != nil {
		return fmt.Errorf("the job cannot be read: %w", err)
	}
	body := wire.Encode(notification)
	if notifier.Format == catalog.FormatSlack {
		body = wire.Encode(forSlack(notification.Data))
	}
	return post(ctx, receiver, d.ID, body)
}

// complete adds what only a job's log has. A job that retention has dropped has no failures to name.
func (s Sender) complete(ctx context.Context, data *bus.NotificationData, withOutput bool) error {
	if data.JID == "" {
		return nil
	}
	if s.URL != "" {
		data.Link = s.URL + "/ui/#/jobs/" + data.JID
	}
	if data.Status == batch.StatusSuccess {
		return nil
	}
	failures, err := joblog.ReadFailures(ctx, s.Journal, data.JID, minionsNamed)
	for _, f := range failures {
		minion := bus.FailedMinion{ID: f.Minion, Step: f.Step, Outcome: f.Entry.Outcome}
		if withOutput && f.Entry.Result != nil {
			minion.Output = s.outputOf(ctx, f)
		}
		data.FailedMinions = append(data.FailedMinions, minion)
	}
	return err
}

// outputOf returns the start of a return: its text if it is text, and otherwise its JSON.
func (s Sender) outputOf(ctx context.Context, f joblog.Failure) string {
	value := []byte(f.Entry.Result.Return)
	if f.Entry.Result.Size > 0 {
		name := journal.ChunkName(f.JID, joblog.ReturnName(f.Minion, f.Entry.From), 0)
		value, _ = s.Journal.Chunk(ctx, name) // The notification matters more than this part of it.
	}
	text := string(value)
	_ = json.Unmarshal(value, &text) // It changes nothing unless the value is a whole string.
	if len(text) > maxOutput {
		text = strings.ToValidUTF8(text[:maxOutput], "") + "…"
	}
	return text
}

func post(ctx context.Context, to catalog.Receiver, id string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.URL, bytes.NewReader(body))
	if err != nil {
		return withoutURL(err)
	}
	now := time.Now()
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "brine/"+bus.Release())
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if to.Signer != nil {
		signature, err := to.Signer.Sign(id, now, body)
		if err != nil {
			return err
		}
		request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	}
	reply, err := httpClient.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer func() { _ = reply.Body.Close() }()
	_, _ = io.CopyN(io.Discard, reply.Body, maxReply) // So that the connection can be used again.

	status := fmt.Sprint(reply.StatusCode, " ", http.StatusText(reply.StatusCode))
	switch reply.StatusCode / 100 {
	case 2:
		return nil
	case 3:
		return fmt.Errorf("the receiver answered %s; no redirect is followed, so give the final URL", status)
	default:
		return fmt.Errorf("the receiver answered %s", status)
	}
}

func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}
