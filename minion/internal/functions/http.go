package functions

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

const (
	httpTimeout = 30 * time.Second
	maxBody     = 1 << 20
)

func init() {
	define("http.query", InAgent,
		"Make an HTTP request, and return its status and body. Unless that is as expected, the call fails.",
		httpQuery)
}

type httpArgs struct {
	URL     string            `arg:"url,required"`
	Method  string            `arg:"method,keyword"`
	Data    string            `arg:"data,keyword"`
	Headers map[string]string `arg:"header_dict,keyword"`
	// Status is those expected. Salt's true, which asks for it to be returned, changes nothing.
	Status    []string       `arg:"status,keyword"`
	Match     string         `arg:"match,keyword"`
	Decode    bool           `arg:"decode,keyword"`
	VerifySSL *bool          `arg:"verify_ssl,keyword"`
	Timeout   batch.Duration `arg:"timeout,keyword"`
}

type httpResult struct {
	Status int             `json:"status,omitempty"`
	Body   string          `json:"body"`
	Dict   json.RawMessage `json:"dict,omitempty"`
	Error  string          `json:"error,omitempty"`
	Cut    []bus.Cut       `json:"cut,omitempty"`
}

func httpQuery(ctx context.Context, env Env, args httpArgs) (Result, error) {
	args.URL = env.withTarget(args.URL)
	args.Status = slices.DeleteFunc(args.Status, func(s string) bool { return s == "true" || s == "false" })
	bounded, done := env.bounded(ctx, cmp.Or(time.Duration(args.Timeout), httpTimeout))
	defer done()
	r, err := args.fetch(bounded)
	switch {
	case ctx.Err() != nil:
		return Result{}, ctx.Err()
	case err != nil:
		r.Error = cmp.Or(context.Cause(bounded), err).Error()
	case !args.expects(r.Status):
		r.Error = fmt.Sprintf("HTTP %d: %s", r.Status, http.StatusText(r.Status))
	case !strings.Contains(r.Body, args.Match):
		r.Error = fmt.Sprintf("the body does not contain %q", args.Match)
	case args.Decode && !json.Valid([]byte(r.Body)):
		r.Error = "the body is not JSON"
	case args.Decode:
		r.Dict = json.RawMessage(r.Body)
	}
	return Result{Return: r, Retcode: min(len(r.Error), 1), Cut: r.Cut}, nil
}

// expects reports whether a status is one that the call names or, if it names none, a success.
func (args httpArgs) expects(status int) bool {
	if len(args.Status) == 0 {
		return status/100 == 2
	}
	return slices.Contains(args.Status, strconv.Itoa(status))
}

// fetch uses a new connection and no proxy, as a check of this machine's own service must.
func (args httpArgs) fetch(ctx context.Context) (r httpResult, err error) {
	method := strings.ToUpper(args.Method)
	request, err := http.NewRequestWithContext(ctx, method, args.URL, strings.NewReader(args.Data))
	if err != nil {
		return r, err
	}
	for name, value := range args.Headers {
		request.Header.Set(name, value)
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	skipVerify := args.VerifySSL != nil && !*args.VerifySSL
	client := http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: skipVerify}, //nolint:gosec // Only if asked.
	}}
	if slices.ContainsFunc(args.Status, func(s string) bool { return strings.HasPrefix(s, "3") }) {
		client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	response, err := client.Do(request)
	if err != nil {
		return r, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody+1))
	r.Status = response.StatusCode
	r.Body = string(body)
	if len(body) > maxBody {
		r.Cut = []bus.Cut{{Stream: "body", Cause: bus.CutAtLimit, Kept: maxBody}}
		r.Body = addLine(r.Body[:maxBody], fmt.Sprintf("[body cut after %d bytes]", maxBody))
	}
	return r, err
}
