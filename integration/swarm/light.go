package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nkeys"

	"github.com/brine/brine/batch/compat"
	"github.com/brine/brine/bus"
)

// A light agent has a real key and a real TLS connection, and sends what a minion would for test.ping.
// It has no ledger and runs nothing, and speaks NATS by itself, so that 100,000 fit on one machine.
type light struct {
	id, master, name string
	key              nkeys.KeyPair
	born             time.Time
	hellos           int64
	ran              bus.Execution // The latest.

	conn   net.Conn
	reader *bufio.Reader
}

// lightGrains are as many bytes as those of a real minion.
const lightGrains = `{"id": %q, "os": "Debian", "kernel": "Linux", "filler": "%0700d"}`

// handshakes keeps a swarm from starving its relay, as it shares the cores.
var handshakes = make(chan struct{}, 64)

func runLight(ctx context.Context, id, master string) error {
	key, err := nkeys.CreateUser()
	if err != nil {
		return err
	}
	l := &light{id: id, master: master, name: rand.Text()[:16], key: key, born: time.Now()}
	handshakes <- struct{}{}
	err = backoff.Retry(l.enrol, backoff.WithContext(bus.Forever(), ctx))
	<-handshakes
	if err != nil {
		return err
	}
	return backoff.Retry(l.serve, backoff.WithContext(bus.Forever(), ctx))
}

func (l *light) connect(role string, subjects ...string) error {
	raw, err := net.Dial("tcp", l.master)
	if err != nil {
		return err
	}
	l.conn = raw
	line, err := bufio.NewReader(raw).ReadBytes('\n')
	var info struct{ Nonce string }
	if err := cmp.Or(err, json.Unmarshal(bytes.TrimPrefix(line, []byte("INFO")), &info)); err != nil {
		return err
	}
	l.conn = tls.Client(raw, &tls.Config{InsecureSkipVerify: true}) //nolint:gosec // It is on loopback.
	l.reader = bufio.NewReaderSize(l.conn, 512)
	public, _ := l.key.PublicKey() // Neither fails for a key with its seed.
	signature, _ := l.key.Sign([]byte(info.Nonce))
	text := fmt.Appendf(nil, "CONNECT {\"verbose\":false,\"headers\":true,\"name\":%q,\"nkey\":%q,\"sig\":%q}\r\n",
		role, public, base64.RawURLEncoding.EncodeToString(signature))
	for i, subject := range subjects {
		text = fmt.Appendf(text, "SUB %s %d\r\n", subject, i)
	}
	_, err = l.conn.Write(text)
	return err
}

func (l *light) close() {
	if l.conn != nil {
		_ = l.conn.Close()
	}
}

// next decodes the next message.
func (l *light) next(into any) error {
	for {
		line, err := l.reader.ReadString('\n')
		words := strings.Fields(line)
		switch {
		case err != nil || len(words) == 0 || words[0] == "-ERR":
			return cmp.Or(err, errors.New(line))
		case words[0] == "PING":
			_, _ = io.WriteString(l.conn, "PONG\r\n") // The next read fails too.
		case words[0] == "MSG":
			size, _ := strconv.Atoi(words[len(words)-1])
			data := make([]byte, size+len("\r\n"))
			_, err := io.ReadFull(l.reader, data)
			return cmp.Or(err, bus.Decode(data, into))
		}
	}
}

func (l *light) publish(subject, jid string, message any) error {
	data, err := bus.Encode(message)
	if err != nil {
		return err
	}
	if jid == "" {
		_, err = fmt.Fprintf(l.conn, "PUB %s %d\r\n%s\r\n", subject, len(data), data)
		return err
	}
	header := "NATS/1.0\r\n" + bus.JobHeader + ": " + jid + "\r\n\r\n"
	_, err = fmt.Fprintf(l.conn, "HPUB %s %d %d\r\n%s%s\r\n", subject, len(header), len(header)+len(data), header, data)
	return err
}

func (l *light) enrol() error {
	public, _ := l.key.PublicKey() // It has its seed.
	ask, answer := bus.EnrolSubjects(public)
	defer l.close()
	if err := l.connect(bus.RoleEnrol, answer); err != nil {
		return err
	}
	_ = l.conn.SetDeadline(time.Now().Add(10 * time.Second)) // Then the read fails.
	token, _, _ := strings.Cut(os.Getenv("BRINE_TOKEN"), ".")
	var admission bus.Admission
	err := l.publish(ask, "", bus.Enrolment{Versioned: bus.Current(), ID: l.id, Token: token, Agent: l.name})
	if err := cmp.Or(err, l.next(&admission)); err != nil || admission.State == bus.KeyAccepted {
		return err
	}
	return backoff.Permanent(errors.New(admission.Reason))
}

func (l *light) report(kind bus.Kind, r bus.Report) error {
	r.Versioned = bus.Current()
	r.Agent = l.name
	r.Clock = time.Since(l.born)
	return l.publish(bus.ReportSubject(l.id, kind), r.JID, r)
}

func (l *light) serve() error {
	defer l.close()
	err := l.connect(bus.RoleMinion+" "+l.id, bus.OrderSubject(l.id, ""), bus.OrderSubject(l.id, l.name))
	if err == nil {
		l.hellos++
		hello := bus.Hello{Number: l.hellos, Connected: time.Since(l.born), Release: "light", Level: compat.Level()}
		hello.Grains = fmt.Appendf(nil, lightGrains, l.id, 0)
		err = l.report(bus.KindHello, bus.Report{Hello: &hello})
	}
	for err == nil {
		var order bus.Order
		if err = l.next(&order); err == nil {
			err = l.obey(order)
		}
	}
	return err
}

func (l *light) obey(order bus.Order) error {
	if order.Kind == bus.KindDispatch {
		l.ran = order.Execution
	}
	r := bus.Report{Execution: order.Execution}
	switch {
	case order.Kind == bus.KindPing:
		return l.report(bus.KindPing, r)
	case order.Kind != bus.KindDispatch && order.Kind != bus.KindProbe:
		return nil
	case order.Execution != l.ran:
		r.State = bus.StateUnseen
		return l.report(bus.KindProbe, r)
	default:
		r.State = bus.StateFinished
		r.Result = &bus.Result{Return: json.RawMessage("true")}
		r.Once = true
		return l.report(bus.KindReturn, r)
	}
}
