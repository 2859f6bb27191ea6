package main

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
)

// The bare fleet is the least that NATS needs for the same work: an embedded
// server with TLS and a signed key for each minion, JSON messages, and nothing
// stored, tracked or shown. Its two processes are this program in another role.
var bareRoles = map[string]func(args []string){"bare-server": bareServer, "bare-minions": bareMinions}

type bareFleet struct {
	*bench
	address, keyFile string
	size             int
	daemons          []*process // The server, then the minions.
	orders           io.Writer
	answers          *bufio.Reader
}

func (b *bench) newBareFleet(size int) *bareFleet {
	f := &bareFleet{
		bench:   b,
		address: freeAddress(),
		keyFile: filepath.Join(b.dir, "bare.pem"),
		size:    size,
		daemons: make([]*process, 1),
	}
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	self := &x509.Certificate{NotAfter: time.Now().Add(24 * time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate := must(x509.CreateCertificate(rand.Reader, self, self, key.Public(), key))
	check(os.WriteFile(f.keyFile, append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})...), 0o600))
	f.startServer()
	return f
}

func (f *bareFleet) role(name string) *exec.Cmd {
	return exec.Command(must(os.Executable()), name, f.address, f.keyFile, strconv.Itoa(f.size))
}

func (f *bareFleet) startServer() {
	cmd := f.role("bare-server")
	f.orders = must(cmd.StdinPipe())
	f.answers = bufio.NewReader(must(cmd.StdoutPipe()))
	f.daemons[0] = f.start(cmd)
	f.order("start")
}

// connect starts the minions, and returns once the server has them all.
func (f *bareFleet) connect() {
	f.daemons = append(f.daemons[:1], f.start(f.role("bare-minions")))
	f.order("await")
}

func (f *bareFleet) order(what string) {
	must(fmt.Fprintln(f.orders, what))
	must(f.answers.ReadString('\n'))
}

type bareMessage struct {
	JID    string `json:"jid"`
	ID     string `json:"id,omitempty"`
	Fun    string `json:"fun"`
	Return bool   `json:"return,omitempty"`
}

// anyKey admits whoever signs the nonce, to the subjects of its name, and the nameless to the echo service.
type anyKey struct{ own string }

func (a anyKey) Check(c server.ClientAuthentication) bool {
	opts := c.GetOpts()
	if opts.Token == a.own {
		return true
	}
	key, err := nkeys.FromPublicKey(opts.Nkey)
	signature, _ := base64.RawURLEncoding.DecodeString(opts.Sig)
	if err != nil || key.Verify(c.GetNonce(), signature) != nil {
		return false
	}
	publish, subscribe := "echo", "_INBOX.>"
	if strings.HasPrefix(opts.Name, "bare") {
		publish = "from." + opts.Name
		subscribe = "to." + opts.Name
	}
	c.RegisterUser(&server.User{Username: opts.Name, Permissions: &server.Permissions{
		Publish:   &server.SubjectPermission{Allow: []string{publish}},
		Subscribe: &server.SubjectPermission{Allow: []string{subscribe}},
	}})
	return true
}

func bareServer(args []string) {
	host, port, _ := strings.Cut(args[0], ":")
	size := must(strconv.Atoi(args[2]))
	auth := anyKey{rand.Text()}
	certificate := must(tls.LoadX509KeyPair(args[1], args[1]))
	s := must(server.NewServer(&server.Options{
		Host:                       host,
		Port:                       must(strconv.Atoi(port)),
		NoSigs:                     true,
		TLSTimeout:                 30,
		AuthTimeout:                30,
		AlwaysEnableNonce:          true,
		MaxPending:                 1 << 30, // For a flood.
		CustomClientAuthentication: auth,
		TLSConfig: &tls.Config{
			Certificates: []tls.Certificate{certificate},
			MinVersion:   tls.VersionTLS13,
		},
	}))
	s.Start()
	await("the bare server listens", func() bool { return s.ReadyForConnections(time.Second) })
	nc := must(nats.Connect("", nats.InProcessServer(s), nats.Token(auth.own)))
	returns := make(chan *nats.Msg, size)
	must(nc.ChanSubscribe("from.*", returns))
	must(nc.Subscribe("echo", func(m *nats.Msg) { check(m.Respond(m.Data)) }))
	check(nc.Flush())
	own := s.GlobalAccount().TotalSubs()
	call := must(json.Marshal(bareMessage{JID: "20270105093000123456", Fun: "test.ping"}))
	sweep := func(window int) {
		for i := range size + window {
			if i >= window {
				check(json.Unmarshal((<-returns).Data, new(bareMessage)))
			}
			if i < size {
				check(nc.Publish("to.bare"+strconv.Itoa(i), call))
			}
		}
	}
	payload := make([]byte, floodBytes)
	flood := func() {
		for i := range size {
			check(nc.Publish("to.bare"+strconv.Itoa(i), payload))
		}
		for range size {
			if len((<-returns).Data) != floodBytes {
				panic("a bare minion has sent back other bytes")
			}
		}
	}
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); fmt.Println() {
		switch orders.Text() {
		case "await":
			await("the bare minions have connected", func() bool { return s.GlobalAccount().TotalSubs()-own >= size })
		case "batch":
			sweep(size)
			sweep(min(window, size))
		case "flood":
			flood()
		case "collect":
			runtime.GC()
			debug.FreeOSMemory()
		}
	}
}

// bareMinions connects them 256 at a time, which is as fast as the server takes them.
func bareMinions(args []string) {
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(must(os.ReadFile(args[1])))
	dialling := make(chan struct{}, 256)
	for i := range must(strconv.Atoi(args[2])) {
		dialling <- struct{}{}
		go func() {
			defer func() { <-dialling }()
			name := "bare" + strconv.Itoa(i)
			key := must(nkeys.CreateUser())
			nc := must(nats.Connect(args[0], nats.Name(name), nats.Nkey(must(key.PublicKey()), key.Sign),
				nats.NoReconnect(),
				nats.Timeout(30*time.Second), nats.Secure(&tls.Config{RootCAs: trusted, MinVersion: tls.VersionTLS13})))
			must(nc.Subscribe("to."+name, func(m *nats.Msg) {
				if len(m.Data) == floodBytes {
					check(nc.Publish("from."+name, m.Data))
					return
				}
				var call bareMessage
				check(json.Unmarshal(m.Data, &call))
				call.ID = name
				call.Return = true
				check(nc.Publish("from."+name, must(json.Marshal(call))))
			}))
		}()
	}
	time.Sleep(24 * time.Hour)
}
