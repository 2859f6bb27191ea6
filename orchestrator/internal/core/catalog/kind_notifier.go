package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
)

// The types of notification.
const (
	JobFailed        = "job.failed"
	JobSucceeded     = "job.succeeded"
	JobPaused        = "job.paused"
	JobNeedsApproval = "job.needs_approval"
	ScheduleMissed   = "schedule.missed"
	TriggerStopped   = "trigger.stopped"
	KeyPending       = "key.pending"
	Audit            = "audit"
	BreakGlass       = "break_glass"
	// Overflow always goes to the notifier that has dropped some.
	Overflow = "notifier.overflow"
)

var notificationTypes = []string{
	JobFailed, JobSucceeded, JobPaused, JobNeedsApproval, ScheduleMissed, TriggerStopped, KeyPending, Audit, Overflow,
	BreakGlass,
}

// The formats of a notifier.
const (
	FormatWebhook = "webhook"
	FormatSlack   = "slack"
)

const largestBacklog = 10_000

// A Notifier posts notifications to a URL.
type Notifier struct {
	Header
	When []string `json:"when"`
	// Of, if set, leaves out the notifications about all other jobs.
	Of  Jobs   `json:"of,omitempty" blank:"refuse"`
	URL string `json:"url,omitempty"`
	// URLSecret is a stored secret that holds the URL.
	URLSecret string `json:"url_secret,omitempty"`
	Format    string `json:"format,omitempty"`
	// Secret is a stored secret to sign with.
	Secret string `json:"secret,omitempty" blank:"refuse"`
	// Output adds the start of each failed minion's return.
	Output bool `json:"output,omitempty"`
	// MaxBacklog is how many notifications may wait; 1,000 by default.
	MaxBacklog batch.Count `json:"max_backlog,omitempty"`
}

func (n *Notifier) settle(bus.DocumentContent) error {
	n.Format = cmp.Or(n.Format, FormatWebhook)
	n.MaxBacklog = cmp.Or(n.MaxBacklog, 1000)
	var faults document.FaultList
	faults.Check(len(n.When) > 0, "when: it is missing; list some of %s", strings.Join(notificationTypes, ", "))
	for _, what := range n.When {
		faults.Check(slices.Contains(notificationTypes, what),
			"when: %.40q is unknown; the nearest is %q", what, document.Nearest(what, notificationTypes))
	}
	faults.Check((n.URL == "") != (n.URLSecret == ""), "url: give either url or url_secret")
	faults.Check(n.Format == FormatWebhook || n.Format == FormatSlack,
		"format: %.40q is unknown; write webhook or slack", n.Format)
	faults.Check(n.MaxBacklog <= largestBacklog, "max_backlog: write a number up to %d", largestBacklog)
	return faults.Err()
}

func (n *Notifier) checkIn(v *View) error {
	_, err := n.Receiver(v)
	return errors.Join(err, n.Of.checkIn(v))
}

// A Receiver is where a notifier posts to. Both its fields are secret.
type Receiver struct {
	URL string
	// Signer is nil if the notifier has no secret.
	Signer *standardwebhooks.Webhook
}

// Receiver opens the notifier's secrets. No fault shows a value.
func (n *Notifier) Receiver(v *View) (Receiver, error) {
	address, urlErr := n.address(v)
	signer, signerErr := n.signer(v)
	return Receiver{URL: address, Signer: signer}, errors.Join(urlErr, signerErr)
}

func (n *Notifier) address(v *View) (address string, err error) {
	field := "url"
	address = n.URL
	if n.URLSecret != "" {
		field = "url_secret"
		address, err = v.secretValue(field, n.URLSecret)
	}
	if err != nil {
		return "", err
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return "", fmt.Errorf("%s: this is not a URL; write one like https://hooks.example.com/ops", field)
	}
	return address, nil
}

func (n *Notifier) signer(v *View) (*standardwebhooks.Webhook, error) {
	if n.Secret == "" {
		return nil, nil
	}
	value, err := v.secretValue("secret", n.Secret)
	if err != nil {
		return nil, err
	}
	signer, err := standardwebhooks.NewWebhook(value)
	if err != nil {
		const text = "secret: %s is not a signing secret; store whsec_ and the output of `openssl rand -base64 32`"
		return nil, fmt.Errorf(text, n.Secret)
	}
	return signer, nil
}
