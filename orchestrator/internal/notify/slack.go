package notify

import (
	"fmt"
	"path"
	"strings"

	"github.com/brine/brine/bus"
)

// maxSlackText is within the 3,000 characters that Slack takes in one block.
const maxSlackText = 2900

// A slackMessage is the body of a request to an incoming webhook of Slack's.
type slackMessage struct {
	// Text is what a push notification shows.
	Text     string       `json:"text"`
	Markdown bool         `json:"mrkdwn"`
	Blocks   []slackBlock `json:"blocks"`
}

type slackBlock struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

type slackText struct {
	Type string `json:"type"`
	Text string `json:"text"`
	// Emoji, only in plain text, would have Slack read :name: as a picture.
	Emoji *bool `json:"emoji,omitempty"`
}

// slackEscaper leaves nothing that could make a mention or a link.
var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// forSlack puts all that a user or a minion may have written in plain text. Only the link has markup.
func forSlack(data bus.NotificationData) slackMessage {
	message := slackMessage{Text: escapeForSlack(data.Text)}
	addPlain := func(text string) {
		plain := slackText{Type: "plain_text", Text: escapeForSlack(text), Emoji: new(false)}
		message.Blocks = append(message.Blocks, slackBlock{Type: "section", Text: plain})
	}
	addPlain(data.Text)
	if len(data.Counts) > 0 {
		addPlain(data.Counts.String())
	}
	for _, m := range data.FailedMinions {
		addPlain(strings.TrimSpace(fmt.Sprintf("%s: %s\n%s", path.Join(m.Step, m.ID), m.Outcome, m.Output)))
	}
	if data.Link != "" {
		link := slackText{Type: "mrkdwn", Text: "<" + slackEscaper.Replace(data.Link) + "|Open the job>"}
		message.Blocks = append(message.Blocks, slackBlock{Type: "section", Text: link})
	}
	return message
}

// escapeForSlack also cuts a text to what Slack takes, and never within an escape.
func escapeForSlack(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if escaped.Len() >= maxSlackText {
			return escaped.String() + "…"
		}
		escaped.WriteString(slackEscaper.Replace(string(r)))
	}
	return escaped.String()
}
